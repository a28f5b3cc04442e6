"""The gate and the learner in traffic that is not highway-env's.

python experiments/unknown_traffic.py rear-ends RUN EVENTS.csv   always FASTER behind real leaders (QUADRIS)
python experiments/unknown_traffic.py sumo RUN                   reckless drivers among SUMO's
python experiments/unknown_traffic.py families RUN               the same among those of other_traffic.py
python experiments/unknown_traffic.py junctions RUN              linear traffic, and a noisy sensor
python experiments/unknown_traffic.py learn FOLDER               a default run in a subclass with its own drivers
python experiments/unknown_traffic.py real-rate FOLDER           what that run's real steps teach at other rates
"""

import csv
from pathlib import Path

import numpy as np
from cyclopts import App
from headline import FIRST_EPISODE
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.kinematics import Vehicle
from other_traffic import FAMILIES, HELD_OUT, family_simulator

import hitl
from hitl.agents.drivers import ConstantDriver, RandomDriver
from hitl.agents.learners.protocol import Schedule
from hitl.core.statistics import rate_interval
from hitl.envs import seeds
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.sensor import Noise
from hitl.gating.driving import UNGATED, Drive
from hitl.training.episodes import LearningEpisodes
from hitl.training.evaluation import measure
from hitl.training.learning_reward import learning_reward
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.fitting import score_fits

app = App(help=__doc__)
DRIVERS = {"always FASTER": lambda: ConstantDriver("FASTER"), "random": lambda: RandomDriver(0)}
UNOBSERVED = {"type": "AttributesObservation", "attributes": ["time"]}  # nothing here reads highway-env's own
HIGHWAY = Scenario("highway-fast-v0")


def speeds_from(lowest):
    return {"action": {"type": "DiscreteMetaAction", "target_speeds": list(range(lowest, 35, 5))}}


def show(name, crashes, episodes, speed, traffic, more=""):
    low, high = rate_interval(crashes, episodes)
    rate = f"{crashes}/{episodes:,} = {crashes / episodes:.1%} ({low:.1%} to {high:.1%})"
    print(f"| {name} | {rate} | {speed:.1f} | {traffic:.1f} | {more}", flush=True)


def show_measured(name, simulator, shield, driver, episodes):
    row = measure(simulator, shield, driver, episodes, FIRST_EPISODE, lambda _: None)
    more = f"completed {row['success_rate']:.0%}, overridden {row['override_rate']:.0%} |"
    show(name, row["crashes"], episodes, row["mean_speed"], row["traffic_speed"], more)


def show_guarded(name, envs, choose):
    """One episode of each guarded environment that `envs` yields."""
    crashes, speeds = [], []
    for seed, env in enumerate(envs, FIRST_EPISODE):
        env.reset(seed=seed)
        over, stock = False, env.unwrapped
        while not over:
            *_, ended, cut, info = env.step(choose())
            near = stock.road.close_vehicles_to(stock.vehicle, 200)
            speeds.append((stock.vehicle.speed, np.mean([car.speed for car in near]) if near else np.nan))
            over = ended or cut
        crashes.append(info["crashed"])
    show(name, sum(crashes), len(crashes), *np.nanmean(speeds, axis=0))


class RearEnd(HighwayEnvFast):
    """One lane. The leader holds its first speed for 12 s, and then does what a real one did."""

    def __init__(self, event):
        self._event = {name: float(event[name]) for name in ("v_c", "a_1", "a_2", "tau_s", "tau_1", "tau_2")}
        super().__init__({"lanes_count": 1, "duration": 21, "observation": UNOBSERVED, **speeds_from(0)})

    def _speed(self, time):
        last, late, early, _, late_seconds, early_seconds = self._event.values()
        before = 12 + late_seconds + early_seconds - time
        return max(
            last - late * np.clip(before, 0, late_seconds) - early * np.clip(before - late_seconds, 0, early_seconds), 0
        )

    def _create_vehicles(self):
        speed = self._speed(0)
        self.vehicle = self.action_type.vehicle_class(self.road, [100, 0], 0, speed)
        leader = Vehicle(self.road, [115 + 2 * speed, 0], 0, speed)
        leader.act = lambda: setattr(leader, "speed", self._speed(self.steps / self.config["simulation_frequency"]))
        self.road.vehicles = [self.vehicle, leader]


