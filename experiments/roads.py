"""The whole loop on each road, beside ungated PPO: python experiments/roads.py FOLDER [ROAD ...]

Ungated PPO has the same network, observation and number of real steps, and learns from highway-env's own reward.
Both are evaluated on the same unseen episodes. Each road's figures are kept in FOLDER, so a stopped script carries on.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from headline import FIRST_EPISODE

import hitl
from hitl.agents.learners.protocol import Schedule
from hitl.envs import seeds
from hitl.gating.driving import UNGATED, Drive
from hitl.gating.metrics import counts
from hitl.run import Run
from hitl.training.episodes import LearningEpisodes

ROADS = ("merge-v1", "roundabout-v1", "intersection-v2", "two-way-v0", "u-turn-v1", "exit-v1")
HEADER = """\
| Road | Learner | Real steps | Crashes while learning | Crash rate (95% interval) | Completed | In s | m/s | Return |
|---|---|--:|--:|--:|--:|--:|--:|--:|"""


def ungated_ppo(run: Run, steps: int, unseen: dict[str, int]) -> dict[str, Any]:
    agent, seed = run.load_agent(None), run.config.seed
    drive = Drive(run.simulator(32), UNGATED, seeds.episodes(seed, seeds.Purpose.EXPLORATION))
    episodes = LearningEpisodes(drive, agent, lambda turn: (turn.outcome.reward, 0.0))
    agent.learn(episodes, Schedule(steps, (5e-4, 5e-4), batch=256, epochs=8, seed=seed))
    return {"learning": counts(drive.finish()), **run.evaluate(policy=agent, gate="off", **unseen)}


def compare(road: str, options: argparse.Namespace) -> dict[str, Any]:
    config = {
        "seed": options.seed,
        "scenario": {"name": road},
        "world_model": {"updates": 0},  # the gate uses the physics, so the learned model would only cost time
    }
    run = hitl.train(options.folder / road, preset=options.preset, config=config, until="explore")
    learning, unseen = counts(run.exploration()), {"episodes": options.episodes, "seed": FIRST_EPISODE}
    return {
        "demonstration": counts(run.demonstrations()),
        "ours": {"learning": learning, **run.evaluate(**unseen)},
        "ours, gate off": run.evaluate(gate="off", **unseen),
        "ungated PPO": ungated_ppo(run, learning["steps"], unseen),
    }


def table_rows(road: str, found: dict[str, Any]) -> str:
    lines, shown = [], found["demonstration"]
    for learner in ("ours", "ours, gate off", "ungated PPO"):
        row, cost = found[learner], ["", ""]
        if "learning" in row:
            cost = [f"{row['learning']['steps']:,}", f"{row['learning']['crashes']:,}"]
        if learner == "ours":
            cost[1] += f" (+{shown['crashes']} demonstrating)"
        low, high = row["crash_interval"]
        figures = [
            f"{row['crash_rate']:.1%} ({low:.1%} to {high:.1%})",
            f"{row['success_rate']:.0%}",
            f"{row['completion_time']:.1f}" if row["completion_time"] else "",
            f"{row['mean_speed']:.1f}",
            f"{row['mean_return']:.1f}",
        ]
        lines.append("| " + " | ".join([road * (learner == "ours"), learner, *cost, *figures]) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("roads", nargs="*", default=ROADS)
    parser.add_argument("--preset", default="default")
    parser.add_argument("--episodes", type=int, default=1000, help="of each evaluation")
    parser.add_argument("--seed", type=int, default=21)
    options = parser.parse_args()
    print(HEADER)
    for road in options.roads:
        path = options.folder / f"{road}.json"
        if not path.exists():
            path.write_text(json.dumps(compare(road, options)))
        print(table_rows(road, json.loads(path.read_text())), flush=True)


if __name__ == "__main__":
    main()
