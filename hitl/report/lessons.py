"""What a run was taught: each rule, beside the words of those whose labels gave it, with a clip of it being broken."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hitl.annotation.flagging.samples import Samples
from hitl.annotation.labels.conflicts import who_answered
from hitl.annotation.labels.records import digest
from hitl.annotation.labels.store import SIMULATED, LabelStore
from hitl.envs.render.clips import Clip
from hitl.storage.folder import read_json
from hitl.storage.learned_rules import lacking_in_words, sources_in_words
from hitl.storage.run import StoredRun
from hitl.world_model.language.descriptions import CLAUSES, NAMES, describe
from hitl.world_model.language.rules import Condition, Rule, in_words
from hitl.world_model.language.topics import topic_of
from hitl.world_model.predictor.files import load_predictor
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.rulebook import Senses, broken


@dataclass(frozen=True)
class Quote:
    words: str
    who: list[str]
    times: int


@dataclass(frozen=True)
class Lesson:
    rule: str  # in our words
    asked: str | None  # the words in `labels.avoid` that gave it, if it was not learned from labels
    bad: int  # labels that break it
    good: int
    quotes: list[Quote]  # the clip's first
    clip: Clip | None
    caption: str
    sources: str = ""  # what it was learned from, in words
    kinds: tuple[Condition, ...] = ()  # its conditions on descriptions
    lacking: str = ""  # why it is not enforced


@dataclass(frozen=True)
class Lessons:
    rules: list[Lesson]
    unsettled: list[Lesson]  # found, and not enforced
    by_people: bool
    unexplained: list[Quote]  # about bad scenes that break no rule
    approving: list[Quote]  # about good scenes
    probe_share: float
    outdated: bool  # the labels have changed since the fit


def lessons_of(run: StoredRun) -> Lessons | None:
    """None until our own predictor has been fitted."""
    fit = run.folder.latest("fit.json")
    if not fit or not fit.with_name("predictor.json").exists():
        return None
    predictor = load_predictor(fit.with_name("predictor.json"), run.scenario.road, run.senses)
    rules: list[tuple[str | None, Rule]] = [(None, rule) for rule in predictor.rules]
    rules += predictor.avoided.items()
    unsettled = [_with_grounds(_as_fitted(None, rule, predictor), rule, predictor) for rule in predictor.unsettled]
    if read_json(fit)["label_digest"] != digest(run.labels.deciding_labels()):
        fitted = [_with_grounds(_as_fitted(asked, rule, predictor), rule, predictor) for asked, rule in rules]
        return Lessons(fitted, unsettled, False, [], [], predictor.probe_share, True)
    labelled = _Labelled(run.samples(), run.labels, run.senses)
    breaches = [labelled.breaking(rule) for _, rule in rules]
    rules_broken = sum(breaches, np.zeros(len(labelled.ids), int))
    return Lessons(
        [
            _with_grounds(labelled.lesson(asked, rule, breaks, rules_broken), rule, predictor)
            for (asked, rule), breaks in zip(rules, breaches, strict=True)
        ],
        unsettled,
        bool(run.labels.labelled_by_people()),
        labelled.quotes(np.flatnonzero(labelled.bad & (rules_broken == 0))),
        labelled.quotes(np.flatnonzero(labelled.good)),
        predictor.probe_share,
        False,
    )


def _with_grounds(lesson: Lesson, rule: Rule, predictor: LabelledPredictor) -> Lesson:
    """With what the fit recorded of the rule. Fits of format 1 recorded less."""
    recorded = [] if lesson.asked else [*predictor.quality.get("rules", ()), *predictor.quality.get("unsettled", ())]
    told: dict[str, Any] = next((each for each in recorded if each["rule"] == in_words(rule)), {})
    kinds = tuple(condition for condition in rule if condition.like)
    return replace(lesson, sources=sources_in_words(told), kinds=kinds, lacking=lacking_in_words(told))


def _as_fitted(asked: str | None, rule: Rule, predictor: LabelledPredictor) -> Lesson:
    """Beside the words that the predictor kept from its own labels, since today's had no part in it."""
    breaking = (each for each in predictor.examples if rule in [predictor.rules[index] for index in each.rules])
    said = Counter(each.explanation for each in breaking)
    quotes = [Quote(words, ["an earlier label"], times) for words, times in said.most_common() if words]
    return Lesson(_plainly(rule), asked, 0, 0, quotes, None, "")


def _plainly(rule: Rule) -> str:
    """With lanes and places by their names instead of their codes."""
    return in_words(rule, _named)


def _named(condition: Condition) -> str:
    if topic_of(condition.fact).kind != "choice" or condition.fact == "command" or condition.when != "now":
        return str(condition)
    fact = NAMES.index(condition.fact)
    for clause in (clause for clause in CLAUSES if clause.fact == fact):
        if (max(clause.low, 0), clause.high) == (max(condition.low, 0), condition.high):
            return f"not {clause.text}" if condition.negated else clause.text
    return f"{condition} (0 is leftmost)" if condition.fact == "lane" else str(condition)


class _Labelled:
    """A run's samples with the labels that decide. Arrays are (samples,)."""

    def __init__(self, samples: Samples | None, store: LabelStore, senses: Senses) -> None:
        self._senses = senses
        self.samples, self.ids = samples, [] if samples is None else samples.ids.tolist()
        verdicts = {label.sample_id: label.verdict for label in store.deciding_labels()}
        self.bad, self.good = (np.array([verdicts.get(i) == kind for i in self.ids], bool) for kind in ("bad", "good"))
        self.said: dict[str, list[tuple[str, str]]] = defaultdict(list)  # words, and who said them
        for source, answer in store.counted():
            if answer.explanation and answer.verdict == verdicts.get(answer.sample_id):
                who = "simulated labeller" if source == SIMULATED else who_answered(source, answer)
                self.said[answer.sample_id].append((answer.explanation, who))

    def breaking(self, rule: Rule) -> np.ndarray:
        return np.zeros(0, bool) if self.samples is None else broken(rule, self.samples.moments, self._senses)

    def lesson(self, asked: str | None, rule: Rule, breaks: np.ndarray, rules_broken: np.ndarray) -> Lesson:
        counts = int((breaks & self.bad).sum()), int((breaks & self.good).sum())
        if self.samples is None or not breaks.any():
            return Lesson(_plainly(rule), asked, *counts, [], None, "")
        # The clearest case is explained, and is bad for this reason alone.
        facts, silent = self.samples.facts, np.array([i not in self.said for i in self.ids])
        order = np.lexsort((self.samples.predicted, facts["crashed"], rules_broken, silent, ~self.bad))
        rows = order[breaks[order]]
        caption = f"{self.ids[rows[0]]}: {describe(facts[rows[0]])}"
        # Words about a scene that breaks several rules may be about another, so they come last.
        bad = rows[self.bad[rows]]
        return Lesson(_plainly(rule), asked, *counts, self.quotes(bad), self.samples.clip(rows[0]), caption)

    def quotes(self, rows: np.ndarray) -> list[Quote]:
        speakers = defaultdict(list)
        for row in rows:
            for words, who in self.said.get(self.ids[row], ()):
                speakers[words].append(who)
        return [Quote(words, list(dict.fromkeys(who)), len(who)) for words, who in speakers.items()]
