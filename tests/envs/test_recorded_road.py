"""Driving among recorded traffic, and the recorded drivers' own decisions."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import hitl
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.recorded.decisions import sample_drives, steps_of, whole_tracks
from hitl.envs.recorded.episodes import starts_of
from hitl.envs.recorded.recording import RATE
from hitl.envs.seeds import EVALUATION_SEEDS
from hitl.envs.simulator import WAIT
from hitl.storage.config import ScenarioSettings
from hitl.storage.scenarios import make_scenario


@pytest.fixture(scope="module")
def scenario(motorway, tmp_path_factory):
    path = tmp_path_factory.mktemp("tracks") / "motorway.csv"
    motorway().to_csv(path, index=False)
    return make_scenario(ScenarioSettings(name=str(path)))


def test_the_road_is_the_recordings(scenario):
    assert scenario.road.lanes["y"].tolist() == [0, 3.75, 7.5]
    assert scenario.road.target_speeds.tolist() == [0, 5, 10, 15, 20, 25, 30, 35]


def test_lanes_of_any_width_are_one_straight_road(motorway, tmp_path):
    table = motorway(10)
    table.assign(y=table["y"] * 2, lane_width=3.7).to_csv(tmp_path / "wide.csv", index=False)
    assert make_scenario(ScenarioSettings(name=str(tmp_path / "wide.csv"))).road.rules["parallel"].all()


def test_both_back_ends_play_the_same_episodes(scenario):
    seeds = dict(enumerate([0, 1, 2, EVALUATION_SEEDS + 3, EVALUATION_SEEDS + 4, EVALUATION_SEEDS + 5]))
    ours, stock = (make_simulator(scenario, len(seeds), backend) for backend in ("compiled", "stock"))
    assert isinstance(ours, CompiledSimulator)
    ours.reset(seeds)
    stock.reset(seeds)
    random, running, played = np.random.default_rng(0), np.ones(len(seeds), bool), 0
    while running.any():
        actions = np.where(running, random.choice(5, len(seeds), p=[0.1, 0.5, 0.1, 0.1, 0.2]), WAIT)
        got, expected = ours.step(actions), stock.step(actions)
        assert (got.ended == expected.ended)[running].all()
        running &= ~got.ended
        np.testing.assert_allclose(got.reward[running], expected.reward[running], atol=1e-6)
        for name in ("x", "y", "speed", "length"):
            np.testing.assert_allclose(ours.scene.objects[name][running], stock.scene.objects[name][running], atol=1e-3)
        played += running.sum()
    assert played > 60


def test_gymnasium_and_make_vec_agree_from_one_episode_to_the_next(scenario):
    tracks = scenario.config["tracks"]
    env, batch = gym.make("hitl/recorded-v0", tracks=tracks), hitl.make_vec("hitl/recorded-v0", 1, {"tracks": tracks})
    starts = [env.reset(seed=seed)[0] for seed in (7, None)]
    np.testing.assert_allclose(starts, [batch.reset(seed=seed)[0][0] for seed in (7, None)], atol=1e-5)
    assert not np.allclose(*starts)


def test_others_keep_to_their_tracks_until_the_ego_is_in_their_way(scenario):
    simulator, recording = make_simulator(scenario, 50), scenario.template.recording
    simulator.reset({row: EVALUATION_SEEDS + row for row in range(50)})
    frames = starts_of(recording, "by_seed")[0]["frame"][simulator.state.cars["id"][:, 0]]
    for _ in range(10):
        outcome = simulator.step(np.full(50, scenario.road.actions.index("SLOWER")))
    assert not outcome.crashed.any()
    scene = simulator.scene
    rows, seen = np.nonzero(scene.visible)[0], scene.objects[scene.visible]
    late = recording.at(seen["id"], frames[rows] + 10 * RATE)["x"] - seen["x"]
    beside = np.abs(seen["y"] - scene.ego["y"][rows]) > 3
    assert np.median(np.abs(late[beside])) < 1e-3
    queueing = ~beside & (seen["x"] < scene.ego["x"][rows]) & (seen["x"] > scene.ego["x"][rows] - 40)
    assert queueing.sum() > 20 and (late[queueing] > 5).all()


def test_training_never_sees_the_time_that_evaluation_has(scenario):
    recording, road = scenario.template.recording, scenario.road
    starts, held_out = starts_of(recording, "by_seed")
    first_unseen = starts["frame"][:held_out].min()
    drives = sample_drives(recording, road, "training", 30, 10**6, 0)
    assert (drives.frames + drives.decisions * RATE).max() < first_unseen
    simulator = make_simulator(scenario, 200)
    simulator.reset({row: row + EVALUATION_SEEDS * (row >= 100) for row in range(200)})
    begun, running = starts["frame"][simulator.state.cars["id"][:, 0]], np.ones(200, bool)
    while running.any():
        running &= ~simulator.step(np.where(running, road.actions.index("SLOWER"), WAIT)).ended
    assert begun[:100].min() >= first_unseen > (begun + simulator.scene.ego["time"] * RATE)[100:].max()


def test_a_drivers_decision_is_the_meta_action_nearest_to_what_they_did(tmp_path):
    time = np.arange(0, 12.01, 0.1)
    speed = np.interp(time, [2, 3, 9, 10], [20, 16, 16, 19])
    y = np.interp(time, [4.5, 8.5], [4, 0])
    table = pd.DataFrame({"time": time, "id": 1, "x": np.cumsum(speed) / 10, "y": y, "length": 5, "width": 2})
    table.to_csv(tmp_path / "one.csv", index=False)
    scenario = make_scenario(ScenarioSettings(name=str(tmp_path / "one.csv")))
    recording, road = scenario.template.recording, scenario.road

    def moves(**options):
        steps = steps_of(recording, road, whole_tracks(recording, road, np.array([0])), **options)
        names = [road.actions[action] for action in steps.table["executed"][steps.decisions]]
        return {second: name for second, name in enumerate(names) if name != "IDLE"}

    assert moves() == {2: "SLOWER", 6: "LANE_LEFT", 9: "FASTER"}
    assert moves(to_imitate=True) == {2: "SLOWER", 4: "LANE_LEFT", 9: "FASTER"}
