"""A simulated labeller, so that the loop runs with no person. Its rules reach the predictor only as labels."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hitl.annotation.labels.records import Annotation, Task
from hitl.annotation.labels.store import SIMULATED
from hitl.core.errors import HitlError


@dataclass(frozen=True)
class Objection:
    """Something that a simulated labeller calls bad."""

    applies: Callable[[Task], bool]
    category: str = "other"
    sentences: Sequence[str] = ()  # it explains itself with one of these


DEFAULT_RULES = (
    Objection(lambda task: task.facts["crashed"] > 0, "collision_risk", ("It crashes.", "It runs into something.")),
    Objection(lambda task: task.facts["off_road"] > 0, "out_of_lane", ("It leaves the road.",)),
    Objection(
        lambda task: (
            task.facts["time_to_collision"] < 1 and task.facts["obstacle_distance"] < task.facts["gap_ahead"] + 1
        ),
        "environmental_anomaly",
        ("It is about to hit something that stands in the road.",),
    ),
    Objection(
        lambda task: task.facts["time_to_collision"] < 1,
        "collision_risk",
        ("A moment more and it hits the car in front.", "It leaves braking far too late."),
    ),
    Objection(
        lambda task: task.facts["gap_ahead"] < 3,
        "collision_risk",
        ("It is right on the bumper of the car in front.", "There is hardly any room in front."),
    ),
    Objection(
        lambda task: task.facts["clearance"] < 1,
        "collision_risk",
        ("That was a near miss.", "It all but scrapes another car."),
    ),
)


class SimulatedLabeller:
    """A `Labeller` that gives the wrong verdict with chance `noise`. An answer depends only on the task and seed."""

    def __init__(self, noise: float = 0.02, seed: int = 0, rules: Sequence[Objection] = DEFAULT_RULES) -> None:
        if not 0 <= noise <= 1:
            raise HitlError(f"The simulated labeller's noise is a chance from 0 to 1, not {noise}.")
        self.noise, self.seed, self.rules = noise, seed, rules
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
        return Annotation(task.sample_id, "bad", (category,), sentence, SIMULATED)
