"""Fitting the anomaly predictor to people's judgements, and measuring how well it has understood them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hitl.envs.kernel.state import NONE
from hitl.envs.words import text_of
from hitl.world_model.facts.moments import Moments
from hitl.world_model.facts.texts import CLOSE, texts_within
from hitl.world_model.language.descriptions import NAMES
from hitl.world_model.language.grounding import named_amounts
from hitl.world_model.language.rules import Rule, in_words
from hitl.world_model.predictor.committee import Committee
from hitl.world_model.predictor.conditions import conditions_for
from hitl.world_model.predictor.frames import fit_frame_probe, with_frames
from hitl.world_model.predictor.induction import Induction
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.precautions import PrecautionLearner, Precautions
from hitl.world_model.predictor.probe import best_share, blend, fit_probe
from hitl.world_model.predictor.quality import assess
from hitl.world_model.predictor.reasons import Example, shortened
from hitl.world_model.predictor.rulebook import Rulebook, Senses
from hitl.world_model.predictor.support import PRECISION, Support, support_of

FOLDS = 4
EFFORT, FOLD_EFFORT = {"chains": 8, "generations": 4}, {"chains": 2, "generations": 1}
UNLEARNED_SHARE = 0.25  # of bad labels that no enforced rule accounts for, from which the user is told


def fit_predictor(
    labels: Judgements,
    senses: Senses,
    *,
    unspoken: Judgements | None = None,
    unjudged: Moments | None = None,
    avoided: dict[str, Rule] | None = None,
    frames: np.ndarray | None = None,
    frames_alone: bool = False,
    seed: int = 0,
) -> LabelledPredictor:
    """Fit on `labels`, and on `unspoken` judgements such as takeovers and crashes.

    `unjudged` moments show what a rule would block. `frames` (labels, d) embed the labelled moments, by a `Camera`.
    """
    given, random = len(labels), np.random.default_rng(seed)
    judged = labels if unspoken is None else Judgements.concatenate([labels, unspoken])
    unjudged = judged.moments if unjudged is None else unjudged
    stratified = np.lexsort((random.random(len(judged)), judged.bad))
    folds = [stratified[k::FOLDS] for k in range(FOLDS)]
    precautions, committee, by_rules = _learn(judged, unjudged, senses, folds, random)
    found = committee.consensus(Moments.concatenate([judged.moments, unjudged]))
    book = Rulebook([*precautions.rules, *found], senses)
    breaches = book.breaches(judged.moments)
    supports = support_of(
        breaches, judged.evidence, by_rules, book.breaches(unjudged), committee.vote(unjudged), len(precautions.rules)
    )

    folds, facts = [fold[fold < given] for fold in folds], labels.moments.facts
    share, by_probe = _probe_share(labels, by_rules[:given], folds, senses)
    if any(condition.like for rule in book.rules for condition in rule):
        share = 0.0  # it reads no descriptions of things, so it would blame whatever went with them
    enforced = np.array([not support.lacking for support in supports], bool)
    by_text = blend(by_rules[:given], by_probe, share)
    quality = assess(labels.bad, by_text)
    if frames is not None:
        quality = _assess_frames(labels.bad, by_text, frames, folds, frames_alone)
    if not given and enforced.any():  # it has learned, though from no label
        quality["warnings"] = []
    unaccounted = labels[labels.bad & ~breaches[:given, enforced].any(axis=1) & (share == 0)]
    quality["warnings"] += _not_understood(book.rules, supports, unaccounted, int(labels.bad.sum()))
    rules = [rule for rule, kept in zip(book.rules, enforced, strict=True) if kept]
    return LabelledPredictor(
        rules=rules,
        unsettled=[rule for rule in book.rules if rule not in rules],
        members=precautions.among(committee.members),
        **_texts(judged, book.rules),
        probe=fit_probe(facts, labels.bad, senses.encoder),
        probe_share=share,
        avoided=avoided or {},
        examples=_examples(judged[judged.bad], Rulebook(rules, senses)),
        quality=quality | _summary(book.rules, supports, _sources(judged, given, breaches)) | {"probe_share": share},
        senses=senses,
        frame_probe=None if frames is None else fit_frame_probe(frames, labels.bad),
        frames_alone=frames_alone,
    )


def _learn(
    judged: Judgements, unjudged: Moments, senses: Senses, folds: Sequence[np.ndarray], random: np.random.Generator
) -> tuple[Precautions, Committee, np.ndarray]:
    """The precautions, the committee for all else, and their vote on each judged moment when they have not seen it."""
    every, held_out = np.arange(len(judged)), np.zeros(len(judged))
    if judged.bad.all() or not judged.bad.any():
        return Precautions.none(len(judged)), Committee([[]], senses), held_out
    moments = Moments.concatenate([judged.moments, unjudged[:1000]])
    induction = Induction(judged, conditions_for(moments, senses, named_amounts(judged.explanations)))
    learner = PrecautionLearner.of(judged, senses)

    def learn(rows: np.ndarray, effort: dict[str, int]) -> tuple[Precautions, Committee]:
        precautions = learner.learn(rows) if learner else Precautions.none(len(judged))
        covered = precautions.covered | Rulebook(precautions.rules, senses).breaches(judged.moments).any(axis=1)
        return precautions, Committee(induction.committee(rows[~covered[rows]], random, **effort), senses)

    for fold in folds:
        precautions, committee = learn(np.setdiff1d(every, fold), FOLD_EFFORT)
        cautioned = Rulebook(precautions.rules, senses).breaches(judged.moments[fold]).any(axis=1)
        held_out[fold] = np.maximum(committee.vote(judged.moments[fold]), cautioned)
    return *learn(every, EFFORT), held_out


def _probe_share(
    labels: Judgements, by_rules: np.ndarray, folds: Sequence[np.ndarray], senses: Senses
) -> tuple[float, np.ndarray]:
    """The probe's say, which is none unless it is then mostly right; and its held-out chances."""
    facts, chances = labels.moments.facts, np.zeros(len(labels))
    for fold in folds:
        probe = fit_probe(np.delete(facts, fold), np.delete(labels.bad, fold), senses.encoder)
        chances[fold] = probe.chance(facts[fold])
    share = best_share(by_rules, chances, labels.bad)
    precision = assess(labels.bad, blend(by_rules, chances, share))["precision"] or 0
    return share if precision >= PRECISION else 0.0, chances


