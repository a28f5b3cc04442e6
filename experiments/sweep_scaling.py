"""Throughput of a sweep on two local workers beside one, and whether their results are the same.

Times are wall-clock and include starting the cluster, so run it on an idle machine.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import hitl

TINY = """
demonstration.steps = 60
labels.budget = 0
exploration = { steps = 32, imagined_steps = 0, rounds = 1, environments = 2 }
world_model.updates = 0
evaluation = { episodes = 1, stock_episodes = 0 }
"""


def sweep(scratch: Path, name: str, settings: str, runs: int, workers: int) -> tuple[float, list[dict]]:
    """The seconds that a sweep took, and each run's summary."""
    file = scratch / f"{name}.toml"
    file.write_text(f"{settings}\ngrid.seed = {list(range(runs))}\n", encoding="utf-8")
    result = hitl.run_sweep(file, out=scratch / name, workers=workers)
    if result["failed"]:
        raise SystemExit(f"A run failed: {[run['error'] for run in result['runs']]}")
    return result["seconds"], [json.loads(Path(run["path"], "summary.json").read_bytes()) for run in result["runs"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--preset", choices=("tiny", "quick", "default"), default="quick")
    options = parser.parse_args()
    settings = TINY if options.preset == "tiny" else f'preset = "{options.preset}"'
    with TemporaryDirectory() as scratch:
        # Two workers go first, so that any compiling or cold disk counts against the ratio.
        two, twos = sweep(Path(scratch), "two", settings, options.runs, 2)
        one, ones = sweep(Path(scratch), "one", settings, options.runs, 1)
    print(f"{options.runs} {options.preset} runs: {one:.1f} s on one worker, {two:.1f} s on two")
    print(f"Throughput: {one / two:.2f} times. Summaries are {'identical' if ones == twos else 'DIFFERENT'}.")


if __name__ == "__main__":
    main()
