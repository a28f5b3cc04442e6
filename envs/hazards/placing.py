"""Adding things to an episode that is under way."""

from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.neighbours import rank_afresh
from hitl.envs.kernel.state import OBSTACLE
from hitl.envs.kernel.traffic import add


@part
def free_spot(lane: Record, world: Record, cars: Records, x: float, headway: float) -> float:
    """`x`, or the first place past it that is `headway` seconds from everything in the lane."""
    for rank in range(world.count):
        other = cars[cars[rank].ranked]
        room = other.length + 3 + abs(other.speed) * headway
        if abs(other.y - lane.y) < lane.width and abs(other.x - x) < room:
            x = other.x + room
    return x


@part
def insert(
    lanes: Records, rules: Record, world: Record, cars: Records, kind: int, pose: tuple[float, float, float, float]
) -> Record:
    """Add something at (x, y, heading, speed). There must be a place left for it."""
    count, ego = world.count + 1, world.ego
    while kind != OBSTACLE and cars[world.count - 1].kind == OBSTACLE:  # the kernel wants obstacles last
        cars[world.count] = cars[world.count - 1]
        world.count -= 1
    thing = add(lanes, rules, world, cars, kind, pose)
    thing.checks_collisions = False  # as the fast highway's traffic, it collides only with the ego
    world.count, world.ego = count, ego  # `add` takes a vehicle without a driver for the ego
    rank_afresh(world, cars)
    return thing
