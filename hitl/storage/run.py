"""What a run folder holds, ready to use."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hitl.agents.drivers import SimulatedExpert
from hitl.agents.extra_features import Extras
from hitl.core.errors import HitlError, unknown
from hitl.envs.blind_spots.person import KnowingPerson
from hitl.envs.highway.identity import same_traffic
from hitl.gating.asking import Answered
from hitl.gating.driving import Shield
from hitl.gating.gates import Gate, Intervention, JointExecution, Mode, Off, Oracle, SafeSelfExploration
from hitl.gating.shields import Shields
from hitl.storage.config import ORACLE_BUDGET
from hitl.storage.folder import read_json, reading
from hitl.storage.inventory import AGENT_FILES, CALIBRATION, GATE_FILES
from hitl.storage.run_world_model import RunWorldModel
from hitl.storage.scenarios import has_blind_spots, recording_of
from hitl.world_model.defaults import DESCRIPTION_MODEL, TEXT_MODEL
from hitl.world_model.language.encoders import Encoder, SentenceEncoder
from hitl.world_model.language.rule_reader import read_again, read_rule
from hitl.world_model.language.rules import Rule
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.files import load_predictor
from hitl.world_model.predictor.frames import Camera
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.rated import RatingModel, fit_rated_clips
from hitl.world_model.predictor.reader import WordReader
from hitl.world_model.predictor.rulebook import Senses
from hitl.world_model.risk import AnomalyPredictor, CollisionsOnly

if TYPE_CHECKING:
    from hitl.agents.agent import Agent


@dataclass(frozen=True)
class _EncoderOnDemand:
    """A model named in the settings needs trust, but a gate that never reads a text does not."""

    run: "StoredRun"

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self.run.encoder.embed(texts)


class StoredRun(RunWorldModel):
    """Its agent, its predictor and its gate, on top of its world model and its records."""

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
        from hitl.agents.agent import Agent, saved_with

        road, settings = self.scenario.road, self.config.exploration
        make = partial(Agent, road, settings.algorithm, settings.width, self.config.seed)
        if path is None:
            first = self.first_driving()
            worded = first and (first.scene.objects["description"].any() or first.scene.ego["conditions"].any())
            return make(Extras(past=True, reader=self._reader() if worded else None))
        with reading(path):
            extras = saved_with(path).get("extras", "")
        agent = make(Extras.named(extras, self._reader))
        with reading(path):
            return agent.load(path)

    def _reader(self) -> WordReader:
        return WordReader((self.fitted_predictor() or LabelledPredictor(senses=self.senses)).book)

    @cached_property
    def encoder(self) -> Encoder:
        return self.part("encoder") or SentenceEncoder(self._model(self.config.labels.encoder))

    @cached_property
    def senses(self) -> Senses:
        """Telling a loose load from a safe one takes a larger model than explanations do. It loads only if needed."""
        if self.part("encoder"):
            return Senses(self.encoder, self.part("facts"))
        if self.config.labels.encoder != TEXT_MODEL:
            return Senses(_EncoderOnDemand(self), self.part("facts"))
        return Senses(self.encoder, self.part("facts"), SentenceEncoder(DESCRIPTION_MODEL))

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
            return LabelledPredictor(self.avoided_rules(), senses=self.senses, ratings=ratings)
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
            return replace(load_predictor(path, self.scenario.road, self.senses), camera=camera)

    def avoided_rules(self) -> dict[str, Rule]:
        """Each keeps the reading that the run was fitted with, unless that was backwards."""
        fitted = self.fitted_predictor() if self.config.labels.avoid else None
        known = fitted.avoided if fitted else {}
        period = self.scenario.road.period
        return {
            words: read_again(words, known[words], self.encoder)
            if words in known
            else read_rule(words, self.encoder, period)
            for words in self.config.labels.avoid
        }

    def camera(self) -> Camera:
        """What embeds predicted frames, for the settings that ask for them."""
        from hitl.annotation.images.models.embedding import embed_frames

        return Camera(
            partial(embed_frames, model=self._model(self.config.embeddings.image_encoder)), self.world_model()
        )

    def oracle(self, budget: float = math.inf, familiar: bool = True) -> Oracle:
        if familiar and has_blind_spots(self.scenario):
            return Oracle(self.part("oracle") or KnowingPerson(self.config.seed), budget)
        model = self.physics if familiar else PhysicsModel(self.effort)
        return Oracle(self.part("oracle") or SimulatedExpert(model), budget)

    def queries_left(self) -> float:
        """Of the oracle's budget, for the round in progress."""
        gate = self.config.gate
        if gate.oracle == "person":  # who answers in the cockpit only, and has no simulated stand-in
            return 0
        default = math.inf if gate.mode == "joint" else ORACLE_BUDGET
        asked = int(self.step_table(self.folder.explored_files())["asked"].sum())
        return max((default if gate.oracle_budget is None else gate.oracle_budget) - asked, 0)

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
            "intervention": lambda: Intervention(threshold, oracle, self._ask_above(), self._answered()),
            "joint": lambda: JointExecution(threshold, oracle),
            "off": Off,
        }
        if mode not in gates:
            raise unknown("gate mode", mode, gates)
        if mode != "off" and (own := self.part("gate")):
            return own
        return gates[mode]()

    def _answered(self) -> Answered:
        files = self.folder.explored_files() + self.folder.supervision_files()
        return Answered.within(self.steps(files) if self.step_table(files)["asked"].any() else None)

    def _ask_above(self) -> float | None:
        fitted = self.folder.latest("fit.json")
        if fitted and (path := fitted.with_name(CALIBRATION)) in self.inventory.lost(CALIBRATION):
            raise HitlError(
                f"{path} is missing, and without it the gate would ask for help too late. "
                f"Restore it from a copy, or calibrate again with: hitl calibrate {self.path}"
            )
        return self.calibration().get("ask_above")
