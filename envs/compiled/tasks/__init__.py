"""How each of highway-env's tasks starts, pays and ends."""

from hitl.envs.compiled.tasks.exit import Exit
from hitl.envs.compiled.tasks.highway import FastHighway, Highway
from hitl.envs.compiled.tasks.intersection import Intersection
from hitl.envs.compiled.tasks.racetrack import Racetrack
from hitl.envs.compiled.tasks.scripted import Merge, Roundabout, TwoWay, UTurn
from hitl.envs.compiled.tasks.task import CompiledTask

# By the exact stock class: a subclass may have changed anything.
TASKS: dict[str, type[CompiledTask]] = {
    "highway_env.envs.highway_env.HighwayEnv": Highway,
    "highway_env.envs.highway_env.HighwayEnvFast": FastHighway,
    "highway_env.envs.merge_env.MergeEnv": Merge,
    "highway_env.envs.merge_env.ConnectedLaneMergeEnv": Merge,
    "highway_env.envs.roundabout_env.RoundaboutEnv": Roundabout,
    "highway_env.envs.roundabout_env.ConnectedLaneRoundaboutEnv": Roundabout,
    "highway_env.envs.intersection_env.IntersectionEnv": Intersection,
    "highway_env.envs.intersection_env.ConnectedLaneIntersectionEnv": Intersection,
    "highway_env.envs.u_turn_env.UTurnEnv": UTurn,
    "highway_env.envs.u_turn_env.ConnectedLaneUTurnEnv": UTurn,
    "highway_env.envs.exit_env.ExitEnv": Exit,
    "highway_env.envs.exit_env.ConnectedLaneExitEnv": Exit,
    "highway_env.envs.two_way_env.TwoWayEnv": TwoWay,
    "highway_env.envs.racetrack_env.RacetrackEnv": Racetrack,
    "highway_env.envs.racetrack_env.ConnectedLaneRacetrackEnv": Racetrack,
}
