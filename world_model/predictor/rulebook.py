"""Rules made ready to be checked against moments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.kernel.state import NONE
from hitl.envs.scene import HISTORY, MAX_OBJECTS, Scene
from hitl.world_model.facts.moments import Moments, OwnFacts
from hitl.world_model.facts.relations import COURSE, RELATION, make_timeline
from hitl.world_model.language.descriptions import NAMES, as_matrix
from hitl.world_model.language.encoders import Encoder, SentenceEncoder
from hitl.world_model.language.kinds import Kinds
from hitl.world_model.language.rules import Condition, Rule
from hitl.world_model.language.topics import TOPICS, topic_of
from hitl.world_model.predictor import rule_check
from hitl.world_model.predictor.rule_check import KEPT, TEST, Batch, Packed, find_breaches, find_truths, find_values

MAX_OWN_FACTS = 64
_WHEN = {"now": rule_check.PRESENT, "throughout": rule_check.THROUGHOUT, "earlier": rule_check.EARLIER}


@dataclass(frozen=True)
class Senses:
    """What rules are read with, beside our own facts."""

    encoder: Encoder = field(default_factory=SentenceEncoder)
    own: OwnFacts | None = None
    of_descriptions: Encoder | None = None  # and of conditions, if it is another

    @property
    def description_encoder(self) -> Encoder:
        return self.of_descriptions or self.encoder

    def measure(self, scene: Scene) -> dict[str, np.ndarray]:
        measured = {} if self.own is None else self.own.measure(scene)
        own = {words: np.asarray(values, np.float32) for words, values in measured.items()}
        if clashing := sorted(own.keys() & TOPICS.keys()):
            raise HitlError(f'"{clashing[0]}" is already a fact. Give your own fact other words.')
        if len(own) > MAX_OWN_FACTS:
            raise HitlError(f"A run may have {MAX_OWN_FACTS} facts of its own, not {len(own)}.")
        return own


@dataclass(frozen=True, eq=False)
class Rulebook:
    rules: Sequence[Rule]
    senses: Senses = field(default_factory=Senses)
    judged: Sequence[str] = ()  # the descriptions and conditions that labels have told something about

    def breaches(self, moments: Moments) -> np.ndarray:
        """(moments, rules): which are broken."""
        return self._find(moments)[0] != KEPT

    def depths(self, moments: Moments) -> np.ndarray:
        """(moments, rules) from 0 to 1: how far inside each rule a moment lies, or KEPT."""
        return self._find(moments)[0]

    def culprits(self, moments: Moments) -> np.ndarray:
        """(moments, rules): the slot of the thing that a broken rule is about, or NONE."""
        return self._find(moments)[1]

    def truths(self, moments: Moments, slots: np.ndarray) -> np.ndarray:
        """For rules of one condition: (moments, rules), with a bit for each of `slots` that it holds of."""
        truths = np.zeros((len(moments), len(self.rules)), np.uint16)
        find_truths(self.packed(moments.scene), self._batch(moments), make_timeline(), slots, truths)
        return truths

    def of_a_kind(self, codes: np.ndarray) -> np.ndarray:
        """Whether some rule is about each of these descriptions or conditions."""
        return np.any(self._kinds.table(codes)[:, :-1], axis=1, keepdims=True)[codes, 0]

    def first_about(self, codes: np.ndarray) -> list[Rule]:
        """For each of these descriptions or conditions, the first rule that is about it, or no rule."""
        worded = [(self._in_words.index(each), rule) for rule in self.rules for each in rule if each.like]
        return [next((rule for kind, rule in worded if row[kind]), ()) for row in self._kinds.table(codes)[codes]]

    def is_strange(self, codes: np.ndarray) -> np.ndarray:
        """Whether each is unlike all that were judged."""
        return self._kinds.table(codes)[codes, -1]

    def may_be_broken(self, scene: Scene) -> np.ndarray:
        """(batch,): whether some rule is worth looking ahead for. Collisions have a search of their own."""
        possible, table = np.zeros(len(scene), bool), self.packed(scene).kinds
        for rule in self.rules:
            this = np.full(len(scene), not any(c.fact == "crashed" and c.low > 0 for c in rule))
            for kind in (condition for condition in rule if condition.like):
                codes = scene.objects["description"] if kind.fact == "description" else scene.ego["conditions"][:, None]
                this &= table[:, self._in_words.index(kind)][codes].any(axis=1)
            possible |= this
        return possible

    def packed(self, scene: Scene) -> Packed:
        tests, starts = self._tests
        met = (scene.objects["description"], scene.ego["conditions"]) if self._in_words else ()
        back = min(math.ceil(tests["seconds"].max(initial=0) / scene.road.period - 1e-3), HISTORY)
        timed = ((tests["scope"] == rule_check.COURSE) | (tests["scope"] == rule_check.RELATION)).any()
        return Packed(tests, starts, self.worded, self._kinds.table(*met), back if timed else NONE)

    def values(self, moments: Moments) -> np.ndarray:
        """(moments, columns): the FACTS, then the researcher's own."""
        if not self.own_facts:
            return as_matrix(moments.facts)
        own = self.senses.measure(moments.scene)
        if missing := [fact for fact in self.own_facts if fact not in own]:
            raise HitlError(
                f'A rule is about "{missing[0]}", which neither this version nor a `facts` part measures. '
                "Give that part again: hitl.load(RUN, facts=...)"
            )
        return np.column_stack([as_matrix(moments.facts), *(own[fact] for fact in self.own_facts)])

    @cached_property
    def own_facts(self) -> list[str]:
        return sorted({condition.fact for rule in self.rules for condition in rule} - TOPICS.keys())

    def _find(self, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
        shape = len(moments), len(self.rules)
        depths, culprits = np.zeros(shape, np.float32), np.zeros(shape, np.int8)
        if depths.size:
            find_breaches(self.packed(moments.scene), self._batch(moments), make_timeline(), depths, culprits)
        return depths, culprits

    def _batch(self, moments: Moments) -> Batch:
        return _batch(moments.scene, self.values(moments))

    @cached_property
    def _in_words(self) -> list[Condition]:
        return list(dict.fromkeys(condition for rule in self.rules for condition in rule if condition.like))

    @cached_property
    def worded(self) -> np.ndarray:
        """(rules,): whether each is about a description or the conditions."""
        return np.array([any(condition.like for condition in rule) for rule in self.rules], bool)

    @cached_property
    def _kinds(self) -> Kinds:
        return Kinds(self._in_words, self.judged, self.senses.description_encoder)

    @cached_property
    def _tests(self) -> tuple[np.ndarray, np.ndarray]:
        # Of the tests of a thing, its description goes first: only a rule that has one is about what is not solid.
        order = {rule_check.DESCRIPTION: rule_check.RELATION - 0.5}
        rules = [sorted(map(self._test, rule), key=lambda test: order.get(test[0], test[0])) for rule in self.rules]
        return np.array([test for rule in rules for test in rule], TEST), np.cumsum([0, *map(len, rules)])

    def _test(self, condition: Condition) -> tuple:
        scope, fact = topic_of(condition.fact).scope, condition.fact
        if condition.like:
            place = getattr(rule_check, scope.upper()), self._in_words.index(condition)
        elif scope == "relation":
            place = rule_check.RELATION, (RELATION.names or ()).index(fact)
        elif scope == "course" or condition.when != "now":
            place = rule_check.COURSE, (COURSE.names or ()).index(fact)
        else:
            place = rule_check.MOMENT, [*NAMES, *self.own_facts].index(fact)
        return *place, _WHEN[condition.when], condition.negated, condition.low, condition.high, condition.seconds


def broken(rule: Rule, moments: Moments, senses: Senses | None = None) -> np.ndarray:
    return Rulebook([rule], senses or Senses()).breaches(moments)[:, 0]


def present_values(moments: Moments, senses: Senses) -> dict[str, np.ndarray]:
    """Every value of every fact in these moments, in no order."""
    scene, (course, relations) = moments.scene, _course_and_relations(moments)
    tables = course, relations[scene.visible], moments.facts
    return {name: table[name] for table in tables for name in table.dtype.names or ()} | senses.measure(scene)


def relations_in(moments: Moments) -> np.ndarray:
    """(moments, slots) RELATION"""
    return _course_and_relations(moments)[1]


def _course_and_relations(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    course, relations = np.zeros(len(moments), COURSE), np.zeros((len(moments), MAX_OBJECTS), RELATION)
    find_values(_batch(moments.scene, as_matrix(moments.facts)), make_timeline(), course, relations)
    return course, relations


def _batch(scene: Scene, values: np.ndarray) -> Batch:
    return Batch(scene.road.lanes, scene.road.rules[0], scene.ego, scene.objects, values)
