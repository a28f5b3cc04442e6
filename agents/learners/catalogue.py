"""The learners by name. None is imported until it is wanted, as PyTorch takes seconds to load."""

from pkgutil import resolve_name
from typing import Any

from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import is_plugin, load_class

LEARNERS = {
    "ppo": "ppo:Ppo",
    "dqn": "dqn:Dqn",
    "sac": "sac:Sac",
    "ppo-lagrangian": "ppo_lagrangian:PpoLagrangian",
    "pvp": "pvp:Pvp",
    "hg-dagger": "hg_dagger:HgDagger",
    "thrifty-dagger": "thrifty_dagger:ThriftyDagger",
}
METHODS = ("act", "imitate", "learn")


def learner_name(name: str) -> str:
    """A built-in learner's name as it is listed, or `file.py:Class` as it is given."""
    if is_plugin(name):
        return name
    if name.strip().lower() not in LEARNERS:
        raise HitlError(f"{unknown('learner', name, LEARNERS)} Name your own as path/to/file.py:Class.")
    return name.strip().lower()


def learner_class(name: str) -> Any:
    if not is_plugin(name):
        return resolve_name(f"hitl.agents.learners.{LEARNERS[learner_name(name)]}")
    kind = load_class(name)
    if missing := [method for method in METHODS if not callable(getattr(kind, method, None))]:
        raise HitlError(f"{name} cannot be the learner: it has no method {' or '.join(missing)}.")
    return kind
