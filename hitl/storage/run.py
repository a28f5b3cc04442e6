"""What a run folder holds, ready to use."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from hitl.agents.drivers import SimulatedExpert
from hitl.annotation.flagging.samples import Samples
from hitl.annotation.labels.records import Task
from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import is_plugin, load_class
from hitl.envs import seeds
from hitl.envs.backends import make_simulator
from hitl.envs.columns import read_table, write_table
from hitl.envs.compiled.coverage import why_not_compiled, why_reward_not_compiled
from hitl.envs.compiled.simulator import make_task
from hitl.envs.compiled.tasks.task import CompiledTask
from hitl.envs.ego_response import try_out
from hitl.envs.highway.identity import same_traffic
from hitl.envs.scenario import Scenario
from hitl.envs.simulator import Simulator
from hitl.envs.steps import STEP, Steps, read_step_table
from hitl.gating.driving import Shield
from hitl.gating.gates import Gate, Intervention, JointExecution, Mode, Off, Oracle, SafeSelfExploration
from hitl.gating.shields import Shields
from hitl.storage.config import Config
from hitl.storage.folder import FORMAT, Folder, read_json, reading
from hitl.storage.format_1 import lacks_scenes, with_scenes
from hitl.storage.frame_index import FrameIndex
from hitl.storage.inventory import AGENT_FILES, CALIBRATION, GATE_FILES, WORLD_MODEL, Inventory
from hitl.storage.plugins import built, require_parts
from hitl.storage.ratings import Ratings
from hitl.storage.scenarios import make_scenario, recording_of, with_kept_tracks
from hitl.world_model.fitting import UPDATES, FittedModel, fit_world_model
from hitl.world_model.futures import WorldModel
from hitl.world_model.language.encoders import Encoder, SentenceEncoder
from hitl.world_model.language.rule_parser import read_again, read_rule
from hitl.world_model.language.rules import Rule
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.imagination import Imagination, Referee
from hitl.world_model.planning.lookahead import Lookahead
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.frames import Camera
from hitl.world_model.predictor.labelled import LabelledPredictor, unlabelled_predictor
from hitl.world_model.predictor.rated import RatingModel, fit_rated_clips
from hitl.world_model.risk import AnomalyPredictor, CollisionsOnly

if TYPE_CHECKING:
    from hitl.agents.agent import Agent


def code_named_by(config: Config) -> list[str]:
    """The settings that name code from outside this package and highway-env."""
    traffic = str(config.scenario.config.get("other_vehicles_type", "highway_env.vehicle."))
    named = [spec for spec in config.plugins.model_dump().values() if spec]
    if is_plugin(config.scenario.name):
        named.append(config.scenario.name)
    if not traffic.startswith("highway_env.vehicle."):
        named.append(traffic)
    return named


def models_named_by(config: Config) -> list[str]:
    """The pretrained models that are not our defaults. A model's own files can name code."""
    ours, named = ([each.labels.encoder, each.embeddings.image_encoder] for each in (Config(), config))
    return [name for name in named if name not in ours]


