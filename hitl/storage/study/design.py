"""A study as a researcher describes it in TOML. See docs/studies.md."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import is_plugin
from hitl.envs.hazards.catalogue import checked_rates
from hitl.storage.config import MAX_SEED, AnyCase, Section, parse_as, read_toml
from hitl.storage.questionnaire import MAX_QUESTIONS, Name, Question
from hitl.storage.study.columns import COLUMNS

MAX_CONDITIONS, MAX_TRIALS, MAX_TEXT_QUESTIONS = 12, 100, 10
GATE = "gate"  # the policy that is the run's own intervention gate

Instructions = Annotated[str, Field(max_length=2000)]


def _hazards(given: Any) -> tuple[str, ...] | dict[str, float]:
    """Kinds, or rates by kind."""
    listed = [given] if isinstance(given, str) else given
    if isinstance(listed, list | tuple):
        return tuple(kind for kind, rate in checked_rates(dict.fromkeys(map(str, listed), 1)).items() if rate)
    return {kind: rate for kind, rate in checked_rates(given).items() if rate}


def _policy(name: str) -> str:
    return name if is_plugin(name) else re.sub(r"[ -]", "_", name.strip().lower())


class StudyCondition(Section):
    name: Name = Field(description="For the results. Participants never see it")
    mode: Annotated[Literal["intervention", "joint", "self", "off", "manual"], AnyCase] = Field(
        "intervention", description="How the gate acts; in `manual` the person drives alone"
    )
    policy: Annotated[str, AfterValidator(_policy)] = Field(
        GATE, description="What asks for a takeover: the gate, a takeover policy, or `file.py:Class`"
    )
    budget: float = Field(0.1, gt=0, le=0.5, description="Share of time that the policy is tuned to hand over")
    reasons: bool = Field(True, description="Whether risks, reasons and predicted paths are shown")
    instructions: Instructions = Field("", description="Shown with each of its trials")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.policy != GATE and self.mode != "intervention":
            raise HitlError(f"The condition {self.name} has a policy, and only mode = 'intervention' asks for help.")
        return self


class Trial(Section):
    name: Name | None = Field(None, description="For the results; by default its number")
    hazards: Annotated[tuple[str, ...] | dict[str, float], BeforeValidator(_hazards)] = Field(
        (), description="Kinds that fall due in it, or a table of onsets a minute"
    )
    seconds: float | None = Field(None, ge=1, le=300, description="Its length; by default the scenario's")
    seed: int | None = Field(None, ge=0, le=MAX_SEED, description="Of the traffic; by default one of its own")


class Practice(Trial):
    condition: Name | None = Field(None, description="By default the participant's first")


class Study(Section):
    name: str = Field(description="Of its folder in the run; by default the file's")
    instructions: Instructions = Field("", description="Shown throughout")
    order: Annotated[Literal["counterbalanced", "fixed"], AnyCase] = Field(
        "counterbalanced", description="Of the conditions"
    )
    shuffle_trials: bool = Field(False, description="Whether each block has the trials in an order of its own")
    speed: float = Field(1.0, ge=0.25, le=4, description="Simulated seconds in a real one")
    tuning_episodes: int = Field(200, ge=8, le=100_000, description="On which takeover policies are tuned")
    conditions: tuple[StudyCondition, ...] = ()
    practice: tuple[Practice, ...] = ()
    trials: tuple[Trial, ...] = ()
    questions: tuple[Question, ...] = ()

    @property
    def trial_names(self) -> list[str]:
        return [trial.name or str(number) for number, trial in enumerate(self.trials, 1)]

    def asked_after(self, part: str) -> tuple[Question, ...]:
        return tuple(question for question in self.questions if question.after == part)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not re.fullmatch(r"\w[\w .-]{0,59}", self.name):
            raise HitlError(f"A study's name is up to 60 letters, digits, spaces or . - _, not {self.name!r}.")
        _require_count("[[conditions]]", len(self.conditions), 1, MAX_CONDITIONS)
        _require_count("[[trials]]", len(self.trials), 1, MAX_TRIALS)
        _require_count("[[practice]] trials", len(self.practice), 0, MAX_TRIALS)
        _require_count("[[questions]]", len(self.questions), 0, MAX_QUESTIONS)
        _require_count("text questions", sum(each.kind == "text" for each in self.questions), 0, MAX_TEXT_QUESTIONS)
        conditions = [condition.name for condition in self.conditions]
        _require_distinct("conditions", conditions)
        _require_distinct("trials", self.trial_names)
        _require_distinct("columns of the table", [*COLUMNS, *(question.name for question in self.questions)])
        for trial in self.practice:
            if trial.condition not in (None, *conditions):
                raise unknown("condition", str(trial.condition), conditions)
        return self


def _require_count(what: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        raise HitlError(f"A study has from {least} to {most} {what}, and this one has {count}.")


def _require_distinct(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise HitlError(f"Two {what} would be called {name!r}. Give one another name.")


def read_study(path: Path) -> Study:
    name = re.sub(r"[^\w.-]+", "-", path.stem).strip(".-")[:60]
    return parse_as(Study, {"name": name} | read_toml(path))
