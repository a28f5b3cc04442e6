"""The kinds of hazard, their named mixes, and the Gymnasium ids. `import hitl` reads this, so it imports little."""

from collections.abc import Mapping
from typing import Any

from hitl.core.errors import HitlError, unknown

KINDS = ("stalled_car", "wrong_way", "debris", "lane_closure", "cut_in", "hard_braking", "fog", "sensor_dropout")
HELD_OUT = ("wrong_way", "lane_closure", "sensor_dropout")  # never in the training mix
MAX_RATE = 30.0  # all rates are onsets a minute

DEFAULT_MIX = dict.fromkeys(KINDS, 0.4) | {"fog": 0.2, "sensor_dropout": 0.2}
MIXES = {
    "hazards": DEFAULT_MIX,
    "hazards-training": {kind: rate for kind, rate in DEFAULT_MIX.items() if kind not in HELD_OUT},
    **{kind.replace("_", "-"): {kind: 4.0} for kind in KINDS},
}


def env_id(mix: str) -> str:
    return f"hitl/{mix}-v0"


def checked_rates(rates: Any) -> dict[str, float]:
    """The rate of every kind, in the order of KINDS. Kinds that are not named do not occur."""
    if not isinstance(rates, Mapping):
        raise HitlError(f"hazards must be a table of onsets a minute, such as {{debris = 0.5}}, not {rates!r}.")
    checked: dict[str, float] = {}
    for name, rate in rates.items():
        kind = str(name).strip().lower().replace("-", "_").replace(" ", "_")
        if kind not in KINDS:
            raise unknown("hazard", str(name), KINDS)
        if kind in checked:
            raise HitlError(f"The hazard {kind} is named twice. Keep one rate.")
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not 0 <= rate <= MAX_RATE:
            raise HitlError(f"The rate of {kind} must be from 0 to {MAX_RATE:g} onsets a minute, not {rate!r}.")
        checked[kind] = float(rate)
    return dict.fromkeys(KINDS, 0.0) | checked
