"""A run's settings: their defaults and limits, presets, and reading them from TOML."""

import tomllib
from collections.abc import Mapping
from functools import reduce
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from hitl.agents.learners.catalogue import learner_name
from hitl.core.errors import HitlError, unknown
from hitl.world_model.defaults import COLLISION_SCORE, DEFAULT_THRESHOLD, IMAGE_MODEL, TEXT_MODEL

MAX_BYTES = 1_000_000  # of a settings file
MAX_SEED = 2**32 - 1
ORACLE_BUDGET = 2000

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_Texts = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


AnySection = TypeVar("AnySection", bound=Section)


class TrafficSettings(Section):
    """IDM constants of the other drivers. The world model is not told."""

    comfort_acceleration: float = Field(3.0, gt=0, description="m/s^2")
    comfort_braking: float = Field(5.0, gt=0, description="m/s^2")
    jam_distance: float = Field(10.0, ge=0, description="m, centre to centre")
    time_gap: float = Field(1.5, ge=0, description="s")
    change_gain: float = Field(0.2, description="m/s^2 that a lane change must gain")


class SensorNoise(Section):
    position: float = Field(0.0, ge=0, description="m")
    heading: float = Field(0.0, ge=0, description="rad")
    speed: float = Field(0.0, ge=0, description="m/s")


class ScenarioSettings(Section):
    name: str = Field("highway-fast-v0", description="A highway-env id, a named scenario, tracks, or `file.py:Class`")
    config: dict[str, Any] = Field({}, description="highway-env's own settings")
    backend: Annotated[Literal["compiled", "stock"], AnyCase] = Field("compiled", description="Which simulator")
    traffic: TrafficSettings | None = None
    noise: SensorNoise = SensorNoise()


class Demonstration(Section):
    steps: int = Field(
        3000, ge=0, le=1_000_000, description="Decisions by the simulated or recorded drivers; 0 for none"
    )
    lapse_rate: float = Field(0.02, ge=0, le=1, description="Its lapses of attention a second")


class Labels(Section):
    labeller: Annotated[Literal["simulated", "studio", "file"], AnyCase] = Field("simulated", description="Who labels")
    budget: int = Field(300, ge=0, le=20_000, description="Samples flagged in the whole run")
    later_share: float | None = Field(
        None, ge=0, lt=1, description="Share kept for later rounds: 0.6 for the simulated labeller, 0 for people"
    )
    simulated_rules: Annotated[Literal["near-misses", "traffic-code"], AnyCase] = Field(
        "near-misses", description="What the simulated labeller judges by"
    )
    noise: float = Field(0.02, ge=0, le=1, description="Share of the simulated labeller's answers that are wrong")
    explained_share: float = Field(1.0, ge=0, le=1, description="Of the simulated labeller's bad labels")
    categories: _Texts = Field((), description="Categories beside the four standard ones")
    avoid: _Texts = Field((), description="Rules given in words")
    encoder: str = Field(TEXT_MODEL, description="Text encoder: a name or a folder")


class Embeddings(Section):
    flagging: Annotated[Literal["text", "frames", "both"], AnyCase] = Field("text", description="What novelty is of")
    predictor: Annotated[Literal["text", "frames", "both"], AnyCase] = Field("text", description="What it reads")
    image_encoder: str = Field(IMAGE_MODEL, description="The open_clip model for frames: a name or a folder")


class WorldModelSettings(Section):
    kind: Annotated[Literal["auto", "physics", "learned"], AnyCase] = Field(
        "auto", description="`auto` adds the learned correction where the physics fails"
    )
    samples: int = Field(8, ge=1, le=256, description="Worlds sampled for each decision")
    horizon: float = Field(6.0, gt=0, le=30, description="Seconds of look-ahead")
    updates: int | None = Field(None, ge=0, description="Of the learned correction, each round: 1,000")


class GateSettings(Section):
    mode: Annotated[Literal["self", "intervention", "joint", "off"], AnyCase] = Field("self", description="How it acts")
    threshold: float = Field(
        DEFAULT_THRESHOLD, ge=0, le=COLLISION_SCORE, description="Risk from which an action is blocked"
    )
    oracle: Annotated[Literal["simulated", "person"], AnyCase] = Field("simulated", description="Who takes over")
    person_steps: int = Field(120, ge=1, le=100_000, description="Decisions that a person supervises in each round")
    oracle_budget: int | None = Field(None, ge=0, description="Queries: 2,000, or unlimited in joint mode")
    miss_rate: float = Field(0.1, gt=0, lt=1, description="Of unsafe episodes, that intervention may fail to ask in")
    calibration_episodes: int | None = Field(
        None, ge=0, le=1_000_000, description="Imagined, each round of intervention: up to 8,192; 0 for none"
    )

    @property
    def bad_from(self) -> float:
        """The risk from which learning takes an action to be bad. A threshold of 0 would call every action so."""
        return max(self.threshold, 0.1)


class Exploration(Section):
    algorithm: Annotated[str, AfterValidator(learner_name)] = Field("ppo", description="A learner, or `file.py:Class`")
    steps: int = Field(20_000, ge=1, le=10_000_000, description="Real decisions, rounded up to whole rollouts")
    imagined_steps: int = Field(5_400_000, ge=0, description="Decisions of practice inside the world model")
    rounds: int = Field(3, ge=1, le=500, description="Of flagging, fitting, practice and exploration")
    environments: int = Field(32, ge=1, le=4096, description="Real episodes side by side")
    width: int = Field(128, ge=8, le=4096, description="Of the agent's two hidden layers")


