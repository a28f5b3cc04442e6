"""The settings of a takeover comparison, as they are written in TOML."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hitl.envs.hazards.catalogue import DEFAULT_MIX, checked_rates
from hitl.storage.config import MAX_SEED, Section

MAX_EPISODES = 100_000


class PersonSettings(Section):
    reaction: str = Field("alert", description="instant, alert, distracted, warned, unwarned, measured, or a file")
    error_rate: float = Field(0.005, ge=0, le=1, description="Share of decisions that are a random action")
    no_answer_rate: float = Field(0.05, ge=0, le=1, description="Share of requests that are never answered")


class HandBack(Section):
    least_drive: float = Field(2.0, ge=0, le=600, description="Seconds that a person drives at least")
    calm: float = Field(1.0, ge=0, le=600, description="Seconds for which the signal must stay under its lower level")
    margin: float = Field(1.5, ge=1, le=100, description="How many times as often the lower level is exceeded")
    patience: float = Field(5.0, ge=0, le=600, description="Seconds before an unanswered request may lapse")


class TakeoverSettings(Section):
    seed: int = Field(0, ge=0, le=MAX_SEED, description="Of the episodes and the simulated person")
    episodes: int = Field(1000, ge=1, le=MAX_EPISODES, description="For each point")
    tuning_episodes: int | None = Field(None, ge=8, le=MAX_EPISODES, description="A fifth as many, unless given")
    budget: float = Field(0.1, gt=0, le=0.5, description="Share of time that a person may drive")
    miss_rate: float = Field(0.05, gt=0, lt=1, description="That the calibrated threshold guarantees")
    policies: tuple[str, ...] | None = Field(None, description="Built-in policies to compare; by default all")
    rules: tuple[str, ...] = Field((), max_length=20, description="Rules of your own, each as `file.py:Class`")
    hazards: Annotated[dict[str, float], BeforeValidator(checked_rates)] = Field(
        dict(DEFAULT_MIX), description="Onsets a minute, by kind"
    )
    person: PersonSettings = PersonSettings()
    hand_back: HandBack = HandBack()

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)
