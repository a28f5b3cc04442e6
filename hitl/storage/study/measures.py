"""What is measured of one trial."""

from typing import Any

import numpy as np

from hitl.envs.steps import GATE, PERSON, Steps
from hitl.storage.journal import Journal
from hitl.world_model.facts.measures import observed_facts

_REQUESTS = """
SELECT (SELECT COUNT(*) FROM requests WHERE episode = ?) AS requests,
    COUNT(*) FILTER (WHERE asked) AS answered_requests,
    COUNT(*) FILTER (WHERE NOT asked) AS unasked_takeovers,
    ROUND(AVG(seconds), 3) AS reaction_time
FROM takeovers WHERE episode = ?
"""


def measure_trial(steps: Steps, journal: Journal, episode: int) -> dict[str, Any]:
    """`steps` are the one episode, which has the id `episode` in the journal."""
    rows = steps.decisions
    table, after = steps.table[rows], steps.scene[rows + 1]
    driving = {
        "seconds": len(rows) * after.road.period,
        "return": table["reward"].sum(),
        "mean_speed": after.ego["speed"].mean(),
        "person_share": (table["actor"] == PERSON).mean(),
        "gate_share": (table["actor"] == GATE).mean(),
        "least_time_to_collision": observed_facts(steps.scene[rows], after)["time_to_collision"].min(),
    }
    figures = {name: round(float(value), 4) if np.isfinite(value) else None for name, value in driving.items()}
    return figures | {"crashed": bool(table["crashed"].any())} | journal.read(_REQUESTS, episode, episode)[0]
