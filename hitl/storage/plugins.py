"""A researcher's own parts, held to their protocols, so that a slip is named where it happens and goes no further."""

import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import construct
from hitl.envs.simulator import Outcome
from hitl.gating.gates import Decision
from hitl.storage.config import Plugins
from hitl.world_model.futures import Futures
from hitl.world_model.risk import Risk

METHODS = {
    "simulator": ("reset", "step"),
    "demonstrator": ("act",),
    "oracle": ("act",),
    "policy": ("act",),
    "world_model": ("predict", "forecast"),
    "predictor": ("score",),
    "gate": ("decide",),
    "labeller": ("submit", "collect"),
    "encoder": ("embed",),
    "facts": ("measure",),
    "takeover rule": ("score",),
}


def _holds(record: Any, kind: type, shape: tuple[int, ...], names: Iterable[str] | None = None) -> bool:
    """Whether `record` is a `kind` whose fields `names`, by default all, are arrays of `shape`."""
    return isinstance(record, kind) and all(
        getattr(getattr(record, name), "shape", None) == shape for name in names or vars(record)
    )


# What a method must return, in words and as a test of its result and its arguments. Actions are checked by the gate.
_RESULTS: dict[tuple[str, str], tuple[str, Callable[..., bool]]] = {
    ("simulator", "step"): (
        "a hitl.Outcome of arrays with one value for each episode",
        lambda outcome, actions: _holds(outcome, Outcome, actions.shape),
    ),
    ("world_model", "predict"): (
        "a hitl.Futures of arrays in the shape of the actions",
        lambda futures, _, actions: _holds(futures, Futures, actions.shape, ("collision", "facts")),
    ),
    ("world_model", "forecast"): (
        "an array of poses, (scenes, steps + 1, 1 + objects, 4)",
        lambda poses, scene, plans: np.shape(poses) == (len(plans), plans.shape[1] + 1, scene.objects.shape[1] + 1, 4),
    ),
    ("takeover rule", "score"): (
        "one number a scene",
        lambda scores, moment: np.shape(scores) == moment.proposed.shape and np.asarray(scores).dtype.kind in "biuf",
    ),
    ("predictor", "score"): (
        "a hitl.Risk whose score is an array in the shape of futures.actions",
        lambda risk, futures: _holds(risk, Risk, futures.actions.shape, ("score",)),
    ),
    ("gate", "decide"): (
        "a hitl.Decision of arrays with one value for each scene",
        lambda decision, _, proposed: _holds(decision, Decision, proposed.shape),
    ),
    ("facts", "measure"): (
        "a dict from each fact's wording to an array with one number a scene",
        lambda facts, scene: (
            isinstance(facts, Mapping)
            and all(isinstance(words, str) and words.strip() for words in facts)
            and all(np.shape(row) == (len(scene),) and np.asarray(row).dtype.kind in "biuf" for row in facts.values())
        ),
    ),
    ("labeller", "collect"): ("a list of hitl.Annotation", lambda answers: isinstance(answers, Iterable)),
    ("encoder", "embed"): (
        "an array with one row of finite numbers for each text",
        lambda rows, texts: (
            not len(texts) or (getattr(rows, "shape", ())[:-1] == (len(texts),) and np.isfinite(rows).all())
        ),
    ),
}


class Checked:
    """Stands in for a part, and refuses a result that its protocol does not allow."""

    def __init__(self, name: str, part: Any) -> None:
        self._name, self._part = name, part

    def __getattr__(self, attribute: str) -> Any:
        found = getattr(object.__getattribute__(self, "_part"), attribute)
        if (self._name, attribute) not in _RESULTS:
            return found
        wanted, allowed = _RESULTS[self._name, attribute]

        def call(*arguments: Any) -> Any:
            if not allowed(result := found(*arguments), *arguments):
                method = f"{type(self._part).__name__}.{attribute}"
                raise HitlError(f"Your {self._name}'s {method} must return {wanted}, not {_described(result)}.")
            return result

        return call


def built(name: str, part: Any, *arguments: Any) -> Any:
    """A part, made first if it is a class, and `Checked` unless it is one of ours."""
    if isinstance(part, type) or name == "simulator":
        part = construct(part, *arguments)
    require_methods(name, part)
    return part if type(part).__module__.startswith("hitl.") else Checked(name, part)


def require_parts(parts: Mapping[str, Any]) -> None:
    """Refuse an unknown name, and an object or a class that lacks a method of its protocol."""
    for name, part in parts.items():
        if name not in Plugins.model_fields:
            raise unknown("part", name, Plugins.model_fields)
        if part is not None and name != "simulator":
            require_methods(name, part)


def require_methods(name: str, part: Any) -> None:
    if missing := [method for method in METHODS[name] if not callable(getattr(part, method, None))]:
        kind = getattr(part, "__name__", type(part).__name__)
        raise HitlError(f"{kind} cannot be the {name}: it has no method {' or '.join(missing)}.")


def _described(result: Any) -> str:
    fields = vars(result) if hasattr(result, "__dataclass_fields__") else {}
    shapes = [f"{name}: {getattr(value, 'shape', type(value).__name__)}" for name, value in fields.items()]
    return f"{type(result).__name__}({', '.join(shapes)})" if fields else reprlib.repr(result)
