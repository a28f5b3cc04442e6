"""`hitl score`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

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
