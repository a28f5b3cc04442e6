"""What follows a run, on each kind of road: the cockpit, the reports, export, import and takeovers."""

import csv
import json

import minari
import numpy as np
import pytest
from PIL import Image
from stable_baselines3 import PPO, SAC

import hitl
from hitl.cockpit.drawing import road_map
from hitl.cockpit.episode import Episode
from hitl.cockpit.messages import Mark
from hitl.cockpit.recordings import Recordings
from hitl.envs.steps import PERSON

SUBCLASS = """
from highway_env.envs.merge_env import MergeEnv

class Short(MergeEnv):
    def _is_truncated(self):
        return self.time >= 2
"""
ROADS = ["merge", "roundabout", "intersection", "two-way", "u-turn", "exit", "racetrack-v1", "mine.py:Short"]
CHEAP = {"racetrack-v1": {"duration": 3}, "exit": {"duration": 4}, "mine.py:Short": {"simulation_frequency": 3}}
MARKUP = '=HYPERLINK("x")<img src=x onerror=alert(1)>'


@pytest.fixture(scope="module", params=ROADS)
def run(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("road"), request.param
    (folder / "mine.py").write_text(SUBCLASS)
    config = {
        "scenario": {"name": f"{folder}/{name}" if ".py" in name else name, "config": CHEAP.get(name, {})},
        "demonstration": {"steps": 30},
        "labels": {"budget": 0},
        "world_model": {"updates": int(".py" in name)},
        "exploration": {"steps": 32, "environments": 2, "imagined_steps": 0, "rounds": 1, "width": 16},
        "evaluation": {"episodes": 1, "stock_episodes": 0},
    }
    if name == "racetrack-v1":
        config["exploration"]["algorithm"] = "sac"
    return hitl.train(folder / "run", config=config)


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_person_takes_over_and_their_words_stay_text(run, tmp_path):
    road, episode = run.scenario.road, Episode(run, "intervention", run.agent, 1)
    assert len(episode.outlook["risks"]) == len(episode.outlook["paths"]["own"]) == len(road.actions)
    episode.wheel.press(len(road.actions) - 1)
    episode.step()
    episode.save(1)
    json.dumps([episode.view(), drawn := road_map(run.scenario)], allow_nan=False)
    assert bool(drawn["goals"]) == road.has_goal and episode.steps.table["actor"][0] == PERSON
    recordings = Recordings(run)
    assert recordings.replay(episode.file, 0)[0]["executed"] == road.actions[-1]

    recordings.mark(Mark(type="mark", file=episode.file, row=0, explanation=MARKUP), "P01")
    hitl.export_run(run, out=tmp_path, only=["tables"])
    assert [row["explanation"] for row in rows_of(tmp_path / "tables/labels.csv")] == [f"'{MARKUP}"]


def test_the_export_plays_back(run, tmp_path):
    files = hitl.export_run(run, out=tmp_path, clips=1, clip_format="gif")
    assert Image.open(tmp_path / "clips/episode.gif").n_frames > 1
    episode = minari.MinariDataset(f"{files['minari'][0]}/data")[0]
    own = run.agent.predict(episode.observations, deterministic=True)[0]
    model = (SAC if run.agent.continuous else PPO).load(files["agent"][0])
    outputs = model.predict(episode.observations, deterministic=True)[0]
    if not run.agent.continuous:
        outputs = np.array([json.loads(row["action"]) for row in rows_of(tmp_path / "agent/actions.csv")])[outputs]
    np.testing.assert_allclose(outputs, own, atol=1e-6)
    if run.scenario.road.controls is not None:
        np.testing.assert_array_equal(episode.infos["proposed_action"][1:], episode.actions)
    assert episode.actions[0] in run.scenario.template.action_space
    imported = hitl.import_demonstrations(tmp_path / "new", files["minari"][0], trust=True)
    assert imported["steps"] == run.demonstrations().decisions.size and not imported["skipped"]


def test_takeovers_are_compared_in_the_roads_own_traffic(run, tmp_path):
    result = run.takeover(tmp_path, episodes=2, miss_rate=0.5, policies=[])
    assert {"crash_rate", "success_rate", "completion_time"} <= set(rows_of(tmp_path / "points.csv")[0])
    assert result["backend"] == ("stock" if "Short" in result["scenario"] else "compiled")
    assert "in its own traffic" in (tmp_path / "takeover.html").read_text(encoding="utf-8")
