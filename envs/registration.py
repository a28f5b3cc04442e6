"""Our environments' Gymnasium ids. `import hitl` reads this, so it imports little, and not Gymnasium."""

from types import ModuleType

from hitl.envs.hazards.catalogue import MIXES, env_id

BLIND_SPOTS_ID = "hitl/blind-spots-v0"
RECORDED_ID = "hitl/recorded-v0"


def register(gym: ModuleType) -> None:
    """highway-env and the kernels load only when one of the environments is made."""
    environments = {
        BLIND_SPOTS_ID: ("hitl.envs.blind_spots.stock:BlindSpotEnv", {}),
        RECORDED_ID: ("hitl.envs.recorded.stock:RecordedEnv", {}),
        **{env_id(mix): ("hitl.envs.hazards.stock:HazardEnv", {"hazards": rates}) for mix, rates in MIXES.items()},
    }
    for name, (entry_point, options) in environments.items():
        if name not in gym.registry:
            gym.register(name, entry_point, kwargs=options)
