"""Text, frames or both, for flagging and for the predictor. Usage: python experiments/images_frames.py [--seeds N]

It uses the driving and the simulated labellers of labels.py, and embeds about 300 frames a seed and 300 for the test.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from cyclopts import run
from label_rules import HELD_OUT
from labels import ENCODER, MODEL, NOISE, demonstrations, drive_randomly, row
from PIL import Image

from hitl.annotation.flagging import flag
from hitl.annotation.images.embedding import embed_frames
from hitl.annotation.samples import Samples
from hitl.world_model.defaults import IMAGE_MODEL
from hitl.world_model.frames import Camera
from hitl.world_model.futures import Futures
from hitl.world_model.predictor import LabelledPredictor, fit_predictor
from hitl.world_model.risk import TOLERATED, CollisionsOnly

Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]  # FACTS (n,) and poses (n, objects, 2 or more) to bad (n,)
CHOICES = ("text", "frames", "both")


def on_the_left(_: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """A vehicle within 25 m ahead in a lane to the left. The facts do not say on which side a neighbour is."""
    ahead, across = np.moveaxis(poses[:, 1:, :2] - poses[:, :1, :2], 2, 0)
    return ((ahead > 0) & (ahead < 25) & (across < -2)).any(axis=1)


def of_facts(broken: Callable[[np.ndarray], np.ndarray]) -> Rule:
    return lambda facts, _: broken(facts)


RULES = {
    "Rules about facts": [of_facts(notion.broken) for notion in HELD_OUT.values() if notion.sentences],
    "A rule that no fact states": [on_the_left],
}


class CountingEncoder:
    frames = 0

    def __call__(self, frames: Sequence[Image.Image]) -> np.ndarray:
        self.frames += len(frames)
        return embed_frames(frames, IMAGE_MODEL)


def unseen_futures(count: int) -> Futures:
    """A random driver's actions that are predicted not to collide."""
    steps = drive_randomly(CollisionsOnly(), 60)
    rows = np.random.default_rng(0).permutation(steps.decisions)
    rows = rows[MODEL.predict(steps.scene[rows], steps.table["executed"][rows, None]).collision[:, 0] <= TOLERATED]
    return MODEL.predict(steps.scene[rows[:count]], steps.table["executed"][rows[:count], None])


def fit(samples: Samples, rule: Rule, frames: np.ndarray | None, seed: int) -> LabelledPredictor:
    slips = np.random.default_rng(seed).random(len(samples)) < NOISE
    bad = rule(samples.facts, samples.judged_poses()[:, 1]) ^ slips
    return fit_predictor(samples.facts, bad, [()] * len(bad), [None] * len(bad), ENCODER, frames=frames, seed=seed)


def main(seeds: int = 2, labels: int = 100, flagged: int = 48, tests: int = 300) -> None:
    """Balanced accuracy on unseen predicted futures, after `flagged` labels for flagging and `labels` for the rest."""
    counter, start, test = CountingEncoder(), time.process_time(), unseen_futures(tests)
    camera, poses = Camera(counter, MODEL), MODEL.forecast(test.scene, test.actions)[:, 1]
    accuracies, drawn = defaultdict(list), defaultdict(list)

    def measure(option: str, kind: str, predictor: LabelledPredictor, rule: Rule) -> None:
        before, true = counter.frames, rule(test.facts[:, 0], poses)
        called = predictor.judge(test)[0][:, 0] >= 0.5
        accuracies[option, kind].append((called[true].mean() + (~called[~true]).mean()) / 2)
        drawn[option].append((counter.frames - before) / len(true))

    for seed in range(seeds):
        steps, asking = demonstrations(seed), {"text": (ENCODER, None), "frames": (None, camera)}
        picked = {
            by: flag(steps, MODEL, encoder, flagged, prefix="x", seed=seed, camera=eye)
            for by, (encoder, eye) in (asking | {"both": (ENCODER, camera)}).items()
        }
        samples = flag(steps, MODEL, ENCODER, labels, prefix="x", seed=seed)
        frames = camera.see(samples.road, samples.judged_poses())
        for kind, rule in ((kind, rule) for kind, rules in RULES.items() for rule in rules):
            fitted = fit(samples, rule, frames, seed)
            for by in CHOICES:
                measure(f"flagging = {by}", kind, fit(picked[by], rule, None, seed), rule)
                predictor = replace(fitted, camera=None if by == "text" else camera, frames_alone=by == "frames")
                measure(f"predictor = {by}", kind, predictor, rule)
    row("Setting", *RULES, "Frames an action")
    for option in sorted(drawn):
        row(option, *(np.mean(accuracies[option, kind]) for kind in RULES), np.mean(drawn[option]))
    print(f"{time.process_time() - start:.0f} CPU-s")


if __name__ == "__main__":
    run(main)