_Rate = Annotated[float, Field(gt=0, le=1)]


class Learning(Section):
    """Charges are in units of the difference between the demonstrator's worst and best step."""

    start_from: str | None = Field(None, min_length=1, description="Another run, or an SB3 file")
    cloning_updates: int | None = Field(None, ge=1, le=100_000, description="150, unless the learner has its own")
    cloning_rate: _Rate = Field(1e-3, description="Learning rate of cloning")
    practice_rates: tuple[_Rate, _Rate] | None = Field(None, description="At the start of practice and at its end")
    real_rate: _Rate | None = Field(None, description="In real episodes; the default depends on the learner")
    correction_rate: _Rate = Field(5e-5, description="Of imitating corrections and later demonstrations")
    crash_charge: float | None = Field(None, gt=0, description="25, or 100 where drivers brake unforeseen")
    objection_charge: float | None = Field(None, ge=0, description="For breaking a rule: from 1 or 2, rising to 24")
    override_charge: float = Field(1.0, ge=0, description="For a blocked proposal")
    cost_limit: float = Field(0.02, gt=0, description="Of ppo-lagrangian: on a decision's mean cost; a crash costs 10")


class Evaluation(Section):
    episodes: int = Field(200, ge=1, le=1_000_000, description="For each row of the run's own evaluation")
    stock_episodes: int = Field(8, ge=0, le=100_000, description="Played again on stock highway-env")


class PersonTime(Section):
    """What help takes of a person, beyond the length of each decision and clip."""

    answer: float = Field(3.0, ge=0, le=3600, description="Seconds to give a label, once its clip has played")
    explanation: float = Field(10.0, ge=0, le=3600, description="Seconds to write an explanation")


class Plugins(Section):
    """Parts of your own, each as `file.py:Class`."""

    simulator: str | None = None
    demonstrator: str | None = None
    oracle: str | None = None
    world_model: str | None = None
    predictor: str | None = None
    gate: str | None = None
    labeller: str | None = None
    encoder: str | None = None
    facts: str | None = None


class Config(Section):
    seed: int = Field(0, ge=0, le=MAX_SEED, description="Of everything random in the run")
    scenario: ScenarioSettings = ScenarioSettings()
    demonstration: Demonstration = Demonstration()
    labels: Labels = Labels()
    embeddings: Embeddings = Embeddings()
    world_model: WorldModelSettings = WorldModelSettings()
    gate: GateSettings = GateSettings()
    exploration: Exploration = Exploration()
    learning: Learning = Learning()
    evaluation: Evaluation = Evaluation()
    person_time: PersonTime = PersonTime()
    plugins: Plugins = Plugins()

    def settings(self) -> dict[str, Any]:
        """As nested tables that TOML and JSON can hold."""
        return self.model_dump(mode="json", exclude_none=True)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise HitlError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a settings file.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise HitlError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise HitlError(f"{path} is not valid TOML in UTF-8: {error}") from None


def given_tables(config: Path | str | Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Settings that were given as a TOML file, as its tables, or not at all."""
    return read_toml(Path(config)) if isinstance(config, Path | str) else config or {}


def built_in(table: str) -> dict[str, Any]:
    """The `presets` or the `scenarios` that come with the package."""
    return tomllib.loads((files("hitl.storage") / "presets.toml").read_text(encoding="utf-8"))[table]


def preset_settings(name: str) -> dict[str, Any]:
    presets = built_in("presets")
    if name not in presets:
        raise unknown("preset", name, presets)
    return presets[name]


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables laid over one another, the last on top. None sets nothing."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                result[key] = merged(result[key] if isinstance(result.get(key), dict) else {}, value)
            elif value is not None:
                result[key] = value
    return result


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one table with dotted names."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """One table with dotted names as nested tables."""
    return merged(*(reduce(lambda inner, key: {key: inner}, name.split(".")[::-1], flat[name]) for name in flat))


def parse(settings: Mapping[str, Any]) -> Config:
    """Check settings. The error names the first that is wrong."""
    return parse_as(Config, settings)


def parse_as(kind: type[AnySection], settings: Mapping[str, Any]) -> AnySection:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        problem = error.errors()[0]
        name = ".".join(map(str, problem["loc"]))
        if problem["type"] == "missing":
            raise HitlError(f"The setting {name} is missing.") from None
        if problem["type"] != "extra_forbidden":
            complaint = "Input should be a [table] of settings" if problem["type"] == "model_type" else problem["msg"]
            raise HitlError(f"The setting {name} cannot be {problem['input']!r}. {complaint}.") from None
        known = described(kind)
        elsewhere = [other for other in known if other.endswith(f".{problem['loc'][-1]}")]
        if elsewhere:
            raise HitlError(f"Unknown setting '{name}'. Did you mean {' or '.join(elsewhere)}?") from None
        advice = f"{unknown('setting', name, [*known, *kind.model_fields])}"
        if kind is Config:
            advice += " highway-env's own settings go under [scenario.config]."
        raise HitlError(advice) from None


def described(section: type[BaseModel] = Config, prefix: str = "") -> dict[str, Any]:
    """The pydantic field of every setting, by dotted name."""
    fields: dict[str, Any] = {}
    for name, field in section.model_fields.items():
        kinds = (field.annotation, *getattr(field.annotation, "__args__", ()))
        inner = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section)), None)
        fields |= described(inner, f"{prefix}{name}.") if inner else {prefix + name: field}
    return fields
