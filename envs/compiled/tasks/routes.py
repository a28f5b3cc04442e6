"""Routes, planned once for a whole map and then handed to vehicles inside kernels."""

from collections.abc import Sequence

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.state import MAX_ROUTE, record
from hitl.envs.road import Road

ROUTE = record(roads=f"{MAX_ROUTE}i2", length="i2")


def plan_routes(road: Road, destinations: Sequence[str]) -> np.ndarray:
    """(lanes, destinations) ROUTE: the lane's own road, then the fewest roads to each destination node, if any."""
    routes = np.zeros((len(road.lanes), len(destinations)), ROUTE)
    for index, (_, end, _) in enumerate(road.names):
        paths = _paths_from(road, end)
        for route, destination in zip(routes[index], destinations, strict=True):
            roads = [road.lanes["first"][index], *paths.get(destination, ())]
            if len(roads) > MAX_ROUTE:
                raise HitlError(f"A route holds at most {MAX_ROUTE} roads; {end} to {destination} takes more.")
            route["roads"][: len(roads)], route["length"] = roads, len(roads)
    return routes


def _paths_from(road: Road, start: str) -> dict[str, list[int]]:
    """Breadth first, with ties broken by the name of the node as in highway-env."""
    paths: dict[str, list[int]] = {start: []}
    queue = [start]
    for node in queue:
        for end in sorted({to for origin, to, _ in road.names if origin == node} - paths.keys()):
            paths[end] = [*paths[node], road.index[node, end, 0]]
            queue.append(end)
    return paths


@part
def send(lanes: Records, routes: Records, car: Record, destination: int) -> None:
    """Give a car the route from its present lane."""
    route = routes[car.lane, destination]
    for step in range(route.length):
        car.route[step] = route.roads[step]
    car.route_at, car.route_end, car.route_lane = 0, route.length, lanes[car.lane].number
