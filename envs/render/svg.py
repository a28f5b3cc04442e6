"""A clip as an animated SVG: a few kilobytes of markup with no script, which any web page can hold inline."""

import re
from collections.abc import Callable
from html import escape

import numpy as np

from hitl.envs.render import shot as look
from hitl.envs.render.captions import BOX, SIZE, Caption, box_width
from hitl.envs.render.clips import Clip
from hitl.envs.render.shot import BANNER, WIDTH, Shot

_KEYS_A_SECOND = 5  # the browser fills in the frames between these


def svg(clip: Clip) -> str:
    """An `<svg>` element that loops the clip. It is also a whole .svg file."""
    step = clip.period / max(round(clip.period * _KEYS_A_SECOND), 1)
    played = step * np.arange(round((look.playing_time(clip, look.duration(clip)) + look.HOLD) / step) + 2)
    shot = look.shoot(clip, look.time_shown(clip, played))
    loop = f'dur="{played[-1]:g}s" repeatCount="indefinite"'
    # Coordinates count from where the camera starts, which keeps them short however far the car has driven.
    zero = shot.origins[0]
    vehicles = "".join(_vehicle(shot, column, zero, loop) for column in np.argsort(shot.intangible, stable=True)[::-1])
    leaders, captions = ("".join(draw(shot, each, loop) for each in shot.captions) for draw in (_leader, _caption))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {shot.height}" role="img" '
        f'aria-label="Driving clip" font-family="sans-serif" style="display:block;width:100%;'
        f'max-width:{52 * WIDTH // shot.height}vh">'  # at most half the window's height, to leave room for a form
        f'<rect width="{WIDTH}" height="{shot.height}" fill="{look.ROAD}"/><g transform="scale({look.SCALE:.4f})"><g>'
        f"{_move('translate', zero - shot.origins, loop)}{_markings(shot, zero)}"
        f"<g>{_hollow_when_predicted(shot, loop)}{vehicles}</g></g></g>{leaders}{captions}{_panels(shot, loop)}</svg>"
    )


def _markings(shot: Shot, zero: np.ndarray) -> str:
    paths = ["", ""]
    for marking in shot.markings:
        paths[bool(marking.striped)] += "M" + _numbers(marking.points - zero, " ")
    return (
        f'<g fill="none" stroke="{look.PAINT}" stroke-width=".22"><path d="{paths[0]}"/>'
        f'<path d="{paths[1]}" stroke-dasharray="{look.DASH:g} {look.DASH_PERIOD - look.DASH:g}"/></g>'
    )


def _vehicle(shot: Shot, column: int, zero: np.ndarray, loop: str) -> str:
    poses = shot.poses[:, column]
    seen = np.isfinite(poses[:, 0])
    known = np.flatnonzero(seen)
    poses = poses[known[np.minimum(np.searchsorted(known, np.arange(len(seen))), len(known) - 1)]]
    length, width = poses[0, 4:6]
    colour = look.TRAFFIC if column else look.EGO
    body = (
        f'<rect x="{0.15 - length / 2:.2f}" y="{0.15 - width / 2:.2f}" width="{max(length - 0.3, 0.1):.2f}" '
        f'height="{max(width - 0.3, 0.1):.2f}" rx=".4"/>'
        f'<path d="M{length / 6:.2f} {-0.3 * width:.2f}v{0.6 * width:.2f}" stroke="{look.PANEL}" stroke-width=".55"/>'
    )
    if shot.intangible[column]:
        colour, body = look.INTANGIBLE, f'<path d="M{_numbers(np.multiply(look.DIAMOND, (length, width)), " ")}z"/>'
    # An object shows only between two moments at which its place is known.
    showing = ["1" if now else "0" for now in seen & np.append(seen[1:], seen[-1])]
    turning = np.degrees(np.unwrap(poses[:, 2:3], axis=0) if np.ptp(poses[:, 2]) > 3 else poses[:, 2:3])
    return (
        f'<g fill="{colour}" stroke="{colour}" stroke-width=".3">{_move("translate", poses[:, :2] - zero, loop)}'
        + (_move("rotate", turning, f'additive="sum" {loop}') if turning.any() else "")
        + ("" if seen.all() else _switch("opacity", showing, shot.times, shot, loop))
        + body
        + ("" if column else f'<circle r="{0.8 * length:.2f}" fill="none"/>')
        + "</g>"
    )


def _leader(shot: Shot, caption: Caption, loop: str) -> str:
    """The line from a caption to its thing."""
    ends = {"x1": caption.x, "x2": caption.target[:, 0], "y2": BANNER + caption.target[:, 1]}
    return (
        f'<line y1="{shot.caption_y(caption):g}" stroke="{look.TEXT}" stroke-opacity=".7">'
        + "".join(_slide(name, values, loop) for name, values in ends.items())
        + _switch("opacity", ["1" if words else "0" for words in caption.words], shot.times, shot, loop)
        + "</line>"
    )


