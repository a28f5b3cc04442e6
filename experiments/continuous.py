"""`sac` beside ungated SAC: python experiments/continuous.py FOLDER [ROAD ...]

Ungated SAC is the same learner with the same network, observation, pay and number of real steps, started from scratch.
Gated SAC is that behind the gate, with no cloning or practice.
All are evaluated on the same unseen episodes. Each road's figures are kept in FOLDER, so a stopped script carries on.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from headline import FIRST_EPISODE

import hitl
from hitl.agents.agent import Agent
from hitl.agents.learners.protocol import Schedule
from hitl.agents.learners.reward_shaping import left_road
from hitl.envs import seeds
from hitl.envs.steps import Steps
from hitl.gating.driving import Drive
from hitl.gating.gates import Mode
from hitl.run import Run
from hitl.training.episodes import LearningEpisodes
from hitl.training.learning_reward import learning_reward
from hitl.training.stages.learn import REAL_RATE_UNPRACTISED

EPISODES = {"racetrack-v1": 50, "continuous-highway": 500}  # of 1,500 decisions, and of 30
HEADER = """\
| Road | Learner | Imagined steps | Real steps | Crashes + departures while learning | Lasted | m/s | Return (95%) |
|---|---|--:|--:|--:|--:|--:|--:|"""


def cost(steps: Steps) -> dict[str, int]:
    rows = steps.decisions
    crashed, off_road = steps.table["crashed"][rows], np.asarray(left_road(steps.scene))
    departed = off_road[rows + 1] & ~off_road[rows] & ~crashed
    return {"steps": len(rows), "crashes": int(crashed.sum()), "departures": int(departed.sum())}


def from_scratch(run: Run, gate: Mode, steps: int) -> tuple[Agent, dict[str, int]]:
    agent, seed = run.load_agent(None), run.config.seed
    simulator = run.simulator(run.config.exploration.environments)
    drive = Drive(simulator, run.shield(gate), seeds.episodes(seed, seeds.Purpose.EXPLORATION))
    schedule = Schedule(steps, (REAL_RATE_UNPRACTISED, REAL_RATE_UNPRACTISED), epochs=8, seed=seed)
    agent.learn(LearningEpisodes(drive, agent, learning_reward(run)), schedule)
    return agent, cost(drive.finish())


def compare(road: str, options: argparse.Namespace) -> dict[str, Any]:
    config = {
        "seed": options.seed,
        "scenario": {"name": road},
        "demonstration": {"steps": options.demonstrated},
        "labels": {"budget": 0},
        "world_model": {"updates": 0},  # the gate uses the physics, so the learned model would only cost time
        "exploration": {"algorithm": "sac", "imagined_steps": options.imagined},
    }
    run = hitl.train(options.folder / road, config=config, until="explore")
    learning, unseen = cost(run.exploration()), {"episodes": EPISODES[road], "seed": FIRST_EPISODE}
    imagined = sum(json.loads(each.file("round.json").read_text())["imagined_steps"] for each in run.folder.rounds())
    ungated, ungated_cost = from_scratch(run, "off", learning["steps"])
    gated, gated_cost = from_scratch(run, "self", learning["steps"])
    return {
        "cloning alone, gate off": {
            "learning": cost(run.demonstrations()),
            **run.evaluate(policy="cloned", gate="off", **unseen),
        },
        "`sac`": {"learning": learning, "imagined": imagined, **run.evaluate(**unseen)},
        "`sac`, gate off": run.evaluate(gate="off", **unseen),
        "ungated SAC": {"learning": ungated_cost, **run.evaluate(policy=ungated, gate="off", **unseen)},
        "gated SAC": {"learning": gated_cost, **run.evaluate(policy=gated, **unseen)},
        "gated SAC, gate off": run.evaluate(policy=gated, gate="off", **unseen),
    }


def table_row(road: str, learner: str, row: dict[str, Any]) -> str:
    spent = ["", "", ""]
    if learning := row.get("learning"):
        accidents = f"{learning['crashes']:,} + {learning['departures']:,}"
        spent = [f"{row.get('imagined', 0):,}", f"{learning['steps']:,}", accidents]
    low, high = row["return_interval"]
    earned = f"{row['mean_return']:.1f} ({low:.1f} to {high:.1f})"
    return f"| {' | '.join([road, learner, *spent])} | {row['success_rate']:.1%} | {row['mean_speed']:.1f} | {earned} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("roads", nargs="*", default=list(EPISODES))
    parser.add_argument("--demonstrated", type=int, default=1000)
    parser.add_argument("--imagined", type=int, default=1_200_000)
    parser.add_argument("--seed", type=int, default=22)
    options = parser.parse_args()
    print(HEADER)
    for road in options.roads:
        path = options.folder / f"{road}.json"
        if not path.exists():
            path.write_text(json.dumps(compare(road, options)))
        for learner, row in json.loads(path.read_text()).items():
            print(table_row(road, learner, row), flush=True)


if __name__ == "__main__":
    main()