class StoredRun:
    """Methods read the folder afresh; attributes keep what they first read."""

    def __init__(self, folder: Folder, trust: bool, parts: dict[str, Any]) -> None:
        self.folder, self.path = folder, folder.path
        self.labels, self.ratings = folder.labels, Ratings(folder.path)
        self._rating_models: dict[str, RatingModel | None] = {"": None}  # by the ratings' digest
        self.inventory = Inventory(folder, bool(parts.get("predictor") or self.config.plugins.predictor))
        self._trust, self._given = trust, parts
        self._parts: dict[str, Any] = {}
        self.require_trust("run code", code_named_by(self.config))
        require_parts(parts)

    @classmethod
    def at(cls, path: Path | str, *, trust: bool = False, **parts: Any) -> Self:
        return cls(Folder(path), trust, parts)

    @property
    def config(self) -> Config:
        return self.folder.config

    def require_trust(self, doing: str, named: list[str]) -> None:
        if named and not self._trust:
            raise HitlError(
                f"{self.path} would {doing} named in its settings: {', '.join(named)}. "
                "If you trust that, add --trust (in Python, trust=True)."
            )

    def _model(self, name: str) -> str:
        """The name of a pretrained model, once it may be loaded."""
        if name in models_named_by(self.config):
            self.require_trust("load a model", [name])
        return name

    def calibration(self) -> dict[str, Any]:
        """That of the latest predictor. It is empty if there is none: an earlier predictor's is never used."""
        fitted = self.folder.latest("fit.json")
        return read_json(path) if fitted and (path := fitted.with_name(CALIBRATION)).exists() else {}

    @cached_property
    def agent(self) -> "Agent":
        """The latest agent."""
        self.inventory.require(*AGENT_FILES)
        path = self.folder.latest_agent()
        if path is None:
            raise HitlError(f"{self.path} has no agent yet. Train one with: hitl run {self.path}")
        return self.load_agent(path)

    def latest_agent(self) -> "Agent":
        """The agent as the folder has it now, or an untrained one."""
        self.inventory.require(*AGENT_FILES)
        return self.load_agent(self.folder.latest_agent())

    def load_agent(self, path: Path | None) -> "Agent":
        """The agent stored at `path`, or an untrained one."""
        from hitl.agents.agent import Agent

        settings = self.config.exploration
        agent = Agent(self.scenario.road, settings.algorithm, settings.width, self.config.seed)
        if path is None:
            return agent
        with reading(path):
            return agent.load(path)

    @cached_property
    def scenario(self) -> Scenario:
        return make_scenario(with_kept_tracks(self.config.scenario, self.path))

    def part(self, name: str) -> Any:
        """The researcher's own object for one of `Plugins`, or None. A simulator stays a class."""
        if name not in self._parts:
            own, spec = self._given.get(name), getattr(self.config.plugins, name)
            own = load_class(spec) if own is None and spec else own
            self._parts[name] = own if own is None or name == "simulator" else built(name, own)
        return self._parts[name]

    def simulator(self, count: int) -> Simulator:
        if own := self.part("simulator"):
            return built("simulator", own, self.scenario, count)
        return make_simulator(self.scenario, count, self.config.scenario.backend)

    def imagination(self, count: int) -> Simulator:
        """Episodes inside the world model, which start from the run's recorded scenes."""
        driven = self.driving()
        referee: CompiledTask | Referee
        if self.part("simulator") or why_reward_not_compiled(self.scenario):
            from hitl.world_model.learned.reward import LearnedReferee  # scikit-learn is slow to import

            referee = LearnedReferee(driven)
        else:
            referee = make_task(self.scenario)
        return Imagination(self.world_model(), referee, driven.scene[driven.decisions], count)

    @cached_property
    def encoder(self) -> Encoder:
        return self.part("encoder") or SentenceEncoder(self._model(self.config.labels.encoder))

    @cached_property
    def effort(self) -> Lookahead:
        settings = self.config.world_model
        return Lookahead(samples=settings.samples, horizon=settings.horizon, seed=self.config.seed)

    @cached_property
    def physics(self) -> PhysicsModel:
        """What simulated people plan with. They know highway-env's own drivers, and are cautious among others."""
        stock_drivers = not self.part("simulator") and why_not_compiled(self.scenario) is None
        return (
            PhysicsModel(self.effort, NO_MARGINS)
            if stock_drivers and not recording_of(self.scenario)
            else self._cautious
        )

    @cached_property
    def _cautious(self) -> PhysicsModel:
        """For the run's simulator, before any trust is earned. A plug-in's ego may be weaker than its road says."""
        response = (
            try_out(self.simulator(1), next(seeds.episodes(0, seeds.Purpose.CALIBRATION)))
            if self.part("simulator")
            else None
        )
        return PhysicsModel(self.effort, response=response)

    @property
    def _simulator_name(self) -> str | None:
        return getattr(self.part("simulator"), "__qualname__", None)

    def world_model(self, up_to: int | None = None) -> WorldModel:
        """The gate's model in the run's own traffic, now or in round `up_to`."""
        return self.part("world_model") or self.fitted_model(up_to).model

    def fitted_model(self, up_to: int | None = None) -> FittedModel:
        """Cautious until a round has fitted it, and in another simulator than that round had."""
        self.inventory.require(*GATE_FILES)
        if (path := self.folder.latest(WORLD_MODEL, up_to=up_to)) is not None:
            with reading(path):
                fitted = FittedModel.load(path, self.effort)
            if fitted.figures.get("simulator") == self._simulator_name:
                return fitted
        elif self.folder.latest("fit.json", up_to=up_to) is not None and "simulator" not in self._given:
            return self._fitted_in_memory
        return FittedModel(self._cautious)

    @cached_property
    def _fitted_in_memory(self) -> FittedModel:
        """Rounds of format 1 hold no such model."""
        return self.fit_world_model(self.config.seed)

    def fit_world_model(self, seed: int) -> FittedModel:
        settings = self.config.world_model
        updates = UPDATES if settings.updates is None else settings.updates
        fitted = fit_world_model(self.driving(), self.effort, settings.kind, updates, seed)
        return replace(fitted, figures=fitted.figures | {"simulator": self._simulator_name})

    def has_driven_in(self, where: Scenario) -> bool:
        """Whether the traffic and the sensor are those that the run's margins were earned with."""
        own = self.scenario
        alike = (where.driver, where.noise) == (own.driver, own.noise) and same_traffic(where.template, own.template)
        return alike and not self.part("simulator")

    def predictor(self) -> AnomalyPredictor:
        """The gate's predictor. Until one has been fitted, collisions and the rules in `labels.avoid` count."""
        if own := self.part("predictor"):
            return own
        self.inventory.require(*GATE_FILES)
        if (fit := self.folder.latest("fit.json")) and read_json(fit).get("own_predictor"):
            raise HitlError(
                f"{self.path} was trained with a predictor that was given in Python, and holds no copy of it. "
                "Give it again: hitl.load(RUN, predictor=...)"
            )
        if fitted := self.fitted_predictor():
            return replace(fitted, ratings=self.rating_model())
        ratings = self.rating_model()
        if labels := self.labels.labels():
            raise HitlError(
                f"{self.path} has {len(labels)} labels that its gate has not learned yet. "
                f"Fit the predictor with: hitl fit {self.path}"
            )
        if ratings or self.config.labels.avoid:
            return replace(unlabelled_predictor(self.avoided_rules()), ratings=ratings)
        return CollisionsOnly()

    def rating_model(self) -> RatingModel | None:
        """What the ratings of recorded clips teach, from the moment that they are imported."""
        digest = self.ratings.digest()
        if digest not in self._rating_models:
            recording, road, means = recording_of(self.scenario), self.scenario.road, self.ratings.means()
            self._rating_models[digest] = fit_rated_clips(recording, road, means) if recording else None
        return self._rating_models[digest]

    def fitted_predictor(self, up_to: int | None = None) -> LabelledPredictor | None:
        """What the run has learned from labels, now or in round `up_to`. Gates use `predictor`."""
        if (path := self.folder.latest("predictor.json", up_to=up_to)) is None:
            return None
        camera = None if self.config.embeddings.predictor == "text" else self.camera()
        with reading(path):
            return LabelledPredictor.load(path, camera)

    def avoided_rules(self) -> dict[str, Rule]:
        """Each keeps the reading that the run was fitted with, unless that was backwards."""
        fitted = self.fitted_predictor()
        known = fitted.avoided if fitted else {}
        return {
            words: read_again(words, known[words], self.encoder) if words in known else read_rule(words, self.encoder)
            for words in self.config.labels.avoid
        }

    def camera(self) -> Camera:
        """What embeds predicted frames, for the settings that ask for them."""
        from hitl.annotation.images.models.embedding import embed_frames

        return Camera(
            partial(embed_frames, model=self._model(self.config.embeddings.image_encoder)), self.world_model()
        )

    def oracle(self, budget: float = math.inf, familiar: bool = True) -> Oracle:
        model = self.physics if familiar else PhysicsModel(self.effort)
        return Oracle(self.part("oracle") or SimulatedExpert(model), budget)

    def shield(self, mode: Mode, oracle: Oracle | None = None, familiar: bool = True) -> Shield:
        """For the run's own traffic if `familiar`, and otherwise with cautious margins."""
        self.inventory.require(*GATE_FILES)
        model = self.world_model() if familiar else self.part("world_model") or PhysicsModel(self.effort)
        return Shield(model, self.predictor(), self._gate(mode, oracle or self.oracle(familiar=familiar)))

    def shields(self, mode: Mode) -> Shields:
        """For guarding an environment that someone else has made."""
        own = self.scenario
        comparable = own.driver is None and not self.part("simulator")
        earned, cautious = self.shield(mode), self.shield(mode, familiar=False)
        return Shields(earned, cautious, lambda env: comparable and same_traffic(env, own.template))

    def _gate(self, mode: Mode, oracle: Oracle) -> Gate:
        threshold = self.config.gate.threshold
        gates: dict[str, Callable[[], Gate]] = {
            "self": lambda: SafeSelfExploration(threshold),
            "intervention": lambda: Intervention(threshold, oracle, self._ask_above()),
            "joint": lambda: JointExecution(threshold, oracle),
            "off": Off,
        }
        if mode not in gates:
            raise unknown("gate mode", mode, gates)
        return (mode != "off" and self.part("gate")) or gates[mode]()

    def _ask_above(self) -> float | None:
        fitted = self.folder.latest("fit.json")
        if fitted and (path := fitted.with_name(CALIBRATION)) in self.inventory.lost(CALIBRATION):
            raise HitlError(
                f"{path} is missing, and without it the gate would ask for help too late. "
                f"Restore it from a copy, or calibrate again with: hitl calibrate {self.path}"
            )
        return self.calibration().get("ask_above")

    def steps(self, paths: Iterable[Path]) -> Steps | None:
        """The recorded driving in `paths`, joined, or None if there are none."""
        parts = []
        for path in paths:
            with reading(path):
                parts.append(Steps.load(path, self.scenario.road))
        return Steps.concatenate(parts) if parts else None

    def demonstrations(self) -> Steps | None:
        return self.steps(self.folder.demonstration_files())

    def step_table(self, paths: Iterable[Path]) -> np.ndarray:
        """The STEP records in `paths`, without their scenes."""
        parts = [np.zeros(0, STEP)]
        for path in paths:
            with reading(path):
                parts.append(read_step_table(path))
        return np.concatenate(parts, dtype=STEP)

    def seen_seeds(self) -> set[int]:
        """Imported demonstrations and guarded driving bring their own seeds, which evaluation must then leave out."""
        files = [file for file in self.folder.demonstration_files() if file.name.startswith("imported-")]
        files += self.folder.guarded_files() + self.folder.counted_files()
        return set(np.unique(self.step_table(files)["episode"]).tolist())

    def exploration(self) -> Steps | None:
        """Real driving: the agent's in finished rounds and in the cockpit, then other learners' behind the guard."""
        rounds = [finished.file("steps.parquet") for finished in self.folder.rounds()]
        return self.steps(rounds + self.folder.supervision_files() + self.folder.guarded_files())

    def driving(self) -> Steps:
        """The demonstrations and the exploration together."""
        recorded = [steps for steps in (self.demonstrations(), self.exploration()) if steps is not None]
        return Steps.concatenate(recorded) if recorded else Steps.empty(self.scenario.road)

    def samples(self, paths: Iterable[Path] | None = None) -> Samples | None:
        """Everything flagged so far, or what is in `paths`. Files of format 1 are completed in memory only."""
        paths = self.folder.sample_files() if paths is None else list(paths)
        upgraded, parts = self._upgraded_samples(paths), []
        for path in paths:
            with reading(path):
                stored = upgraded[path] if path in upgraded else read_table(path)
                parts.append(Samples.from_arrow(stored, self.scenario.road))
        return Samples.concatenate(parts) if parts else None

    def _upgraded_samples(self, paths: Iterable[Path]) -> dict[Path, pa.Table]:
        """Those of `paths` that are of format 1, as they would be written today."""
        old = {}
        for path in paths:
            with reading(path):
                if lacks_scenes(path):
                    old[path] = read_table(path)
        if not old:
            return {}
        driving = FrameIndex(self.steps(self.folder.driving_files()) or Steps.empty(self.scenario.road))
        return {path: with_scenes(stored, driving) for path, stored in old.items()}

    def upgrade(self) -> None:
        """Bring the folder to today's format. Call this before writing to it.

        Each file is replaced whole by one that holds all that it did, so the run opens at any moment of this.
        """
        if self.folder.manifest["format"] == FORMAT:
            return
        for path, stored in self._upgraded_samples(self.folder.sample_files()).items():
            write_table(path, stored)
        self.inventory.update()
        self.folder.mark_upgraded()

    def tasks(self) -> list[Task]:
        samples = self.samples()
        return [] if samples is None else list(samples.tasks())
