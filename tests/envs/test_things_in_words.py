"""Descriptions, conditions and things that are not solid, from an environment to a scene."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Landmark, Obstacle

import hitl
from hitl.agents.observation import observe
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.coverage import why_not_compiled
from hitl.envs.compiled.dynamics import with_compiled_dynamics
from hitl.envs.highway.simulator import StockReader
from hitl.envs.scenario import Scenario
from hitl.envs.sensor import Noise
from hitl.envs.words import text_of
from hitl.takeover.rules.route_positions import places_along
from hitl.world_model.futures import every_action
from hitl.world_model.in_the_way import in_the_way
from hitl.world_model.predictor.exposure import exposure

FEW, IDLE = {"vehicles_count": 6}, np.ones(1, int)


def words(scene):
    seen = scene.objects[0][scene.visible[0]]
    things = {(text_of(thing["description"]), bool(thing["intangible"])) for thing in seen if thing["description"]}
    return text_of(scene.ego["conditions"][0]), things


def place(env, kind, ahead, aside=0.0, description="a puddle", solid=False):
    car = env.vehicle
    thing = kind(env.road, car.position + ahead * car.direction + [0, aside])
    thing.solid, thing.description = solid, description
    (env.road.vehicles if kind is Vehicle else env.road.objects).append(thing)


@pytest.mark.parametrize("name", ["highway-fast-v0", "intersection-v2"])
def test_what_is_not_solid_changes_no_risk_and_no_observation(name):
    scenario, model = Scenario(name), hitl.PhysicsModel()
    env = scenario.make_stock()
    env.reset(seed=1)
    stock, (plain, marked) = env.unwrapped, (StockReader(scenario.road, Noise(), 0) for _ in range(2))
    for _ in range(4):
        without, vehicles, objects = plain.read(stock), [*stock.road.vehicles], [*stock.road.objects]
        for kind, ahead in ((Landmark, 1), (Obstacle, 12), (Vehicle, -8), *((Landmark, 14 + k) for k in range(45))):
            place(stock, kind, ahead)
        scene = marked.read(stock)
        stock.road.vehicles, stock.road.objects = vehicles, objects
        assert words(scene)[1] == {("a puddle", True)}
        ours, theirs = (model.predict(each, every_action(each)) for each in (scene, without))
        assert ours.collision.tolist() == theirs.collision.tolist()
        assert ours.facts.tolist() == theirs.facts.tolist()
        assert in_the_way(ours, 0, 1) == in_the_way(theirs, 0, 1)
        assert np.array_equal(observe(scene), observe(without))
        assert np.array_equal(exposure(scene), exposure(without))
        assert np.isfinite(places_along(scene, scene.ego["lane"])["aside"]).sum() == without.ego["objects"][0]
        env.step(1)


class Foggy(HighwayEnvFast):
    conditions = "thick fog"


class Wildlife(HighwayEnvFast):
    def _create_vehicles(self):
        super()._create_vehicles()
        self.road.vehicles[1].description = "a lorry"
        place(self, Landmark, 40, description="a puddle")
        place(self, Landmark, 45, 13, description="a deer")


class Later(HighwayEnvFast):
    def _reward(self, action):
        if self.time == 2:
            self.conditions = "snow"
            place(self, Obstacle, 60, description="steam")
        return super()._reward(action)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Foggy, ("thick fog", set())),
        (Wildlife, ("", {("a lorry", False), ("a puddle", True), ("a deer", True)})),
        (Later, ("snow", {("steam", True)})),
    ],
)
def test_a_subclass_keeps_its_words_on_the_compiled_back_end(kind, expected):
    gym.register(f"words/{kind.__name__}-v0", entry_point=kind)
    simulator = make_simulator(Scenario(f"words/{kind.__name__}-v0", FEW), 1)
    simulator.reset({0: 0})
    for _ in range(3):
        simulator.step(IDLE)
    assert words(simulator.scene) == expected


def test_landmarks_move_in_the_kernel_as_on_stock():
    gym.register("words/Landmarks-v0", entry_point=Wildlife)
    scenario = Scenario("words/Landmarks-v0", FEW)
    assert why_not_compiled(scenario) is None
    played = []
    for make in (scenario.make_stock, partial(with_compiled_dynamics, scenario)):
        env = make()
        seen = [env.reset(seed=2)[0], *(env.step(1)[0] for _ in range(3))]
        played.append(np.array(seen))
        assert [thing.hit for thing in env.unwrapped.road.objects] == [True, False]
    assert played[0] == pytest.approx(played[1], abs=1e-5)


def test_conditions_set_on_a_compiled_batch_last_through_resets():
    envs = hitl.make_vec("highway-fast-v0", 2, FEW | {"duration": 1})
    envs.reset(seed=0)
    sensor = envs.sensor()
    envs.set_attr("conditions", ["ice", ""])
    for _ in range(3):
        assert [text_of(code) for code in sensor.scene.ego["conditions"]] == ["ice", ""]
        envs.step(np.ones(2, int))


@pytest.mark.parametrize("backend", ["compiled", "stock"])
def test_recorded_descriptions_reach_the_scene(backend, tmp_path):
    rows = [
        f"{time},{name},{start + 20 * time},{y},5,2,{name},{int(name == 'a car')}"
        for time in np.arange(0, 20, 0.5)
        for name, start, y in (("a car", 0, 0), ("грузовик", 30, 4))
    ]
    (path := tmp_path / "tracks.csv").write_text("\n".join(["time,id,x,y,length,width,description,ego", *rows]))
    simulator = make_simulator(Scenario("hitl/recorded-v0", {"tracks": str(path)}), 1, backend)
    simulator.reset({0: 0})
    simulator.step(IDLE)
    assert words(simulator.scene) == ("", {("грузовик", False)})
