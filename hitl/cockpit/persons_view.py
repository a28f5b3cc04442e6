"""What the person at the wheel sees, which in fog or with a failed sensor is more than the car does."""

import numpy as np

from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.scene import SIGHT, Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.envs.simulator import Simulator


class PersonsView:
    """Of a simulator with one car. Call `look` after each step. Only the page is shown it."""

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._sensor = simulator, Sensor(Scene.empty(simulator.scene.road, 1), Noise())
        self.look()

    @property
    def fog(self) -> float | None:
        """How many metres the person sees, if that is less than usual."""
        sight = float(self._sensor.sight[0])
        return sight if sight < SIGHT else None

    def look(self) -> None:
        simulator = self._simulator
        self.scene = simulator.scene
        if isinstance(simulator, CompiledSimulator) and simulator.state.task.dims_sight:
            state = simulator.state
            self._sensor.sight = state.task.sights(state.worlds)[1]
            self._sensor.read(state.worlds, state.cars, np.ones(1, bool))
            self.scene = self._sensor.scene
