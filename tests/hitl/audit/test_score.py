"""`hitl score`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import hitl

TIME = np.arange(0, 6.01, 0.2)


def following(clip, gap, closing):
    """An ego at 25 m/s that closes on a car, and ends `gap` metres behind it."""
    ego = pd.DataFrame({"clip": clip, "time": TIME, "id": "me", "x": 25 * TIME, "ego": 1})
    ahead = ego.assign(id="ahead", x=25 * TIME + 5 + gap + closing * (6 - TIME), ego=0)
    return pd.concat([ego, ahead]).assign(y=0.0, length=5.0, width=2.0)


def test_clips_are_ranked_and_their_names_stay_text_on_the_page(own_run, cli, tmp_path):
    clips = [following("calm", 120, 0), following("<b>near miss</b>", 2, 8), following("closing", 70, 2)]
    pd.concat(clips).to_csv(tmp_path / "clips.csv.gz", index=False)
    done = cli("score", own_run, tmp_path / "clips.csv.gz", "--json")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    worst, middle, best = result["clips"]
    assert [each["clip"] for each in result["clips"]] == ["<b>near miss</b>", "closing", "calm"]
    assert worst["risk"] > middle["risk"] > best["risk"] and result["margins"] == "cautious"
    assert (worst["ego"], worst["decisions"], best["blocked"]) == ("me", 6, 0) and worst["blocked"] >= 3
    page = Path(result["page"]).read_text()
    assert "&lt;b&gt;near miss" in page and "<b>near" not in page and "<svg" in page and "collision" in page


def test_a_car_above_highway_envs_top_speed_is_not_expected_to_slow_down(own_run, tmp_path):
    ego = pd.DataFrame({"time": TIME, "id": "me", "x": 100 + 35 * TIME, "y": np.interp(TIME, [2, 3], [4, 0]), "ego": 1})
    racer = ego.assign(id="racer", x=20 + 56 * TIME, y=0.0, ego=0)[TIME < 2.5]
    pd.concat([ego, racer]).assign(length=5.0, width=2.0).to_csv(tmp_path / "autobahn.csv", index=False)
    result = hitl.load(own_run).score(tmp_path / "autobahn.csv")
    assert (result["blocked"], result["clips"][0]["time"]) == (1, 2.0)
    assert result["forecast"][0]["error"] < 1