def _caption(shot: Shot, caption: Caption, loop: str) -> str:
    def box(words: str) -> str:
        width = round(box_width(words))
        panel = f'<rect x="{-width / 2:g}" y="{-BOX / 2:g}" width="{width}" height="{BOX}" fill="{look.PANEL}"/>'
        return panel + _text(words, 0, 4, SIZE)

    places = np.column_stack([caption.x, np.full(len(caption.x), shot.caption_y(caption))])
    boxes = _in_turn(caption.words, box, shot, loop)
    return f'<g fill="{look.TEXT}" text-anchor="middle">{_move("translate", places, loop)}{boxes}</g>'


def _in_turn(texts: list[str], draw: Callable[[str], str], shot: Shot, loop: str) -> str:
    """Show each moment's text. A viewer that does not animate shows the last."""
    return "".join(
        f'<g opacity="{int(text == texts[-1])}">'
        f"{_switch('opacity', [str(int(now == text)) for now in texts], shot.times, shot, loop)}{draw(text)}</g>"
        for text in dict.fromkeys(texts)
        if text
    )


def _hollow_when_predicted(shot: Shot, loop: str) -> str:
    return _at_the_action("fill-opacity", "1", ".15", shot, loop) if shot.clip.predicted else ""


def _panels(shot: Shot, loop: str) -> str:
    seconds = look.duration(shot.clip) or 1
    progress = _slide("width", WIDTH * np.minimum(shot.times / seconds, 1), loop)
    tick = f'<path d="M{WIDTH * shot.judged_time / seconds:.0f} {BANNER - 5}v9" stroke="{look.EGO}" stroke-width="3"/>'
    border = f'<rect width="{WIDTH}" height="{shot.height}" fill="none" stroke="{look.PREDICTION}" stroke-width="6"/>'
    caption = "".join(
        _text(line, 10, shot.road_bottom + 19 + number * look.CAPTION_LINE, 14)
        for number, line in enumerate(shot.caption)
    )
    lowest = shot.road_bottom + 19 + len(shot.caption) * look.CAPTION_LINE
    conditions = _in_turn(shot.conditions, lambda line: _text(line, 10, lowest, 14), shot, loop)
    headlines = [shot.headline(time + 1e-6) for time in shot.times]
    return (
        f'<path d="M0 0h{WIDTH}v{BANNER}H0zM0 {shot.road_bottom}h{WIDTH}V{shot.height}H0z" fill="{look.PANEL}"/>'
        f'<rect y="{BANNER - 2}" height="2" fill="{look.PAINT}">'
        f"{progress}</rect>{tick if shot.clip.action else ''}"
        f'<g fill="{look.TEXT}">{caption}{conditions}{_speeds(shot, loop)}'
        f"{_in_turn(headlines, lambda line: _text(line, 10, 23, 17), shot, loop)}"
        f"<g>{_at_the_action('opacity', '0', '1', shot, loop)}"
        f"{border if shot.clip.predicted else ''}</g></g>"
    )


def _speeds(shot: Shot, loop: str) -> str:
    """The ego's speed: a column of readings that steps past a window one line high."""
    speeds, rows = np.unique(np.abs(shot.poses[:, 0, 3]).round(), return_inverse=True)
    readings = "".join(_text(f"{speed:.0f} m/s", 0, 23 + 30 * row, 15) for row, speed in enumerate(speeds))
    offsets = np.stack([0 * rows, -30 * rows], axis=1)
    stepping = _move("translate", offsets, f'calcMode="discrete" keyTimes="{_fractions(shot.times, shot)}" {loop}')
    return (
        f'<g text-anchor="end">{_text("Ego (ringed):", WIDTH - 74, 23, 15)}</g>'
        f'<svg x="{WIDTH - 68}" width="68" height="30"><g>{stepping}{readings}</g></svg>'
    )


def _text(words: str, x: int, y: int, size: int) -> str:
    printable = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", words)  # XML has no spelling for control characters
    return f'<text x="{x}" y="{y}" font-size="{size}">{escape(printable)}</text>'


def _move(kind: str, values: np.ndarray, timing: str) -> str:
    return f'<animateTransform attributeName="transform" type="{kind}" values="{_numbers(values, ";")}" {timing}/>'


def _slide(attribute: str, values: np.ndarray, loop: str) -> str:
    return f'<animate attributeName="{attribute}" values="{_numbers(values[:, None], ";")}" {loop}/>'


def _at_the_action(attribute: str, before: str, after: str, shot: Shot, loop: str) -> str:
    return _switch(attribute, [before, after], np.array([0, shot.judged_time]), shot, loop)


def _switch(attribute: str, values: list[str], times: np.ndarray, shot: Shot, loop: str) -> str:
    changes = [at for at, value in enumerate(values) if not at or value != values[at - 1]]
    return (
        f'<animate attributeName="{attribute}" values="{";".join(values[at] for at in changes)}" '
        f'keyTimes="{_fractions(times[changes], shot)}" calcMode="discrete" {loop}/>'
    )


def _fractions(times: np.ndarray, shot: Shot) -> str:
    shares = look.playing_time(shot.clip, times) / look.playing_time(shot.clip, shot.times[-1])
    return ";".join(f"{share:.3g}" for share in np.minimum(shares, 1).tolist())


def _numbers(rows: np.ndarray, separator: str) -> str:
    pattern = separator.join([" ".join(["%g"] * rows.shape[1])] * len(rows))
    return pattern % tuple(rows.round(2).ravel().tolist())
