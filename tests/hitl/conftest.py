import pytest


@pytest.fixture(scope="session")
def tiny():
    """The settings of a run that goes through every stage in a few seconds."""
    return {
        "demonstration": {"steps": 200},
        "labels": {"budget": 24},
        "world_model": {"updates": 3, "samples": 3},
        "gate": {"calibration_episodes": 0},
        "exploration": {"steps": 256, "imagined_steps": 1, "rounds": 2, "environments": 8, "width": 16},
        "evaluation": {"episodes": 2, "stock_episodes": 0},
    }
