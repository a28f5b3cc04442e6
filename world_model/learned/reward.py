"""The reward and the end of an episode, learned from recorded driving, for practice where they are not compiled."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from hitl.envs.scene import Scene
from hitl.envs.simulator import Outcome, has_succeeded
from hitl.envs.steps import Steps
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.language.descriptions import as_matrix

FAR = 1e4  # stands for an infinite gap or time
LEAVES, LEAF_SIZE = 256, 3


def _features(before: Scene, actions: np.ndarray, after: Scene) -> np.ndarray:
    ego, controls = after.ego, after.road.controls
    own = [ego[name] for name in ("x", "y", "target_lane", "target_speed")] + [
        ego["speed"] * np.cos(ego["heading"]),
        actions if controls is None else controls.settings_of(actions),
    ]
    return np.column_stack([as_matrix(observed_facts(before, after, actions)), *own]).clip(-FAR, FAR).astype(np.float32)


class LearnedReferee:
    """Trees, since a reward is mostly an exact function of a few facts, and a tree pays no more than has been seen.

    A crash ends an episode whether or not one was recorded.
    """

    def __init__(self, steps: Steps) -> None:
        rows = steps.decisions[~steps.table["crashed"][steps.decisions]]
        rows = rows if len(rows) else steps.decisions
        table, times = steps.table[rows], steps.scene.ego["time"]
        features = _features(steps.scene[rows], table["executed"], steps.scene[rows + 1])
        out_of_time = times[rows + 1] >= times.max() - 1e-6
        options = {"max_leaf_nodes": LEAVES, "min_samples_leaf": LEAF_SIZE, "random_state": 0}
        self._reward = DecisionTreeRegressor(**options).fit(features, table["reward"])
        self._end = DecisionTreeClassifier(**options).fit(features, table["ended"] & ~out_of_time)

    def judge(self, before: Scene, actions: np.ndarray, after: Scene) -> Outcome:
        features, crashed = _features(before, actions, after), after.ego["crashed"]
        reward, terminated = (
            self._reward.predict(features, check_input=False),
            self._end.predict(features, check_input=False) | crashed,
        )
        success = has_succeeded(after.road, after.ego, terminated)
        return Outcome(reward * ~crashed, terminated, np.zeros_like(crashed), crashed, success)
