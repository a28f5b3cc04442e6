"""The anomaly predictor: what people call bad, learned from their labels and their words."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hitl.core.errors import HitlError
from hitl.core.files import write_text
from hitl.world_model.facts.measures import FACTS
from hitl.world_model.futures import Futures
from hitl.world_model.in_the_way import in_the_way
from hitl.world_model.language.descriptions import NAMES, describe, said_clauses
from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.grounding import ground
from hitl.world_model.language.rules import Condition, Rule, broken, in_words
from hitl.world_model.predictor.committee import Committee
from hitl.world_model.predictor.frames import Camera, FrameProbe, fit_frame_probe
from hitl.world_model.predictor.induction import induce
from hitl.world_model.predictor.probe import Probe, best_share, blend, fit_probe
from hitl.world_model.predictor.quality import assess
from hitl.world_model.predictor.rated import RatingModel, judge_by_ratings
from hitl.world_model.predictor.rule_lookahead import WORST, look_ahead
from hitl.world_model.risk import OFF_ROAD, TOLERATED, Risk, combine, leaves_road

FOLDS = 5
MAX_CRASHES = 30  # more would only slow the fit
MAX_QUOTE = 200  # characters
SURE = 0.9  # past this, a score only ranks actions that all break a rule, by how soon each leads out of it
UNDECIDED = 0.05  # a chance of a bad label from here to 1 less this is worth the cost of a frame


class Example(NamedTuple):
    """A bad label, kept for giving reasons."""

    facts: dict[str, float]
    category: str
    explanation: str | None


@dataclass(frozen=True, eq=False)
class LabelledPredictor:
    """An `AnomalyPredictor`. Scoring needs no encoder, unless it has a `frame_probe` and a `camera` to feed it."""

    committee: Committee
    probe: Probe
    probe_share: float  # the rest of the say is the committee's
    avoided: dict[str, Rule]  # by the words that gave each
    examples: Sequence[Example]
    quality: dict[str, Any]
    frame_probe: FrameProbe | None = None
    frames_alone: bool = False  # they decide, instead of sharing the say where the descriptions are undecided
    camera: Camera | None = None
    ratings: RatingModel | None = None  # not saved: a run fits it from its ratings in a moment

    def disapproval(self, facts: np.ndarray) -> np.ndarray:
        """The chance that FACTS of any shape would be labelled bad, leaving aside slips of the hand. No frames."""
        if not self.probe_share:
            return self._voters.vote(facts)
        learned = blend(self.committee.vote(facts), self.probe.chance(facts), self.probe_share)
        return np.maximum(learned, self._told.vote(facts))

    def judge(self, futures: Futures) -> tuple[np.ndarray, np.ndarray]:
        """(batch, candidates) each: the chance of a bad label, and whether it is a frame that objects."""
        chance = self.disapproval(futures.facts)
        if self.frame_probe is None or self.camera is None:
            return chance, np.zeros(chance.shape, bool)
        # A frame cannot change what a predicted collision or a rule in words has settled.
        unsettled = (futures.collision <= TOLERATED) & (self._told.vote(futures.facts) < 0.5)
        rows, candidates = at = np.nonzero(unsettled & (self.frames_alone | _undecided(chance)))
        seen = np.zeros(chance.shape)
        if len(rows):
            vectors = self.camera.foresee(futures.scene[rows], futures.actions[rows, candidates])
            seen[at] = self.frame_probe.chance(vectors)
        by_frame = (seen >= 0.5) & (self.frames_alone | (chance < 0.5))
        chance[at] = _with_frames(chance[at], seen[at], self.frames_alone)
        return chance, by_frame

    def score(self, futures: Futures) -> Risk:
        voters = self._told if self.frames_alone and self.camera else self._voters
        (disapproval, by_frame), outlook = self.judge(futures), look_ahead(futures, voters)
        cost = outlook.later + (disapproval >= 0.5) * np.maximum(outlook.now, 1)
        objection = np.maximum(np.minimum(disapproval, SURE), np.interp(cost, (0, SURE, WORST), (0, SURE, 1)))
        by_raters, raters_reason = judge_by_ratings(self.ratings, futures)
        objection = np.maximum(objection, np.minimum(by_raters, SURE))

        def explain(row: int, candidate: int) -> tuple[str, str]:
            at = row, candidate
            category, reason = "none", ""
            if disapproval[at] >= 0.5 and by_frame[at]:
                category, reason = "other", "Its predicted frame looks like those labelled bad."
            elif disapproval[at] >= 0.5:
                category, reason = self._objection(futures.facts[at])
            elif by_raters[at] >= 0.5:
                category, reason = "other", raters_reason(row, candidate)
            elif outlook.later[at] and voters.vote(outlook.trouble[at]) >= 0.5:
                category, reason = self._objection(outlook.trouble[at])
                reason = f"Whatever it does next, a rule is broken within seconds. {reason}"
            elif outlook.later[at] and futures.collision[at] <= TOLERATED / 2:
                category, reason = "collision_risk", "It could not then both keep the rules and stay clear of traffic."
            if leaves_road(futures, row, candidate):
                category, reason = "out_of_lane", OFF_ROAD
            elif futures.collision[at] > TOLERATED / 2:
                sentences = "Some predicted futures end in a collision.", in_the_way(futures, row, candidate), reason
                category, reason = "collision_risk", " ".join(filter(None, sentences))
            outcome = describe(futures.facts[at])
            if futures.facts[at]["crashed"]:  # the numbers are the wreck's, and its gap ahead is to some other car
                outcome = outcome.rpartition(" (")[0] + "."
            return category, f"{outcome} {reason or 'No collision or objection is predicted.'}"

        return Risk(combine(futures.collision, objection), explain)

    def _objection(self, facts_row: np.ndarray) -> tuple[str, str]:
        """The category and the reason for a moment that is disapproved of."""
        for words, rule in self.avoided.items():
            if broken(rule, facts_row):
                return "other", f'You asked to avoid "{words}" ({in_words(rule)}).'
        holders = self.committee.holders
        votes = np.array([members.bit_count() * broken(rule, facts_row) for rule, members in holders.items()], int)
        cause = in_words(list(holders)[votes.argmax()]) if votes.any() else self.probe.worst_clause(facts_row)
        breaches, clauses = self._examples_seen
        # Nearest means bad for the same reason first, and alike in description second.
        same_reason = votes @ breaches
        nearness = same_reason + (clauses & said_clauses(facts_row)).mean(axis=1)
        order = np.argsort(-nearness, kind="stable")
        # Words about a scene that is bad for another reason would explain nothing here.
        related = same_reason > 0 if votes.any() else nearness >= nearness.max() / 2
        alike = [self.examples[k] for k in order if related[k]]
        quote = next((example.explanation for example in alike if example.explanation), None)
        said = f' A similar scene was explained as: "{_shortened(quote)}"' if quote else ""
        return self.examples[order[0]].category, f"Labels count this as bad: {cause}.{said}"

    @cached_property
    def _told(self) -> Committee:
        return Committee([list(self.avoided.values())])

    @cached_property
    def _voters(self) -> Committee:
        return Committee([[*member, *self.avoided.values()] for member in self.committee.members])

    @cached_property
    def _examples_seen(self) -> tuple[np.ndarray, np.ndarray]:
        """Which rules each example breaks, (rules, examples), and its description, (examples, CLAUSES)."""
        # A fact that is newer than the example is NaN, of which no clause is true.
        facts = np.array([tuple(each.facts.get(name, np.nan) for name in NAMES) for each in self.examples], FACTS)
        breaches = np.reshape([broken(rule, facts) for rule in self.committee.holders], (-1, len(facts)))
        return breaches, said_clauses(facts)

    def save(self, path: Path) -> None:
        """Write JSON, with Python's `Infinity` for an open limit."""
        rest = {name: getattr(self, name) for name in ("probe", "probe_share", "avoided", "examples", "quality")}
        frames = {"frame_probe": self.frame_probe, "frames_alone": self.frames_alone} if self.frame_probe else {}
        write_text(path, json.dumps({"members": self.committee.members, **rest, **frames}))

    @staticmethod
    def load(path: Path, camera: Camera | None = None) -> "LabelledPredictor":
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            return LabelledPredictor(
                Committee([[_rule(rule) for rule in member] for member in stored["members"]]),
                Probe(*stored["probe"]),
                stored["probe_share"],
                {words: _rule(rule) for words, rule in stored["avoided"].items()},
                [Example(*example) for example in stored["examples"]],
                stored["quality"],
                FrameProbe(*stored["frame_probe"]) if "frame_probe" in stored else None,
                stored.get("frames_alone", False),
                camera,
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise HitlError(f"Cannot read the predictor in {path}: {error}. Fit it again.") from None


def _shortened(quote: str) -> str:
    words = " ".join(quote.split())
    return words if len(words) <= MAX_QUOTE else words[:MAX_QUOTE].rsplit(" ", 1)[0] + "…"


def _rule(stored: list[list[Any]]) -> Rule:
    rule = tuple(Condition(*condition) for condition in stored)
    if strange := [condition.fact for condition in rule if condition.fact not in NAMES]:
        raise ValueError(f"a rule is about {strange[0]!r}, which this version does not measure")
    return rule


def unlabelled_predictor(avoided: dict[str, Rule]) -> LabelledPredictor:
    """The predictor before any label: it objects to collisions and to breaking the rules given in words."""
    return LabelledPredictor(Committee([[]]), Probe(-np.inf, {}), 0.0, avoided, [], {})


def _undecided(chance: np.ndarray) -> np.ndarray:
    return (chance >= UNDECIDED) & (chance <= 1 - UNDECIDED)


def _with_frames(by_text: np.ndarray, by_frames: np.ndarray, alone: bool) -> np.ndarray:
    return by_frames if alone else np.where(_undecided(by_text), (by_text + by_frames) / 2, by_text)


def fit_predictor(
    facts: np.ndarray,
    bad: Sequence[bool] | np.ndarray,
    categories: Sequence[Sequence[str]],
    explanations: Sequence[str | None],
    encoder: Encoder,
    *,
    avoided: dict[str, Rule] | None = None,
    crashes: np.ndarray | None = None,
    frames: np.ndarray | None = None,
    frames_alone: bool = False,
    seed: int = 0,
) -> LabelledPredictor:
    """Fit on labelled FACTS, with each label's categories and explanation. `crashes` are FACTS that count as bad.

    `frames` (labels, d) are the embeddings of the same moments by a `Camera`.
    """
    given, random = np.asarray(bad, bool), np.random.default_rng(seed)
    free = facts[:0] if crashes is None else crashes[:MAX_CRASHES]
    facts, verdicts = np.concatenate([facts, free], dtype=FACTS), np.r_[given, np.ones(len(free), bool)]
    categories = [*categories, *[("collision_risk",)] * len(free)]
    words = [text if verdict else None for text, verdict in zip(explanations, given, strict=True)] + [None] * len(free)

    def learn(rows: np.ndarray, **effort: int) -> tuple[Committee, Probe]:
        grounding = ground(facts[rows], [words[row] for row in rows], encoder)
        committee = induce(facts[rows], verdicts[rows], grounding, random, **effort)
        return committee, fit_probe(facts[rows], verdicts[rows], encoder)

    every, by_rules, by_probe = np.arange(len(facts)), np.zeros(len(given)), np.zeros(len(given))
    stratified = np.lexsort((random.random(len(given)), given))
    folds = [stratified[k::FOLDS] for k in range(FOLDS)]
    for fold in folds:
        committee, probe = learn(np.setdiff1d(every, fold), chains=4)
        by_rules[fold], by_probe[fold] = committee.vote(facts[fold]), probe.chance(facts[fold])
    committee, probe = learn(every)
    share = best_share(by_rules, by_probe, given)
    by_text = blend(by_rules, by_probe, share)
    quality = assess(given, by_text) if frames is None else _assess_frames(given, by_text, frames, folds, frames_alone)
    quality |= {"rules": committee.summary(facts[: len(given)]), "probe_share": share}
    examples = [
        Example(dict(zip(NAMES, facts[row].tolist(), strict=True)), [*categories[row], "other"][0], words[row])
        for row in np.flatnonzero(verdicts)
    ]
    frame_probe = None if frames is None else fit_frame_probe(frames, given)
    return LabelledPredictor(committee, probe, share, avoided or {}, examples, quality, frame_probe, frames_alone)


def _assess_frames(
    bad: np.ndarray, by_text: np.ndarray, frames: np.ndarray, folds: Sequence[np.ndarray], alone: bool
) -> dict[str, Any]:
    """The quality of the chosen embeddings, and the held-out Brier score of each choice."""
    by_frames = np.zeros(len(bad))
    for fold in folds:
        by_frames[fold] = fit_frame_probe(np.delete(frames, fold, axis=0), np.delete(bad, fold)).chance(frames[fold])
    chances = {"text": by_text, "frames": by_frames, "both": _with_frames(by_text, by_frames, alone=False)}
    reports = {name: assess(bad, chance) for name, chance in chances.items()}
    return reports["frames" if alone else "both"] | {"brier_by": {name: of["brier"] for name, of in reports.items()}}
