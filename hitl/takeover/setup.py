"""What every policy in a takeover comparison is given alike."""

from dataclasses import dataclass, replace

from hitl.agents.drivers import Policy, SimulatedExpert
from hitl.agents.speed_range import BelowTrainedSpeeds
from hitl.envs.compiled.coverage import why_not_batched
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.gating.driving import Shield
from hitl.gating.gates import Assessment
from hitl.storage.run import StoredRun
from hitl.takeover.person import CarefulDriver, SimulatedPerson
from hitl.takeover.reaction_times import reaction_times
from hitl.takeover.rules.moment import Moment
from hitl.takeover.scenario import shortened, stages_hazards, with_hazards
from hitl.takeover.settings import TakeoverSettings
from hitl.takeover.simulation.compiled import CompiledSnapshot
from hitl.takeover.simulation.plugin import PluginSnapshot, Replayer
from hitl.takeover.simulation.snapshot import Snapshot
from hitl.takeover.simulation.stock import StockSnapshot
from hitl.world_model.physics.margins import CAUTIOUS, NO_MARGINS

PERSON_SAMPLES = 4  # worlds that the simulated person imagines


@dataclass(frozen=True)
class Setup:
    scenario: Scenario
    agent: Policy
    shield: Shield  # the run's own, as it drives with no person
    person: SimulatedPerson
    gate_is_plugin: bool = False  # then it also drives while a request is open
    replayer: Replayer | None = None  # of a `simulator` plug-in

    def assess(self, scene: Scene) -> Assessment:
        return Assessment(scene, self.shield.model, self.shield.predictor)

    def moment(self, scene: Scene) -> Moment:
        return Moment(self.assess(scene), self.agent.act(scene))

    def start(self, seeds: list[int]) -> Snapshot:
        if self.replayer is not None:
            return PluginSnapshot.start(self.replayer, self.scenario, seeds)
        return (StockSnapshot if why_not_batched(self.scenario) else CompiledSnapshot).start(self.scenario, seeds)


def make_setup(run: StoredRun, settings: TakeoverSettings) -> Setup:
    times, scenario = reaction_times(settings.person.reaction, run.path), shortened(run.scenario)
    driver: Policy = SimulatedExpert(run.physics)  # it knows each road's task
    agent: Policy = run.agent
    if stages_hazards(run):
        scenario = with_hazards(run.scenario, settings.hazards)
        # The run's margins were earned without hazards, where a slow car can be trusted to make way.
        margins = NO_MARGINS._replace(strangeness=CAUTIOUS.strangeness)
        effort = replace(run.effort, samples=PERSON_SAMPLES)
        driver = CarefulDriver(replace(run.physics, effort=effort, margins=margins))
        agent = BelowTrainedSpeeds(run.agent, run.scenario.road)
    habits = settings.person
    person = SimulatedPerson(run.part("oracle") or driver, times, habits.error_rate, habits.no_answer_rate)
    replayer = Replayer(run.simulator) if run.part("simulator") else None
    return Setup(
        scenario,
        agent,
        run.shield("self", familiar=not stages_hazards(run)),
        person,
        run.part("gate") is not None,
        replayer,
    )