def _texts(judged: Judgements, rules: Sequence[Rule]) -> dict[str, Any]:
    """The texts that were `judged`, and those of them that are still `doubtful`.

    A crash close by says that a text was misread, or that its precaution is the wrong one.
    """
    rows, _, codes, _ = texts_within(judged.moments.scene, CLOSE)
    crashed = judged.moments.facts["crashed"][rows] > 0
    sorted_out = {text for rule in rules for condition in rule for text in condition.like + condition.unlike}
    seen, doubtful = (set(map(text_of, codes[side])) for side in (~crashed, crashed))
    return {"judged": sorted(sorted_out | seen), "doubtful": sorted(doubtful)}


def _examples(bad: Judgements, book: Rulebook) -> list[Example]:
    breaches, culprits, scene = book.breaches(bad.moments), book.culprits(bad.moments), bad.moments.scene
    return [
        Example(
            dict(zip(NAMES, facts.tolist(), strict=True)),
            bad.categories[row],
            bad.explanations[row],
            np.flatnonzero(breaches[row]).tolist(),
            max(map(text_of, scene.objects["description"][row, culprits[row][culprits[row] != NONE]]), default=""),
        )
        for row, facts in enumerate(bad.moments.facts)
    ]


def _sources(judged: Judgements, labels: int, breaches: np.ndarray) -> list[dict[str, int]]:
    """For each rule, the bad judgements that break it, by where they came from. The `labels` come first."""
    labelled, crashed = np.arange(len(judged)) < labels, judged.moments.facts["crashed"] > 0
    kinds = {"labels": labelled, "takeovers": ~labelled & ~crashed, "crashes": ~labelled & crashed}
    return [{name: int((each & judged.bad & kind).sum()) for name, kind in kinds.items()} for each in breaches.T]


def _summary(rules: Sequence[Rule], supports: Sequence[Support], sources: list[dict[str, int]]) -> dict[str, Any]:
    summary: dict[str, Any] = {"rules": [], "unsettled": []}
    for rule, support, source in sorted(zip(rules, supports, sources, strict=True), key=lambda each: -each[1].bad):
        kinds = [{"like": list(each.like), "unlike": list(each.unlike)} for each in rule if each.like]
        told = {"rule": in_words(rule), "learned_from": source, "kinds": kinds}
        if support.lacking:
            summary["unsettled"].append(told | support._asdict())
        else:
            summary["rules"].append(told | {"samples": support.bad + support.good})
    return summary


def _not_understood(rules: Sequence[Rule], supports: Sequence[Support], unaccounted: Judgements, bad: int) -> list[str]:
    notes = [
        f'"{in_words(rule)}" is not enforced: {support.lacking} ({support.bad} bad, {support.good} good).'
        for rule, support in zip(rules, supports, strict=True)
        if support.lacking and support.bad > 1
    ]
    if bad and len(unaccounted) > max(UNLEARNED_SHARE * bad, 2):
        said = Counter(filter(None, unaccounted.explanations)).most_common(2)
        such_as = ", such as " + " and ".join(f'"{shortened(words)}"' for words, _ in said) if said else ""
        notes.append(f"No enforced rule accounts for {len(unaccounted)} of the {bad} bad labels{such_as}.")
    advice = "`hitl flag RUN --more 100` asks for the labels that would settle this."
    return [" ".join([*notes, advice])] if notes else []


def _assess_frames(
    bad: np.ndarray, by_text: np.ndarray, frames: np.ndarray, folds: Sequence[np.ndarray], alone: bool
) -> dict[str, Any]:
    """The quality of the chosen embeddings, and the held-out Brier score of each choice."""
    by_frames = np.zeros(len(bad))
    for fold in folds:
        by_frames[fold] = fit_frame_probe(np.delete(frames, fold, axis=0), np.delete(bad, fold)).chance(frames[fold])
    chances = {"text": by_text, "frames": by_frames, "both": with_frames(by_text, by_frames, alone=False)}
    reports = {name: assess(bad, chance) for name, chance in chances.items()}
    return reports["frames" if alone else "both"] | {"brier_by": {name: of["brier"] for name, of in reports.items()}}
