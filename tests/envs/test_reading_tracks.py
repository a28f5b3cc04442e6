"""Tracks of every format come out in metres on a straight road, or are refused with their cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from hitl.core.errors import HitlError
from hitl.envs.recorded.reading import read_tracks

TIME = np.arange(0, 10.01, 0.1)


def car(name, x=50.0, y=0.0, speed=20.0, **more):
    columns = {"time": TIME, "id": name, "x": x + speed * TIME, "y": y, "length": 5.0, "width": 2.0}
    return pd.DataFrame(columns | more)


def pair():
    return pd.concat([car("a"), car("b", 80, 4.0, 25)], ignore_index=True)


def read(tmp_path, table, name="tracks.csv", **options):
    table.to_csv(tmp_path / name, index=False, **options)
    return read_tracks(tmp_path / name)


def poses(recording, name):
    (track,) = recording.tracks[recording.ids == name]
    return recording.poses[track["first"] : track["first"] + track["end"] - track["start"] + 1]


def assert_is_pair(recording, names=("a", "b"), lane_width=4.0):
    assert recording.lanes == 2 and recording.lane_width == pytest.approx(lane_width, abs=0.01)
    first, second = (poses(recording, name) for name in names)
    assert len(first) == 51
    np.testing.assert_allclose(second["x"] - first["x"], 30 + 5 * TIME[::2], atol=0.05)
    np.testing.assert_allclose(first["speed"], 20, atol=0.05)
    np.testing.assert_allclose([first["y"], second["y"] - lane_width], 0, atol=0.05)
    np.testing.assert_allclose(recording.tracks["length"], 5, atol=0.01)


@pytest.mark.parametrize(
    ("name", "options"),
    [("t.csv", {}), ("t.csv.gz", {}), ("t.csv", {"sep": ";", "decimal": ","}), ("t.tsv", {"sep": "\t"})],
)
def test_a_plain_table_in_any_order(tmp_path, name, options):
    table = pd.concat([pair(), pair().head(7)]).sample(frac=1, random_state=0).rename(columns={"x": "X (m)"})
    recording = read(tmp_path, table.assign(time=table["time"] + 1.7e9), name, **options)
    assert_is_pair(recording)
    assert recording.clips.tolist() == ["t"] and recording.seconds(0, 5) == 1.7e9 + 1


@pytest.mark.parametrize("layout", ["bare", "spaced", "header"])
def test_ngsim_is_in_feet_and_gives_the_front_bumper(tmp_path, layout):
    table, foot = pair(), 0.3048
    names = "Vehicle_ID Frame_ID Total_Frames Global_Time Local_X Local_Y Global_X Global_Y v_length v_Width v_Class"
    ngsim = pd.DataFrame(0, table.index, [*names.split(), "v_Vel", "v_Acc", "Lane_ID", "P", "F", "SH", "TH"])
    ngsim = ngsim.assign(
        Vehicle_ID=1 + (table["id"] == "b"), Global_Time=1113433136600 + (1000 * table["time"]).round()
    )
    ngsim = ngsim.assign(Local_X=6 + 3 * table["y"], Local_Y=(table["x"] + 2.5) / foot, Lane_ID=1 + table["y"] // 4)
    ngsim = ngsim.assign(v_length=5 / foot, v_Width=2 / foot, v_Class=2)
    path = tmp_path / "i80.txt"
    text = ngsim.to_csv(index=False, header=layout == "header")
    path.write_text("  " + text.replace(",", "   ") if layout == "spaced" else text)
    recording = read_tracks(path)
    assert_is_pair(recording, ("1", "2"), 12 * foot)
    assert poses(recording, "1")["x"][0] == pytest.approx(50, abs=0.01) and set(recording.descriptions) == {"car"}


def commonroad(radius):
    """The pair on two lanes that bend left."""

    def point(along, right):
        angle = 0.7 + along / radius
        return f"<point><x>{(radius + right) * np.cos(angle)}</x><y>{(radius + right) * np.sin(angle)}</y></point>"

    def bound(side, start, right):
        return f"<{side}Bound>{''.join(point(along, right) for along in range(start, start + 201, 5))}</{side}Bound>"

    def state(tag, row):
        place = f"<position>{point(row.x, row.y)}</position>"
        return f"<{tag}>{place}<time><exact>{round(row.time * 10)}</exact></time></{tag}>"

    parts = []
    for lane in (0, 1):
        for half, onward in enumerate((f'<successor ref="{lane}1"/>', "")):
            bounds = bound("left", 200 * half, 4 * lane - 2) + bound("right", 200 * half, 4 * lane + 2)
            parts.append(f'<lanelet id="{lane}{half}">{bounds}{onward}</lanelet>')
    for name, rows in pair().groupby("id"):
        first, *later = rows.itertuples()
        shape = "<type>car</type><shape><rectangle><length>5</length><width>2</width></rectangle></shape>"
        states = f"{state('initialState', first)}<trajectory>{''.join(state('state', r) for r in later)}</trajectory>"
        parts.append(f'<dynamicObstacle id="{name}">{shape}{states}</dynamicObstacle>')
    return f'<commonRoad timeStepSize="0.1">{"".join(parts)}</commonRoad>'


def test_commonroad_is_straightened_and_a_folder_has_a_clip_for_each_file(tmp_path):
    (tmp_path / "one.xml").write_text(commonroad(20_000))
    assert_is_pair(read_tracks(tmp_path / "one.xml"))
    (tmp_path / "two.xml.gz").write_bytes(gzip.compress(commonroad(400).encode()))
    both = read_tracks(tmp_path)
    assert both.clips.tolist() == ["one", "two"] and both.lanes == 2
    assert np.abs(both.poses["heading"]).max() < 0.01 and np.abs((both.poses["y"] + 2) % 4 - 2).max() < 0.1
    (tmp_path / "loop.xml").write_text(commonroad(70))
    with pytest.raises(HitlError, match=r"loop\.xml cannot be straightened"):
        read_tracks(tmp_path)


def test_noise_glitches_and_short_gaps_are_smoothed_over_and_long_gaps_are_not(tmp_path):
    table, random = pair(), np.random.default_rng(0)
    table[["x", "y"]] += random.normal(0, 0.2, (len(table), 2))
    table.loc[20, "x"] += 40
    table.loc[30, "y"] = np.nan
    recording = read(tmp_path, table.drop([*range(50, 60), *range(130, 170)]))
    assert sorted(recording.ids) == ["a", "b", "b"]
    own = poses(recording, "a")
    assert np.abs(own["x"] - 50 - 20 * TIME[::2]).max() < 0.4 and np.abs(own["speed"] - 20).mean() < 0.25


def test_the_other_carriageway_is_turned_round(tmp_path):
    oncoming = [car("c", 400, -6.0, -20), car("d", 370, -10.0, -25)]
    recording = read(tmp_path, pd.concat([pair(), *oncoming]))
    assert_is_pair(recording)
    assert_is_pair(recording, ("c", "d"))
    assert len(set(recording.tracks["clip"])) == 2 and not recording.tracks["wrong_way"].any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(**{name: t[name] * 3.28 for name in ("x", "y", "length", "width")}), "feet"),
        (lambda t: t.assign(x=t["x"] * 3.28), "`x` in feet"),
        (lambda t: t.rename(columns={"x": "x (ft)"}), "gives x in ft"),
        (lambda t: t.assign(time=t["time"] * 1000), "milliseconds"),
        (lambda t: t.assign(y=t["y"] + t["x"] / 2), "does not run along x"),
        (lambda t: t.assign(y=t["y"] - 8), "leftmost lane"),
        (lambda t: pd.concat([t, car("twin", 51)]), "overlap .* a and twin"),
        (lambda t: t.assign(id="a"), "in two places"),
        (lambda t: t.drop(columns="width"), "no column named 'width'"),
        (lambda t: t.assign(length=np.where(t["id"] == "a", np.nan, 5)), "vehicle a .* length nan"),
        (lambda t: t.assign(x=t["x"].astype(object).mask(t.index == 5, "far")), "row 7: 'far'"),
        (lambda t: t.assign(ego=0), "marks no vehicle"),
        (lambda t: t.head(0), "no row"),
    ],
)
def test_what_cannot_be_driven_in_is_refused_with_its_cause(tmp_path, change, cause):
    with pytest.raises(HitlError, match=cause):
        read(tmp_path, change(pair()))


def test_a_kept_copy_is_the_same_recording_and_damage_is_named(tmp_path):
    recording, path = read(tmp_path, pair()), tmp_path / "kept.npz"
    recording.save(path)
    assert_is_pair(read_tracks(path))
    assert read_tracks(path).digest == recording.digest
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(HitlError, match="damaged"):
        read_tracks(path)
