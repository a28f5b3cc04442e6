"""The steps that one participant goes through, in their order."""

from dataclasses import dataclass

import numpy as np

from hitl.storage.questionnaire import Question
from hitl.storage.study.design import Study, StudyCondition

PRACTICE = 0  # its block number


@dataclass(frozen=True)
class TrialStep:
    block: int  # from 1, after the practice
    position: int  # in the block, from 1
    condition: StudyCondition
    trial: int  # its place in the study's `trials`, or in its `practice`


@dataclass(frozen=True)
class QuestionStep:
    questions: tuple[Question, ...]
    block: int | None = None  # None if they are about the whole study
    position: int | None = None  # None if they are about the whole block


Step = TrialStep | QuestionStep


def balanced_orders(count: int) -> list[list[int]]:
    """Williams's Latin square: each condition is equally often in each place, and equally often after each other."""
    first = [(k + 1) // 2 if k % 2 else -(k // 2) % count for k in range(count)]
    orders = [[(condition + shift) % count for condition in first] for shift in range(count)]
    if count % 2 and count > 1:
        return [each for order in orders for each in (order, order[::-1])]
    return orders


def condition_orders(study: Study) -> list[list[int]]:
    """Participants are given these in turn."""
    count = len(study.conditions)
    return balanced_orders(count) if study.order == "counterbalanced" else [list(range(count))]


def schedule(study: Study, number: int) -> list[Step]:
    """For the participant who enrolled as the `number`-th, from 0."""
    orders, by_name = condition_orders(study), {condition.name: condition for condition in study.conditions}
    conditions = [study.conditions[place] for place in orders[number % len(orders)]]
    steps: list[Step] = [
        TrialStep(PRACTICE, place + 1, by_name[trial.condition] if trial.condition else conditions[0], place)
        for place, trial in enumerate(study.practice)
    ]
    for block, condition in enumerate(conditions, 1):
        trials = list(range(len(study.trials)))
        if study.shuffle_trials:
            # RandomState's stream is frozen, so a participant's order outlasts an upgrade of NumPy.
            np.random.RandomState([number, block]).shuffle(trials)
        for position, trial in enumerate(trials, 1):
            steps.append(TrialStep(block, position, condition, trial))
            steps.append(QuestionStep(study.asked_after("trial"), block, position))
        steps.append(QuestionStep(study.asked_after("condition"), block))
    steps.append(QuestionStep(study.asked_after("study")))
    return [step for step in steps if isinstance(step, TrialStep) or step.questions]
