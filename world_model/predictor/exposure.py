"""What a passenger would notice of a moment, as numbers that grow from 0. None depends on where the lanes are."""

import math

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.state import CAR_WIDTH, record
from hitl.envs.scene import SPEED, Scene

# Each completes "Clips were rated riskier the more ...".
WORDS = {
    "in_path": "a vehicle was close ahead in the car's path",
    "by_path": "a vehicle was close ahead, in or just beside the car's path",
    "next_lane": "a vehicle was close ahead, up to a lane away",
    "closing_in_path": "the car closed quickly on a vehicle in its path",
    "closing_by_path": "the car closed quickly on a vehicle in or just beside its path",
    "closing_next_lane": "the car closed quickly on a vehicle up to a lane away",
    "nearness": "a vehicle filled the view ahead",
    "crowding": "the road ahead was crowded",
    "wide": "a wide vehicle was close ahead",
    "long": "a long vehicle was close ahead",
    "oversized": "a vehicle close ahead was wider than a car",
    "widest": "the vehicles within 40 m ahead were wide",
    "weaving": "a vehicle close ahead moved sideways",
    "steering": "the car moved sideways close behind a vehicle",
    "converging": "the car and a vehicle close ahead converged",
    "braking_ahead": "a vehicle close ahead braked",
    "fast_and_near": "the car was fast with a vehicle close ahead",
    "clearance": "a vehicle came close, on any side",
    "on_course": "the car was on course to come close to a vehicle",
    "on_course_ahead": "the car was on course to come close to a vehicle ahead",
    "others_swerving": "other vehicles swerved",
    "swerving": "the car swerved",
    "followed": "a vehicle followed closely",
    "braking": "the car braked hard",
    "speed": "the car went fast",
}
EXPOSURE = record(**dict.fromkeys(WORDS, "f8"))
IN_PATH, BY_PATH, NEXT_LANE = 0.3, 1.2, 3.0  # m between the vehicles' sides
SOON = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0)  # s
HALF_NEAR = 10.0  # m ahead, at which a vehicle counts half as near as at the bumper


@part
def _braking(vehicle: Record, period: float) -> float:
    slowing = (vehicle.past[0, SPEED] - vehicle.speed) / period
    return slowing if slowing > 0 else 0.0


@part
def _course(ego: Record, seen: Record, gaining: float, drifting: float) -> float:
    """1 if the two would touch at their present velocities, and less the more room they would keep."""
    nearest = 0.0
    for seconds in SOON:
        gap = max(abs(seen.x - ego.x - gaining * seconds) - (seen.length + ego.length) / 2, 0.0)
        side = max(abs(seen.y - ego.y - drifting * seconds) - (seen.width + ego.width) / 2, 0.0)
        nearest = max(nearest, math.exp(-gap / HALF_NEAR - side))
    return nearest


@part
def _notice(ego: Record, seen: Record, period: float, out: Record) -> None:
    gap = max(abs(seen.x - ego.x) - (seen.length + ego.length) / 2, 0.0)
    side = max(abs(seen.y - ego.y) - (seen.width + ego.width) / 2, 0.0)
    near = HALF_NEAR / (HALF_NEAR + gap)
    out.clearance = max(out.clearance, HALF_NEAR / (HALF_NEAR + 2 * math.hypot(gap, side)))
    ours, theirs = ego.speed * math.sin(ego.heading), seen.speed * math.sin(seen.heading)
    gaining = ego.speed * math.cos(ego.heading) - seen.speed * math.cos(seen.heading)
    course = _course(ego, seen, gaining, ours - theirs)
    out.on_course, out.others_swerving = max(out.on_course, course), max(out.others_swerving, abs(theirs))
    if seen.x <= ego.x:
        out.followed = max(out.followed, near if side < IN_PATH else 0.0)
        return
    closing = gaining / (HALF_NEAR / 2 + gap)
    out.on_course_ahead = max(out.on_course_ahead, course)
    if side < IN_PATH:
        out.in_path, out.closing_in_path = max(out.in_path, near), max(out.closing_in_path, closing)
    if side < BY_PATH:
        out.by_path, out.closing_by_path = max(out.by_path, near), max(out.closing_by_path, closing)
    if side < NEXT_LANE:
        out.next_lane, out.closing_next_lane = max(out.next_lane, near), max(out.closing_next_lane, closing)
    near *= math.exp(-side / NEXT_LANE)
    out.oversized = max(out.oversized, near * (seen.width - CAR_WIDTH))
    out.nearness, out.crowding = max(out.nearness, near), out.crowding + near
    out.wide, out.long = max(out.wide, near * seen.width**2), max(out.long, near * seen.length)
    out.widest = max(out.widest, seen.width if gap < 4 * HALF_NEAR else 0.0)
    out.weaving, out.steering = max(out.weaving, near * abs(theirs)), max(out.steering, near * abs(ours))
    out.converging = max(out.converging, near * (ours - theirs) * np.sign(seen.y - ego.y))
    out.braking_ahead = max(out.braking_ahead, near * _braking(seen, period))
    out.fast_and_near = max(out.fast_and_near, near * ego.speed)


@kernel
def _measure(egos: Records, objects: Records, period: float, out: Records) -> None:
    for row in range(len(egos)):
        ego = egos[row]
        out[row].braking, out[row].speed = _braking(ego, period), max(ego.speed, 0.0)
        out[row].swerving = (ego.speed * math.sin(ego.heading)) ** 2
        for slot in range(ego.objects):
            if not objects[row, slot].intangible:
                _notice(ego, objects[row, slot], period, out[row])


def exposure(scene: Scene) -> np.ndarray:
    """(batch, len(WORDS)), on a road that runs along x. That of a clip is the most of each over its moments."""
    out = np.zeros(len(scene), EXPOSURE)
    _measure(scene.ego, scene.objects, scene.road.period, out)
    return out.view(float).reshape(len(scene), len(WORDS))