@app.command
def rear_ends(run: Path, events: Path):
    loaded = hitl.load(run)
    with events.open() as file:
        show_guarded("Real leaders", (loaded.guard(RearEnd(event)) for event in csv.DictReader(file)), lambda: 3)


@app.command
def sumo(run: Path, episodes: int = 200, lowest_speed: int = 20):
    from sumo_traffic import SumoDawdlers, SumoRoad

    generator = np.random.default_rng(0)
    for road in (SumoRoad, SumoDawdlers):
        env = hitl.load(run).guard(road({"observation": UNOBSERVED, **speeds_from(lowest_speed)}))
        for name, choose in {"always FASTER": lambda: 3, "random": lambda: generator.integers(5)}.items():
            show_guarded(f"{road.__name__}, {name}", [env] * episodes, choose)


@app.command
def families(run: Path, episodes: int = 500, only: tuple[str, ...] = tuple(FAMILIES)):
    for family in only:
        loaded = hitl.load(run, simulator=family_simulator(family))
        for name, driver in DRIVERS.items():
            title = f"{family}{' (held out)' if family in HELD_OUT else ''}, {name}"
            show_measured(title, loaded.simulator(min(episodes, 500)), loaded.shield("self"), driver(), episodes)


@app.command
def junctions(run: Path, episodes: int = 200):
    shield, linear = hitl.load(run).shield("self", familiar=False), "highway_env.vehicle.behavior.LinearVehicle"
    for road in ("roundabout-v1", "intersection-v2"):
        unlike = {
            "linear traffic": Scenario(road, {"other_vehicles_type": linear}),
            "noise": Scenario(road, noise=Noise(0.3, 0.01, 0.3)),
        }
        for name, scenario in unlike.items():
            show_measured(
                f"{road}, {name}", make_simulator(scenario, episodes), shield, ConstantDriver("FASTER"), episodes
            )


class HeadwayRule:
    """Stays in its lane. Slows under 1.5 s + 5 m + 1.5 s of the closing speed, and speeds up with a second more."""

    def act(self, scene):
        facts = observed_facts(scene, scene)
        spare = facts["gap_ahead"] - 5 - 1.5 * (facts["speed"] + np.maximum(facts["closing_speed"], 0))
        slower, faster, idle = (scene.road.actions.index(name) for name in ("SLOWER", "FASTER", "IDLE"))
        return np.select([spare < 0, spare > facts["speed"]], [slower, faster], idle)


@app.command
def learn(folder: Path, road: str = "Platoons", seed: int = 10, episodes: int = 1000):
    """It trains on stock highway-env, and is evaluated in the same family's batched simulator, which is quicker."""
    scenario = f"{Path(__file__).with_name('other_traffic.py')}:{road}"
    run = hitl.train(folder, config={"seed": seed, "scenario": {"name": scenario}}, until="explore")
    summary, simulator = run.advance("explore"), family_simulator(road.lower())(HIGHWAY, 500)
    print("Crashes:", {phase: summary[phase]["crashes"] for phase in ("demonstration", "exploration")})
    unseen = run.steps([run.folder.rounds()[-1].file("steps.parquet")])
    print(*score_fits([run.fitted_model(each.number) for each in run.folder.rounds()], unseen), sep="\n")
    for each in run.folder.rounds():
        agent = run.load_agent(each.file("agent.safetensors"))
        show_measured(f"Round {each.number}, gate off", simulator, UNGATED, agent, 3 * episodes)
    show_measured("Gate on", simulator, run.shield("self"), run.agent, episodes)
    show_measured("Headway rule", simulator, UNGATED, HeadwayRule(), episodes)


@app.command
def real_rate(folder: Path, road: str = "Platoons", steps: int = 21_504, episodes: int = 3000):
    """The last round of a run of `learn` again, with all of a run's real steps, at each learning rate."""
    run, family = hitl.load(folder, trust=True), family_simulator(road.lower())
    for rate in (None, 1e-5, 1e-4, 3e-4):
        agent = run.load_agent(run.folder.latest("practised.safetensors"))
        if rate:
            drive = Drive(family(HIGHWAY, 32), run.shield("self"), seeds.episodes(0, seeds.Purpose.EXPLORATION))
            agent.learn(LearningEpisodes(drive, agent, learning_reward(run)), Schedule(steps, (rate, rate), batch=256))
        show_measured(f"Rate {rate}, gate off", family(HIGHWAY, 500), UNGATED, agent, episodes)


if __name__ == "__main__":
    app()
