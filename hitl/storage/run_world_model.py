"""A run's world model: cautious, or fitted to its driving and trusted only in the same traffic."""

from dataclasses import replace
from functools import cached_property

from hitl.envs import seeds
from hitl.envs.compiled.coverage import why_not_compiled, why_reward_not_compiled
from hitl.envs.compiled.simulator import make_task
from hitl.envs.compiled.tasks.task import CompiledTask
from hitl.envs.ego_response import try_out
from hitl.envs.highway.identity import same_traffic
from hitl.envs.scenario import Scenario
from hitl.envs.simulator import Simulator
from hitl.storage.folder import reading
from hitl.storage.inventory import GATE_FILES, WORLD_MODEL
from hitl.storage.run_records import RunRecords
from hitl.storage.scenarios import recording_of
from hitl.world_model.fitting import UPDATES, FittedModel, fit_world_model
from hitl.world_model.futures import WorldModel
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.imagination import Heeded, Imagination, Referee
from hitl.world_model.planning.lookahead import Lookahead
from hitl.world_model.planning.model import PhysicsModel


class RunWorldModel(RunRecords):
    def imagination(self, count: int, heeded: Heeded = None) -> Simulator:
        """Episodes inside the world model, which start from the run's recorded scenes."""
        driven = self.driving()
        referee: CompiledTask | Referee
        if self.part("simulator") or why_reward_not_compiled(self.scenario):
            from hitl.world_model.learned.reward import LearnedReferee  # scikit-learn is slow to import

            referee = LearnedReferee(driven)
        else:
            referee = make_task(self.scenario)
        return Imagination(self.world_model(), referee, driven.scene[driven.decisions], count, heeded)

    @cached_property
    def effort(self) -> Lookahead:
        settings = self.config.world_model
        return Lookahead(samples=settings.samples, horizon=settings.horizon, seed=self.config.seed)

    @cached_property
    def physics(self) -> PhysicsModel:
        """What simulated people plan with. They know highway-env's own drivers, and are cautious among others."""
        stock_drivers = not self.part("simulator") and why_not_compiled(self.scenario) is None
        if stock_drivers and not recording_of(self.scenario):
            return PhysicsModel(self.effort, NO_MARGINS)
        return self._cautious

    @cached_property
    def _cautious(self) -> PhysicsModel:
        """For the run's simulator, before any trust is earned. A plug-in's ego may be weaker than its road says."""
        if not self.part("simulator"):
            return PhysicsModel(self.effort)
        seed = next(seeds.episodes(0, seeds.Purpose.CALIBRATION))
        return PhysicsModel(self.effort, response=try_out(self.simulator(1), seed))

    @property
    def _simulator_name(self) -> str | None:
        return getattr(self.part("simulator"), "__qualname__", None)

    def world_model(self, up_to: int | None = None) -> WorldModel:
        """The gate's model in the run's own traffic, now or in round `up_to`."""
        return self.part("world_model") or self.fitted_model(up_to).model

    def fitted_model(self, up_to: int | None = None) -> FittedModel:
        """Cautious until a round has fitted it, and in another simulator than that round had."""
        self.inventory.require(*GATE_FILES)
        # A fit that was stopped before its fit.json must begin again from the model that it began with.
        fit = self.folder.latest("fit.json", up_to=up_to)
        if fit is not None and (path := self.folder.latest(WORLD_MODEL, up_to=int(fit.parent.name))) is not None:
            with reading(path):
                fitted = FittedModel.load(path, self.effort)
            if fitted.figures.get("simulator") == self._simulator_name:
                return fitted
        elif fit is not None and "simulator" not in self._given:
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
