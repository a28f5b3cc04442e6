import io
from dataclasses import replace
from xml.etree import ElementTree

import gymnasium as gym
import highway_env  # noqa: F401
import imageio_ffmpeg
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageColor, ImageSequence

from hitl import HitlError
from hitl.envs.render import raster, shot
from hitl.envs.render.captions import box_width
from hitl.envs.render.clips import Clip, Marking
from hitl.envs.render.svg import svg


def recorded(scenario, actions):
    """A clip of stock highway-env, and the ego's true place at every simulation tick."""
    env = gym.make(scenario).unwrapped
    env.reset(seed=3)
    cars = [env.vehicle, *(car for car in env.road.vehicles if car is not env.vehicle)]
    ticks, advance = [env.vehicle.position.copy()], env.road.step
    env.road.step = lambda dt: (advance(dt), ticks.append(env.vehicle.position.copy()))
    poses = []
    for action in [*actions, None]:
        poses.append([[*car.position, car.heading, car.speed, car.LENGTH, car.WIDTH] for car in cars])
        if action is not None:
            env.step(action)
    markings = tuple(
        Marking(np.array([lane.position(s, side * 4 - 2) for s in np.linspace(0, lane.length, 20)]), kind == 1)
        for lane in env.road.network.lanes_list()
        for side, kind in enumerate(lane.line_types)
        if kind
    )
    return Clip(markings, np.array(poses), 1.0, "LANE_LEFT", 1, caption="A car is 20 m ahead."), np.array(ticks)


@pytest.fixture(scope="module")
def highway():
    return recorded("highway-fast-v0", [1, 0, 1, 1])[0]


def where(picture, colour):
    return np.argwhere((np.asarray(picture.convert("RGB")) == ImageColor.getrgb(colour)).all(axis=2))


@pytest.mark.parametrize("scenario", ["highway-fast-v0", "roundabout-v1"])
def test_motion_follows_the_simulator_and_the_camera_follows_the_ego(scenario):
    clip, ticks = recorded(scenario, [1, 0, 1, 1])
    between = shot.poses_at(clip, np.linspace(0, 4, len(ticks)))[:, 0, :2]
    assert np.linalg.norm(between - ticks, axis=1).max() < 1
    for picture in raster.frames(clip, fps=2):
        ego = where(picture, shot.EGO)
        assert len(ego) > 300
        assert 0.3 < np.median(ego[:, 1]) / picture.width < 0.7
        assert len(where(picture, shot.PAINT)) > 1000


def test_a_prediction_is_marked_from_the_judged_action_on(highway):
    clip = replace(highway, predicted=True)
    assert len(where(raster.frame(clip, 0.5), shot.PREDICTION)) == 0
    assert len(where(raster.frame(clip), shot.PREDICTION)) > 1000
    assert "PREDICTION" in svg(clip) and "PREDICTION" not in svg(highway)


@pytest.mark.parametrize("format", ["webp", "gif"])
def test_animations_play_in_real_time(highway, format):
    animation = Image.open(io.BytesIO(raster.encode(highway, format)))
    durations = [picture.convert("RGB").info["duration"] for picture in ImageSequence.Iterator(animation)]
    assert len(durations) == 61
    assert sum(durations[:-1]) == 4000


@pytest.mark.parametrize("format", ["mp4", "webm"])
def test_videos_play_clips_in_turn(highway, tmp_path, format):
    path = tmp_path / f"clip.{format}"
    raster.save([highway, replace(highway, caption="")], path, width=401, fps=10)
    count, seconds = imageio_ffmpeg.count_frames_and_secs(path)
    assert (count, seconds) == (92, pytest.approx(9.2, abs=0.2))


def test_an_unknown_format_is_named(highway, tmp_path):
    with pytest.raises(HitlError, match="avi"):
        raster.save(highway, tmp_path / "clip.avi")


def test_a_caption_stays_text(highway):
    caption = '<script>alert("x")</script> & \x00 more'
    root = ElementTree.fromstring(svg(replace(highway, caption=caption)))
    assert '<script>alert("x")</script> &' in "".join(root.itertext())


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 5), st.integers(0, 2**16))
def test_objects_may_come_and_go(count, seed):
    random = np.random.default_rng(seed)
    poses = random.uniform([-30, -30, -4, 0, 2, 2], [30, 30, 4, 30, 5, 2], (count, 4, 6))
    poses[:, 1:][random.random((count, 3)) < 0.4] = np.nan
    clip = Clip((), poses, 0.5)
    np.testing.assert_allclose(shot.poses_at(clip, 0.5 * np.arange(count)), poses)
    assert all(len(where(picture, shot.EGO)) for picture in raster.frames(clip, fps=4))
    assert "nan" not in svg(clip)


@pytest.mark.parametrize("words", ["<b>a deer</b> & \ufffe", "олень " * 150, "鹿" * 900, "two\nlines"])
def test_words_stay_text_and_inside_the_picture(highway, words):
    """Of a thing at the roadside, which is first far ahead and then passed."""
    deer = np.tile([highway.poses[-1, 0, 0] - 5, 25, 0, 0, 2, 2], (5, 1, 1))
    descriptions = np.full((5, 2), ["", words], object)
    poses = np.concatenate([highway.poses[:, :1], deer], axis=1)
    clip = replace(highway, poses=poses, descriptions=descriptions, conditions=(words,) * 5, intangible=(1,))
    assert "".join(ElementTree.fromstring(svg(clip)).itertext()).count(words[:3]) >= 3
    (caption,) = shot.shoot(clip, np.array([0.0, 4.0])).captions
    assert caption.words[0].endswith(" m →") and not caption.words[1].endswith("→")
    for x, text in zip(caption.x, caption.words, strict=True):
        assert box_width(text) / 2 < x < shot.WIDTH - box_width(text) / 2
    assert len(where(raster.frame(clip, 4), shot.INTANGIBLE)) > 50


def test_an_early_lead_up_plays_at_double_speed(highway):
    clip = replace(highway, judged_at=3, fast_for=2.0)
    assert len(list(raster.frames(clip, fps=2))) == 7
    assert 'dur="3.8s"' in svg(clip) and "double speed" in svg(clip)
