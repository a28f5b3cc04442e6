"""SUMO's drivers as a highway-env subclass, one episode at a time. It needs `pip install libsumo eclipse-sumo`."""

import math
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import libsumo
import numpy as np
import sumo
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.kinematics import Vehicle
from other_traffic import limited_ego

LANES, VEHICLES, EGO_PLACE, SPEED = 3, 30, 6, 22.0
NETWORK = {
    "n": '<nodes><node id="a" x="0" y="0"/><node id="b" x="3000" y="0"/></nodes>',
    "e": f'<edges><edge id="e" from="a" to="b" numLanes="{LANES}" speed="26" width="4"/></edges>',
}
TYPES = """<routes><route id="r" edges="e"/><vType id="ego" width="2" maxSpeed="50"/>
<vType id="car" sigma="{0}" width="2" speedDev="0.1"/>
<vType id="lorry" sigma="{0}" vClass="truck" length="12" width="2.5" maxSpeed="22.5"/></routes>"""


@cache
def _options(dawdling):
    folder = Path(tempfile.mkdtemp())
    for name, text in (NETWORK | {"r": TYPES.format(dawdling)}).items():
        (folder / name).write_text(text)
    netconvert = Path(sumo.SUMO_HOME, "bin", "netconvert")
    subprocess.run([netconvert, "-n", "n", "-e", "e", "-o", "net.xml"], cwd=folder, check=True, capture_output=True)
    quiet = "--step-length 0.2 --lanechange.duration 3 --collision.action none --no-warnings --no-step-log"
    return ["-n", str(folder / "net.xml"), "-r", str(folder / "r"), *quiet.split()]


class SumoRoad(HighwayEnvFast):
    """Krauss followers, SUMO's own lane changes taking 3 s, and one lorry in five."""

    dawdling, stop_rate, ego_limit = 0.2, 0.0, math.inf

    def _create_vehicles(self):
        random, options = self.np_random, [*_options(self.dawdling), "--seed", str(self.np_random.integers(1 << 30))]
        if libsumo.isLoaded():
            libsumo.load(options)
        else:
            libsumo.start(["sumo", *options])
        lanes, fronts = (
            np.cumsum(random.integers(1, LANES, VEHICLES)) % LANES,
            30 + np.cumsum(random.uniform(20, 34, VEHICLES)),
        )
        for place, (lane, front) in enumerate(zip(lanes, fronts, strict=True)):
            name, kind = (
                ("ego", "ego") if place == EGO_PLACE else (str(place), "lorry" if random.random() < 0.2 else "car")
            )
            libsumo.vehicle.add(name, "r", kind, departLane=str(lane), departPos=str(front), departSpeed=str(SPEED))
        libsumo.simulationStep()
        libsumo.vehicle.setSpeedMode("ego", 0)
        libsumo.vehicle.setLaneChangeMode("ego", 0)
        place = [fronts[EGO_PLACE] - 2.5, 4.0 * (LANES - 1 - lanes[EGO_PLACE])]
        self.vehicle = limited_ego(self.ego_limit)(
            self.road, place, 0, SPEED, target_speeds=self.action_type.target_speeds
        )
        self._puppets, self.road.act, self.road.step = {}, self.vehicle.act, self._tick
        self._mirror(0.2)

    def _tick(self, dt):
        ego = self.vehicle
        ego.step(dt)
        libsumo.vehicle.moveTo("ego", f"e_{LANES - 1 - ego.lane_index[2]}", ego.position[0] + 2.5 - ego.speed * dt)
        libsumo.vehicle.setSpeed("ego", max(ego.speed, 0))
        libsumo.vehicle.setPreviousSpeed("ego", max(ego.speed, 0))
        libsumo.simulationStep()
        self._mirror(dt)
        for puppet in self.road.vehicles[1:]:
            if abs(puppet.position[0] - ego.position[0]) < 20:
                ego.handle_collisions(puppet, dt)

    def _mirror(self, dt):
        sumo_car, names = libsumo.vehicle, [name for name in libsumo.vehicle.getIDList() if name != "ego"]
        for name in names:
            (front, left), length, speed = sumo_car.getPosition(name), sumo_car.getLength(name), sumo_car.getSpeed(name)
            place = np.array([front - length / 2, -left - 2])
            if name not in self._puppets:
                puppet = self._puppets[name] = Vehicle(self.road, place, 0, speed)
                puppet.LENGTH, puppet.WIDTH = length, sumo_car.getWidth(name)
                puppet.diagonal = math.hypot(length, puppet.WIDTH)
            puppet = self._puppets[name]
            puppet.heading = math.atan2(place[1] - puppet.position[1], max(speed * dt, 1))
            puppet.position, puppet.speed = place, speed
            if self.np_random.random() < self.stop_rate * dt:
                sumo_car.slowDown(name, max(speed - 10, 0), 2.0)
        self.road.vehicles = [self.vehicle, *(self._puppets[name] for name in names)]


class SumoDawdlers(SumoRoad):
    """They dawdle, and each loses 10 m/s in 2 s about every four minutes. The ego manages 4 m/s^2."""

    dawdling, stop_rate, ego_limit = 0.8, 0.004, 4.0
