"""The Gymnasium id of the blind spots. `import hitl` reads this, so it imports little."""

import gymnasium as gym

BLIND_SPOTS_ID = "hitl/blind-spots-v0"


def register() -> None:
    if BLIND_SPOTS_ID not in gym.registry:
        gym.register(BLIND_SPOTS_ID, "hitl.envs.blind_spots.stock:BlindSpotEnv")
