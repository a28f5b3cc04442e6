"""The headline figures: default runs from several seeds and in each mode, evaluated on unseen episodes.

python experiments/headline.py runs/headline
"""

import argparse
from pathlib import Path

import numpy as np

import hitl
from hitl.core.statistics import rate_interval
from hitl.storage.folder import read_json, write_json

FIRST_EPISODE = 1_000_000  # nothing was tuned on these


def train_and_evaluate(folder, mode, seed, episodes, stock_episodes):
    path = folder / f"{mode}-{seed}"
    if not (path / "headline.json").exists():
        run = hitl.train(path, config={"seed": seed, "gate": {"mode": mode}}, until="explore")
        first = FIRST_EPISODE + seed * episodes
        rows = {
            "agent, gate on": run.evaluate(episodes=episodes, seed=first, gate="self"),
            "agent, gate off": run.evaluate(episodes=episodes, seed=first, gate="off"),
        }
        if mode == "self":
            rows["random, gate on"] = run.evaluate(episodes=episodes, seed=first, policy="random")
            rows["agent, gate on, stock"] = run.evaluate(episodes=stock_episodes, seed=first, backend="stock")
        write_json(path / "headline.json", rows)
    return read_json(path / "summary.json"), read_json(path / "headline.json")


def pooled(name, rows):
    crashes, episodes = (sum(row[key] for row in rows) for key in ("crashes", "episodes"))
    low, high = rate_interval(crashes, episodes)
    returns, speed, overridden = ([row[key] for row in rows] for key in ("mean_return", "mean_speed", "override_rate"))
    return (
        f"| {name} | {crashes}/{episodes:,} = {crashes / episodes:.2%} ({low:.2%} to {high:.2%}) "
        f"| {np.mean(returns):.2f} ({min(returns):.2f} to {max(returns):.2f}) "
        f"| {np.mean(speed):.1f} | {np.mean(overridden):.1%} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=5, help="training seeds in self mode")
    parser.add_argument("--other-seeds", type=int, default=1, help="in intervention and joint mode")
    parser.add_argument("--episodes", type=int, default=1000, help="for each seed")
    parser.add_argument("--stock-episodes", type=int, default=30, help="for each seed")
    options = parser.parse_args()
    for mode in ("self", "intervention", "joint"):
        seeds = range(10, 10 + (options.seeds if mode == "self" else options.other_seeds))
        results = [train_and_evaluate(options.folder, mode, s, options.episodes, options.stock_episodes) for s in seeds]
        if not results:
            continue
        for summary, _ in results:
            queries = [each["oracle_queries"] for each in summary["rounds"]]
            shown, explored = summary["demonstration"], summary["exploration"]
            print(
                f"{mode}, seed {summary['seed']}: {shown['crashes']} crashes demonstrating, {explored['crashes']} in "
                f"{explored['steps']:,} real steps; oracle queries by round {queries}"
            )
        print("| Driver | Crashes (95%) | Return (range over seeds) | m/s | Overridden |")
        for name in results[0][1]:
            print(pooled(name, [rows[name] for _, rows in results]), flush=True)


if __name__ == "__main__":
    main()
