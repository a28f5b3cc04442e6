"""A run on recorded traffic: its demonstrations, its own copy of the tracks, and learning from ratings."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import hitl
from hitl.cockpit.episode import Episode
from hitl.envs.steps import RECORDED
from hitl.storage.ratings import ratings_table
from hitl.world_model.physics.margins import CAUTIOUS

SMALL = {
    "demonstration": {"steps": 300},
    "labels": {"budget": 10},
    "world_model": {"updates": 100},
    "exploration": {"steps": 64, "environments": 4, "rounds": 1, "imagined_steps": 1, "width": 16},
    "evaluation": {"episodes": 3, "stock_episodes": 1},
}


@pytest.fixture(scope="module")
def moved(motorway, tmp_path_factory):
    """Finished, then moved away from tracks that are gone."""
    folder = tmp_path_factory.mktemp("recorded")
    motorway().to_csv(folder / "motorway.csv", index=False)
    hitl.train(folder / "run", config=SMALL | {"scenario": {"name": str(folder / "motorway.csv")}})
    (folder / "motorway.csv").rename(folder / "renamed.csv")
    return hitl.load((folder / "run").rename(folder / "moved"))


def test_the_recorded_drivers_demonstrate_and_are_not_taken_for_the_egos_controller(moved):
    shown = moved.demonstrations()
    assert len(shown.decisions) == 300 and (shown.table["actor"][shown.decisions] == RECORDED).all()
    assert moved.world_model().response is None and moved.physics.margins == CAUTIOUS
    assert "real drivers" in (moved.path / "report.html").read_text()


def test_trust_goes_with_the_traffic_and_not_with_its_file(moved, motorway, tmp_path):
    motorway(40).to_csv(tmp_path / "other.csv", index=False)
    same, other = (str(path) for path in (moved.path.with_name("renamed.csv"), tmp_path / "other.csv"))
    assert moved.evaluate(episodes=3, scenario=same) == moved.evaluate(episodes=3) | {"scenario": same}
    assert moved.evaluate(episodes=3, scenario=other)["margins"] == "cautious"
    at_three = moved.score(other, tmp_path / "page.html")["forecast"][2]
    assert at_three["radius"] == moved.forecast_radii()[3.0] and 0.8 < at_three["coverage"] < 0.97
    assert at_three["error"] < at_three["constant_velocity"]


def test_a_lost_copy_of_the_tracks_is_named(moved, tmp_path):
    copy = shutil.copytree(moved.path, tmp_path / "copy")
    (copy / "tracks.npz").unlink()
    with pytest.raises(hitl.HitlError, match=r"tracks\.npz is missing"):
        hitl.load(copy).evaluate(episodes=1)


def test_the_cockpit_and_takeovers_work_there(moved, tmp_path):
    run = hitl.load(shutil.copytree(moved.path, tmp_path / "copy"))
    episode = Episode(run, "intervention", run.agent, 1)
    episode.step()
    episode.save(1.0)
    (file,) = run.folder.supervision_files()
    assert run.steps([file]).scene.ego["time"].tolist() == [0, 1]
    assert run.takeover(tmp_path / "takeover", episodes=4)["scenario"].endswith("motorway.csv")


def clips(path, gaps):
    """In each, a car follows another at a steady gap. People mind only that gap."""
    time, parts = np.arange(0, 8.01, 0.2), []
    for number, gap in enumerate(gaps):
        ego = pd.DataFrame({"clip": f"{number:03}", "time": time, "id": 0, "x": (18 + number % 3) * time, "ego": 1})
        parts += [ego, ego.assign(id=1, x=ego["x"] + 5 + gap, ego=0)]
    pd.concat(parts).assign(y=0, length=5, width=2).to_csv(path, index=False)
    return path


@pytest.fixture
def rated(tmp_path):
    gaps = np.linspace(40, 160, 20)
    config = SMALL | {"scenario": {"name": str(clips(tmp_path / "clips.csv", gaps))}}
    pd.DataFrame({"Clip": range(20), "Rating": 200 / gaps}).to_csv(tmp_path / "ratings.csv", index=False)
    return hitl.train(tmp_path / "run", config=config, until="demonstrate")


def test_ratings_rank_unseen_clips_move_the_gate_and_are_put_in_words(rated, cli, tmp_path):
    gaps = np.array([90, 41, 150, 60, 120, 75])
    unseen = clips(tmp_path / "unseen.csv", gaps)
    assert rated.score(unseen)["blocked"] == 0
    done = cli("label", "import", rated.path, tmp_path / "ratings.csv", "--json")
    assert done.returncode == 0, done.stderr
    assert "riskier the more a" in json.loads(done.stdout)["ratings"]["findings"][0]
    entries = sorted(rated.score(unseen)["clips"], key=lambda entry: entry["clip"])
    assert spearmanr([entry["risk"] for entry in entries], -gaps)[0] == pytest.approx(1)
    assert [entry["blocked"] for entry in entries] == [0, 8, 0, 0, 0, 0]
    assert "People would rate this" in (rated.path / "scores" / "unseen.html").read_text()


def test_ratings_are_corrected_or_averaged_and_none_is_lost(rated, tmp_path):
    def add(name, text, **options):
        (tmp_path / name).write_text(f"clip,rating\n{text}")
        rated.ratings.add(ratings_table(tmp_path / name), ["001", "002"], **options)
        return rated.ratings.means()

    assert add("ann.csv", "1,2\n2,4\n2,5") == {"001": 2, "002": 4.5}
    assert add("ann.csv", "1,3") == {"001": 3, "002": 4.5}
    assert add("bo.csv", "001,5") == {"001": 4, "002": 4.5}
    with pytest.raises(hitl.HitlError, match=r"row 3: .* no clip '9'"):
        add("bo.csv", "1,1\n9,1")
    assert add("bo.csv", "2,1", replace=True) == {"002": 1} and rated.rating_model() is None
    max((rated.path / "ratings").iterdir()).unlink()
    assert rated.ratings.means() == {"001": 4, "002": 4.5}
