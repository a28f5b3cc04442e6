"""Text, frames or both, for flagging and for the predictor. Usage: python experiments/images_frames.py PART

It uses the driving and the simulated labellers of labels.py, and embeds about 100 frames a seed.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from cyclopts import App
from label_rules import HELD_OUT
from labels import MODEL, NOISE, SENSES, demonstrations, drive_randomly, row
from PIL import Image

from hitl.annotation.flagging.samples import Samples
from hitl.annotation.flagging.selection import choose_samples
from hitl.annotation.images.models.embedding import embed_frames
from hitl.world_model.defaults import IMAGE_MODEL
from hitl.world_model.futures import Futures
from hitl.world_model.predictor.frames import Camera
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.learning import fit_predictor
from hitl.world_model.risk import TOLERATED, CollisionsOnly

Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]  # FACTS (n,) and poses (n, objects, 2 or more) to bad (n,)
CHOICES = ("text", "frames", "both")
TESTS, ENCODER = 300, SENSES.encoder

app = App(help=__doc__)


def on_the_left(_: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """A vehicle within 25 m ahead in a lane to the left."""
    ahead, across = np.moveaxis(poses[:, 1:, :2] - poses[:, :1, :2], 2, 0)
    return ((ahead > 0) & (ahead < 25) & (across < -2)).any(axis=1)


def of_facts(broken: Callable[[np.ndarray], np.ndarray]) -> Rule:
    return lambda facts, _: broken(facts)


RULES = {
    "Rules about facts": [of_facts(notion.broken) for notion in HELD_OUT.values() if notion.sentences],
    "A rule about a neighbour": [on_the_left],
}


class CountingEncoder:
    frames = 0

    def __call__(self, frames: Sequence[Image.Image]) -> np.ndarray:
        self.frames += len(frames)
        return embed_frames(frames, IMAGE_MODEL)


def unseen_futures() -> Futures:
    """A random driver's actions that are predicted not to collide."""
    steps = drive_randomly(CollisionsOnly(), 60).steps
    rows = np.random.default_rng(0).permutation(steps.decisions)
    rows = rows[MODEL.predict(steps.scene[rows], steps.table["executed"][rows, None]).collision[:, 0] <= TOLERATED]
    return MODEL.predict(steps.scene[rows[:TESTS]], steps.table["executed"][rows[:TESTS], None])


def fit(samples: Samples, rule: Rule, frames: np.ndarray | None, seed: int) -> LabelledPredictor:
    slips = np.random.default_rng(seed).random(len(samples)) < NOISE
    bad = rule(samples.facts, samples.judged_poses()[:, 1]) ^ slips
    return fit_predictor(Judgements.of_labels(samples.moments, bad), SENSES, frames=frames, seed=seed)


def accuracy(predictor: LabelledPredictor, rule: Rule, test: Futures) -> float:
    """Balanced."""
    true = rule(test.facts[:, 0], MODEL.forecast(test.scene, test.actions)[:, 1])
    called = predictor.judge(test)[0][:, 0] >= 0.5
    return float(called[true].mean() + (~called[~true]).mean()) / 2


def report(accuracies: np.ndarray) -> None:
    """(seeds, CHOICES, RULES), with the standard error of each difference from text over the seeds."""
    errors = (accuracies - accuracies[:, :1]).std(axis=0, ddof=1) / np.sqrt(len(accuracies))
    row("Embeddings", *RULES)
    for by, means, spreads in zip(CHOICES, accuracies.mean(axis=0), errors, strict=True):
        row(by, *(f"{mean:.3f} ± {spread:.3f}" for mean, spread in zip(means, spreads, strict=True)))


@app.command
def flagging(seeds: int = 8, labels: int = 48) -> None:
    """The accuracy of the text predictor on samples flagged each way."""
    camera, test, found = Camera(CountingEncoder(), MODEL), unseen_futures(), []
    for seed in range(seeds):
        for encoder, eye in ((ENCODER, None), (None, camera), (ENCODER, camera)):
            samples = choose_samples(demonstrations(seed), MODEL, encoder, labels, prefix="x", seed=seed, camera=eye)
            found += [np.mean([accuracy(fit(samples, r, None, seed), r, test) for r in rs]) for rs in RULES.values()]
    report(np.reshape(found, (seeds, len(CHOICES), -1)))


@app.command
def predictor(seeds: int = 4, labels: int = 100) -> None:
    """The accuracy of each predictor on the same labels, and the share of actions for which 'both' draws a frame."""
    camera, counter, test = Camera(CountingEncoder(), MODEL), CountingEncoder(), unseen_futures()
    uses: tuple[dict[str, Any], ...] = (
        {"camera": None},
        {"camera": camera, "frames_alone": True},
        {"camera": Camera(counter, MODEL)},
    )
    found, actions = [], 0
    for seed in range(seeds):
        samples = choose_samples(demonstrations(seed), MODEL, ENCODER, labels, prefix="x", seed=seed)
        frames = camera.see(samples.road, samples.judged_poses(), samples.intangible())
        for rules in RULES.values():
            fits = [(fit(samples, rule, frames, seed), rule) for rule in rules]
            found.append([np.mean([accuracy(replace(p, **use), rule, test) for p, rule in fits]) for use in uses])
            actions += len(rules) * len(test.actions)
    report(np.reshape(found, (seeds, len(RULES), -1)).swapaxes(1, 2))
    print(f"'both' drew a frame for {counter.frames / actions:.1%} of actions")


if __name__ == "__main__":
    app()
