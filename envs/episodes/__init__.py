"""How each of highway-env's tasks starts, pays and ends."""

from hitl.envs.episodes.highway import FastHighway, Highway
from hitl.envs.episodes.task import Task

# By the exact stock class: a subclass may have changed anything.
TASKS: dict[str, type[Task]] = {
    "highway_env.envs.highway_env.HighwayEnv": Highway,
    "highway_env.envs.highway_env.HighwayEnvFast": FastHighway,
}
