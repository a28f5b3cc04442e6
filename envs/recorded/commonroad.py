"""CommonRoad XML (2018b and 2020a): its lanelets give the line along which the road is straightened."""

import gzip
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hitl.core.errors import HitlError

MAX_BYTES = 256 * 2**20
SMOOTHING = 61  # m over which the map's kinks are evened out
TIGHTEST_BEND = 100.0  # m of radius
PARALLEL = 1.5  # m by which a lane's offset from the line may vary


class _Line(NamedTuple):
    """A point every metre along the road."""

    points: np.ndarray  # (n, 2)
    directions: np.ndarray  # (n, 2)

    def coordinates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Along the line, and to its right. Past its ends it goes straight on."""
        nearest = KDTree(self.points).query(points)[1]
        (dx, dy), (cos, sin) = (points - self.points[nearest]).T, self.directions[nearest].T
        return nearest + dx * cos + dy * sin, dx * sin - dy * cos


def read_sightings(path: Path) -> pd.DataFrame:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise HitlError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB for a CommonRoad file.")
    root = fromstring(text)
    lanelets = {lanelet.get("id", ""): lanelet for lanelet in root.findall("lanelet")}
    if root.tag != "commonRoad" or not lanelets:
        raise HitlError(f"{path} is not a CommonRoad scenario with lanelets.")
    if root.find("intersection") is not None:
        raise HitlError(f"{path} has an intersection, so its road cannot be straightened. Use motorway scenarios.")
    line = _line_along(path, _longest_way(lanelets))
    leftmost, lane_width = _lanes(line, list(lanelets.values()))
    table = _obstacles(path, root)
    table["x"], across = line.coordinates(table[["x", "y"]].to_numpy())
    return table.assign(y=across - leftmost, lane_width=lane_width)


def _points(element: Element, path: str) -> np.ndarray:
    return np.array([[_number(point, "x"), _number(point, "y")] for point in element.findall(path)]).reshape(-1, 2)


def _number(element: Element, path: str) -> float:
    text = element.findtext(path)
    if text is None:
        raise ValueError(f"a {element.tag} has no {path}")
    return float(text)


def _bounds(lanelet: Element) -> tuple[np.ndarray, np.ndarray]:
    return _points(lanelet, "leftBound/point"), _points(lanelet, "rightBound/point")


def _stations(points: np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1))]


def _longest_way(lanelets: dict[str, Element]) -> np.ndarray:
    """The centre line of the run of lanelets that gets furthest. At a fork it goes the straighter way."""
    centres = {name: np.mean(_bounds(lanelet), axis=0) for name, lanelet in lanelets.items()}
    ahead = {name: (centre[-1] - centre[0]) / _stations(centre)[-1] for name, centre in centres.items()}
    successors = {
        name: [each.get("ref", "") for each in lanelet.findall("successor")] for name, lanelet in lanelets.items()
    }
    ways = []
    for name in sorted(lanelets.keys() - {after for names in successors.values() for after in names} or lanelets):
        way = [name]
        while choices := [after for after in successors[way[-1]] if after in lanelets and after not in way]:
            way.append(choices[np.argmax([ahead[after] @ ahead[way[-1]] for after in choices])])
        ways.append(np.concatenate([centres[each] for each in way]))
    # Of ways that are about as long, a ramp is the one that turns most.
    lengths = np.array([_stations(way)[-1] for way in ways])
    straightness = np.array([np.linalg.norm(way[-1] - way[0]) for way in ways]) / lengths
    return ways[np.argmax(straightness * (lengths >= 0.9 * lengths.max()))]


def _evenly(points: np.ndarray) -> np.ndarray:
    stations = _stations(points)
    return np.column_stack([np.interp(np.arange(stations[-1]), stations, axis) for axis in points.T])


def _line_along(path: Path, way: np.ndarray) -> _Line:
    from scipy.signal import savgol_filter  # slow to import

    if not 10 < _stations(way)[-1] < 1e6:
        raise HitlError(f"{path} has a road of {_stations(way)[-1]:,.0f} m. CommonRoad's positions are in metres.")
    points = _evenly(way)
    points = _evenly(savgol_filter(points, min(SMOOTHING, len(points)), 2, axis=0))
    directions = np.gradient(points, axis=0)
    headings = np.unwrap(np.arctan2(directions[:, 1], directions[:, 0]))
    span = min(SMOOTHING // 2, len(headings) - 1)
    curvature = np.abs(headings[span:] - headings[:-span]).max() / span
    if curvature > 1 / TIGHTEST_BEND:
        raise HitlError(
            f"The road in {path} cannot be straightened: it has a bend of {1 / curvature:.0f} m radius, and the "
            f"tightest that passes for straight is {TIGHTEST_BEND:.0f} m. Use motorway scenarios."
        )
    return _Line(points, np.column_stack([np.cos(headings), np.sin(headings)]))


def _lanes(line: _Line, lanelets: list[Element]) -> tuple[float, float]:
    """The offset of the leftmost lane's centre from the line, and the spacing of the lanes that run beside it."""
    offsets, widths = [0.0], []
    for left, right in map(_bounds, lanelets):
        along, across = line.coordinates((left + right) / 2)
        widths.append(np.median(np.linalg.norm(left - right, axis=1)))
        if along[-1] > along[0] and np.ptp(across) < PARALLEL:
            offsets.append(float(np.median(across)))
    span, width = np.ptp(offsets), float(np.median(widths))
    return min(offsets), span / round(span / width) if span > width / 2 else width


def _obstacles(path: Path, root: Element) -> pd.DataFrame:
    rows: list[tuple[Any, ...]] = []
    standing: list[tuple[Any, ...]] = []
    for obstacle in (each for each in root if each.tag in ("dynamicObstacle", "staticObstacle", "obstacle")):
        if obstacle.find("shape/circle") is not None:
            length = width = 2 * _number(obstacle, "shape/circle/radius")
        elif obstacle.find("shape/rectangle") is not None:
            length, width = (_number(obstacle, f"shape/rectangle/{side}") for side in ("length", "width"))
        else:
            continue  # a polygon, such as the road's boundary
        about = obstacle.get("id"), length, width, obstacle.findtext("type", "").strip()
        states = obstacle.findall("initialState") + obstacle.findall("trajectory/state")
        paths = "time/exact", "position/point/x", "position/point/y"
        seen = [(*(_number(state, each) for each in paths), *about) for state in states]
        if obstacle.tag == "staticObstacle" or obstacle.findtext("role") == "static":
            standing += seen
        else:
            rows += seen
    if not rows:
        raise HitlError(f"{path} has no vehicles with trajectories.")
    steps, moving = sorted({row[0] for row in rows}), len(rows)
    rows += [(step, *row[1:]) for row in standing for step in steps]
    table = pd.DataFrame(rows, columns=["time", "x", "y", "id", "length", "width", "description"])
    return table.assign(time=table["time"] * float(root.get("timeStepSize", 0.1)), ego=np.arange(len(rows)) < moving)
