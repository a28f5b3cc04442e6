"""The Gymnasium id of recorded traffic. `import hitl` reads this, so it imports little."""

import gymnasium as gym

RECORDED_ID = "hitl/recorded-v0"


def register() -> None:
    if RECORDED_ID not in gym.registry:
        gym.register(RECORDED_ID, "hitl.envs.recorded.stock:RecordedEnv")
