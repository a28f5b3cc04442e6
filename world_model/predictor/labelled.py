"""The anomaly predictor: what people call bad, learned from their labels, their takeovers and their words."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from hitl.envs.kernel.state import NONE
from hitl.envs.scene import Scene
from hitl.envs.words import code_of, text_of
from hitl.world_model.facts.moments import Moments
from hitl.world_model.facts.texts import texts_at_hand
from hitl.world_model.futures import Futures
from hitl.world_model.in_the_way import in_the_way
from hitl.world_model.language.descriptions import describe
from hitl.world_model.language.rules import Rule, in_words
from hitl.world_model.planning.next_scene import moments_after
from hitl.world_model.predictor.committee import Committee
from hitl.world_model.predictor.frames import Camera, FrameProbe, undecided, with_frames
from hitl.world_model.predictor.probe import Probe
from hitl.world_model.predictor.rated import RatingModel, judge_by_ratings
from hitl.world_model.predictor.reasons import Example, Precedents
from hitl.world_model.predictor.rule_lookahead import WORST, Outlook, look_ahead
from hitl.world_model.predictor.rulebook import Rulebook, Senses
from hitl.world_model.risk import OFF_ROAD, TOLERATED, Risk, combine, leaves_road

SURE = 0.9  # past this, a score only ranks actions that all break a rule, by how soon each leads out of it
UNJUDGED = 0.4  # the objection to the quickest way past a thing that is unlike any judged: too little to block it


@dataclass(frozen=True, eq=False)
class LabelledPredictor:
    """An `AnomalyPredictor`. As it comes it has seen no label, and objects only to breaking the `avoided` rules."""

    avoided: dict[str, Rule] = field(default_factory=dict)  # by the words that gave each
    rules: Sequence[Rule] = ()  # learned, and enforced
    unsettled: Sequence[Rule] = ()  # learned, and not yet supported well enough
    members: Sequence[Sequence[Rule]] = ((),)  # of the committee that both were taken from
    judged: Sequence[str] = ()  # descriptions and conditions
    doubtful: Sequence[str] = ()  # those that are worth asking about again
    probe: Probe = Probe(-np.inf, {})  # noqa: RUF009
    probe_share: float = 0.0  # its say about a moment that breaks no rule
    examples: Sequence[Example] = ()
    quality: dict[str, Any] = field(default_factory=dict)
    senses: Senses = field(default_factory=Senses)
    frame_probe: FrameProbe | None = None
    frames_alone: bool = False  # they decide, instead of sharing the say where the rules are in doubt
    camera: Camera | None = None
    ratings: RatingModel | None = None  # not saved: a run fits it from its ratings in a moment

    @cached_property
    def book(self) -> Rulebook:
        """The rules given in words, then the learned ones."""
        return Rulebook([*self.avoided.values(), *self.rules], self.senses, self.judged)

    @cached_property
    def committee(self) -> Committee:
        return Committee(self.members, self.senses)

    def disapproval(self, moments: Moments) -> np.ndarray:
        """(moments,): the chance of a bad label, by what is enforced. No frames."""
        breaches = self.book.breaches(moments)
        return self._chance(breaches.sum(axis=1) > 0, moments.facts)

    def gravity(self, moments: Moments) -> np.ndarray:
        """(moments, rules): 0 where a rule is kept, or else from 0.5 to 1.5 by how deep the breach is.

        Rules about described things count as one, since each is seldom met. The last column is the probe's objection.
        """
        depths, by_probe = self.book.depths(moments), self._chance(np.zeros(len(moments), bool), moments.facts)
        each, worded = (depths >= 0) * (0.5 + depths), self.book.worded
        return np.column_stack([each[:, ~worded], each[:, worded].max(axis=1, initial=0), by_probe >= 0.5])

    def doubt(self, moments: Moments) -> np.ndarray:
        """(moments,) from 0 to 1: how much a judgement of each would settle."""
        votes, unsettled = self.committee.vote(moments), self._unsettled.breaches(moments).any(axis=1)
        return np.maximum(2 * np.sqrt(votes * (1 - votes)), unsettled) * (moments.facts["crashed"] == 0)

    def strangers(self, scene: Scene) -> np.ndarray:
        """(batch,): the code of the nearest text that the car is coming to and that is unlike all judged, or 0."""
        rows, codes = texts_at_hand(scene)
        found, strange = np.zeros(len(scene), int), self.book.is_strange(codes)
        found[rows[strange][::-1]] = codes[strange][::-1]
        return found

    def is_near_the_unjudged(self, scene: Scene) -> np.ndarray:
        """(batch,): whether the car is coming to a text that is unjudged or doubtful, however familiar it sounds."""
        rows, codes = texts_at_hand(scene)
        return np.isin(np.arange(len(scene)), rows[~np.isin(codes, self._judged_codes)])

    def score(self, futures: Futures) -> Risk:
        outlook = look_ahead(futures, self._told if self.frames_alone and self.camera else self.book)
        disapproval, by_frame = self.judge(futures, outlook)
        cost = outlook.later + (disapproval >= 0.5) * np.maximum(outlook.now, 1)
        objection = np.maximum(np.minimum(disapproval, SURE), np.interp(cost, (0, SURE, WORST), (0, SURE, 1)))
        by_raters, raters_reason = judge_by_ratings(self.ratings, futures)
        strangers = self.strangers(futures.scene)
        haste = np.clip(0.5 + futures.facts["acceleration"] / 8, 0, 1) * (strangers != 0)[:, None]
        objection = np.maximum.reduce([objection, np.minimum(by_raters, SURE), UNJUDGED * haste])

        def explain(row: int, candidate: int) -> tuple[str, str]:
            at = row, candidate
            category, reason = "none", ""
            if disapproval[at] >= 0.5 and by_frame[at]:
                category, reason = "other", "Its predicted frame looks like those labelled bad."
            elif disapproval[at] >= 0.5:
                category, reason = self._objection(futures, outlook, at)
            elif by_raters[at] >= 0.5:
                category, reason = "other", raters_reason(row, candidate)
            elif outlook.later[at] and outlook.rule[at] != NONE:
                category, reason = self._objection(futures, outlook, at)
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
            unjudged = f' Nothing like "{text_of(strangers[row])}" has been judged yet.' if strangers[row] else ""
            return category, f"{outcome} {reason or 'No collision or objection is predicted.'}{unjudged}"

        def unsure() -> np.ndarray:
            doubt = self.doubt(moments_after(futures)) if self.committee.book.rules else np.zeros(objection.size)
            return np.maximum(doubt.reshape(objection.shape), self.is_near_the_unjudged(futures.scene)[:, None])

        return Risk(combine(futures.collision, objection), explain, unsure)

    def _chance(self, breaks_a_rule: np.ndarray, facts: np.ndarray) -> np.ndarray:
        return np.where(breaks_a_rule, 1.0, self.probe_share * self.probe.chance(facts) if self.probe_share else 0.0)

    def judge(self, futures: Futures, outlook: Outlook | None = None) -> tuple[np.ndarray, np.ndarray]:
        """(batch, candidates) each: the chance of a bad label, and whether it is a frame that objects."""
        outlook = outlook or look_ahead(futures, self.book)
        told = (outlook.now > 0) & (outlook.rule < len(self.avoided))
        chance = self._chance(outlook.now > 0, futures.facts)
        if self.frame_probe is None or self.camera is None:
            return chance, np.zeros(chance.shape, bool)
        votes = self.committee.vote(moments_after(futures)).reshape(chance.shape)
        # A frame cannot change what a predicted collision or a rule in words has settled.
        at = np.nonzero((futures.collision <= TOLERATED) & ~told & (self.frames_alone | undecided(votes)))
        seen = np.zeros(chance.shape)
        if len(at[0]):
            seen[at] = self.frame_probe.chance(self.camera.foresee(futures.scene[at[0]], futures.actions[at]))
        by_frame = (seen >= 0.5) & (self.frames_alone | (chance < 0.5))
        chance[at] = with_frames(votes[at], seen[at], self.frames_alone)
        return chance, by_frame

    def _objection(self, futures: Futures, outlook: Outlook, at: tuple[int, int]) -> tuple[str, str]:
        """The category and the reason for an action that is disapproved of."""
        index, slot, facts = int(outlook.rule[at]), outlook.culprit[at], futures.facts[at]
        if index == NONE:
            category, said = self._precedents.cite(None, facts, "")
            return category, f"Labels count this as bad: {self.probe.worst_clause(facts)}.{said}"
        rule, scene = self.book.rules[index], futures.scene
        about = "" if slot == NONE else text_of(scene.objects["description"][at[0], slot])
        conditions = text_of(scene.ego["conditions"][at[0]]) if any(c.fact == "conditions" for c in rule) else ""
        here = "".join(f' Here that is "{words}".' for words in (about, conditions) if words)
        if index < len(self.avoided):
            return "other", f'You asked to avoid "{list(self.avoided)[index]}" ({in_words(rule)}).{here}'
        category, said = self._precedents.cite(index - len(self.avoided), facts, about)
        return category, f"Labels count this as bad: {in_words(rule)}.{here}{said}"

    @cached_property
    def _judged_codes(self) -> list[int]:
        return [code_of(text) for text in self.judged if text not in self.doubtful]

    @cached_property
    def _told(self) -> Rulebook:
        return Rulebook(list(self.avoided.values()), self.senses)

    @cached_property
    def _unsettled(self) -> Rulebook:
        """With each rule about a kind, as it would be for a text that nobody has judged where the rule applies."""
        untold = [tuple(c._replace(negated=True) if c.like else c for c in rule) for rule in self.rules]
        return Rulebook([*self.unsettled, *(rule for rule in untold if rule not in self.rules)], self.senses)

    @cached_property
    def _precedents(self) -> Precedents:
        return Precedents(self.examples, self.senses.description_encoder)
