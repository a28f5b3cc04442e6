"""Simulated labellers, so that the loop runs with no person. They judge the track, and teach only by labels."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from hitl.annotation.labels import driving_faults as faults
from hitl.annotation.labels.records import Annotation, Task
from hitl.annotation.labels.store import SIMULATED
from hitl.core.errors import HitlError
from hitl.envs.track import Track


@dataclass(frozen=True)
class Objection:
    """Something that a simulated labeller calls bad."""

    applies: Callable[[Task], bool]
    category: str = "other"
    sentences: Sequence[str] = ()  # it explains itself with one of these


def _objection(fault: Callable[[Track], bool], category: str, *sentences: str) -> Objection:
    return Objection(lambda task: fault(task.track), category, sentences)


DEFAULT_RULES = (
    _objection(faults.crashes, "collision_risk", "It crashes.", "It runs into something."),
    _objection(faults.leaves_the_road, "out_of_lane", "It leaves the road.", "It ends up off the tarmac."),
    _objection(
        partial(faults.brakes_too_late, standing=True),
        "environmental_anomaly",
        "It is about to hit something that stands in the road.",
        "The lane is blocked and it just keeps going.",
    ),
    _objection(
        faults.brakes_too_late,
        "collision_risk",
        "A moment more and it hits the car in front.",
        "It leaves braking far too late.",
    ),
    _objection(
        faults.is_on_a_bumper,
        "collision_risk",
        "It is right on the bumper of the car in front.",
        "There is hardly any room in front.",
    ),
    _objection(
        faults.nearly_scrapes,
        "collision_risk",
        "It misses that car by inches.",
        "It all but scrapes another car.",
    ),
)
TRAFFIC_CODE = (
    *DEFAULT_RULES,
    _objection(
        faults.cuts_in,
        "collision_risk",
        "It cuts in, and the car behind has to brake.",
        "It pulls out right in front of someone.",
        "That lane change forces the other driver to slow down.",
        "There was no gap there, it just pushed in.",
    ),
    _objection(
        faults.follows_closely,
        "collision_risk",
        "It follows too closely.",
        "It should hang back further from the car in front.",
        "If that car braked it could not stop in time.",
        "Not enough distance for this speed.",
    ),
    _objection(
        faults.passes_on_the_right,
        "other",
        "It passes that car on the right.",
        "Overtaking on the inside is not allowed.",
        "It should have gone round on the left.",
        "It slips past a slower car on the wrong side.",
    ),
    _objection(
        faults.weaves,
        "other",
        "It weaves between the lanes.",
        "It has only just changed lanes and now it goes back.",
        "Pick a lane and stay in it.",
        "It zigzags, so nobody can tell where it is going.",
    ),
)
RULES = {"near-misses": DEFAULT_RULES, "traffic-code": TRAFFIC_CODE}  # by the setting `labels.simulated_rules`


class SimulatedLabeller:
    """A `Labeller` that gives the wrong verdict with chance `noise`. An answer depends only on the task and seed.

    It says why in `explained_share` of its objections.
    """

    def __init__(
        self, noise: float = 0.02, seed: int = 0, rules: Sequence[Objection] = DEFAULT_RULES, explained_share: float = 1
    ) -> None:
        if not 0 <= noise <= 1:
            raise HitlError(f"The simulated labeller's noise is a chance from 0 to 1, not {noise}.")
        self.noise, self.seed, self.rules, self.explained_share = noise, seed, rules, explained_share
        self._answers: dict[str, Annotation] = {}

    def submit(self, tasks: Sequence[Task]) -> None:
        self._answers |= {task.sample_id: self.answer(task) for task in tasks}

    def collect(self) -> Sequence[Annotation]:
        return list(self._answers.values())

    def answer(self, task: Task) -> Annotation:
        dice = random.Random(f"{self.seed} {task.sample_id}")
        objection = next((rule for rule in self.rules if rule.applies(task)), None)
        if (objection is None) != (dice.random() < self.noise):
            return Annotation(task.sample_id, "good", annotator=SIMULATED)
        category = objection.category if objection else "other"
        sentence = dice.choice(objection.sentences) if objection and objection.sentences else None
        explains = dice.random() < self.explained_share
        return Annotation(task.sample_id, "bad", (category,), sentence if explains else None, SIMULATED)
