"""Fitting the world model to a run's own driving, and keeping the result."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hitl.core.files import write_text
from hitl.envs.ego_response import Moves, fit_response
from hitl.envs.road import Response
from hitl.envs.steps import RECORDED, Steps
from hitl.world_model.forecast_error import error_by_horizon
from hitl.world_model.learned.calibration import EXPLAINED, calibrate_margins, coverage, explained_share
from hitl.world_model.learned.correction import CORRECTION
from hitl.world_model.learned.recorded_moves import Sightings, sightings_of
from hitl.world_model.physics.margins import Margins
from hitl.world_model.planning.lookahead import Lookahead
from hitl.world_model.planning.model import PhysicsModel

Kind = Literal["auto", "physics", "learned"]
UPDATES = 1000
HELD_OUT = 5  # one episode in this many chooses between the physics and its correction
SECONDS = 3.0  # the horizon at which they are compared
# The correction also knows how often drivers surprise, which a mean error does not reward.
LEEWAY = 1.25
FEWEST_MOVES = 200
SCORED_MOMENTS = 2000


@dataclass(frozen=True, eq=False)
class FittedModel:
    model: PhysicsModel
    figures: dict[str, Any] = field(default_factory=dict)  # what it rests on

    @property
    def is_corrected(self) -> bool:
        return bool(self.model.correction["active"][0])

    def described(self) -> dict[str, Any]:
        """What was fitted. A limit that is open is None."""
        margins = self.model.margins
        told = {name: self.figures.get(name) for name in ("moves", "explained", "ego_braking")}
        told |= {"corrected": self.is_corrected, "braking": margins.braking, "speed_drop": margins.speed_drop}
        return {name: None if value == np.inf else value for name, value in told.items()}

    def save(self, path: Path) -> None:
        """Write JSON, with Python's `Infinity` for an open limit."""
        model = self.model
        stored = {"margins": model.margins._asdict(), "figures": self.figures}
        if model.response is not None:
            stored["response"] = asdict(model.response)
        if self.is_corrected:
            stored["correction"] = {name: model.correction[name][0].tolist() for name in CORRECTION.names or ()}
        write_text(path, json.dumps(stored))

    @staticmethod
    def load(path: Path, effort: Lookahead) -> "FittedModel":
        stored, correction = json.loads(path.read_text(encoding="utf-8")), np.zeros(1, CORRECTION)
        for name in (CORRECTION.names or ()) if "correction" in stored else ():
            correction[name] = stored["correction"][name]
        margins = Margins(*(float(stored["margins"][name]) for name in Margins._fields))
        response = Response(**stored["response"]) if "response" in stored else None
        numbers = [*margins, *(asdict(response).values() if response else ())]
        if not all(number >= 0 for number in numbers) or any(
            np.isnan(correction[name]).any() for name in correction.dtype.names or ()
        ):
            raise ValueError("a margin or a weight is not a valid number")
        return FittedModel(PhysicsModel(effort, margins, correction, response), stored["figures"])


def score_fits(fits: Sequence[FittedModel], steps: Steps) -> list[dict[str, Any]]:
    """Each one described, with its mean forecast error at SECONDS and the share of moves within its braking margin."""
    seen, models = sightings_of(steps), {str(number): fit.model for number, fit in enumerate(fits)}
    errors = error_by_horizon(steps, models, SECONDS, SCORED_MOMENTS)["mean"]
    return [
        fit.described()
        | {"error": errors[name][-1] if errors[name] else None, "coverage": coverage(seen, fit.model.margins)}
        for name, fit in zip(models, fits, strict=True)
    ]


def fit_world_model(
    steps: Steps, effort: Lookahead, kind: Kind = "auto", updates: int = UPDATES, seed: int = 0
) -> FittedModel:
    """Fit the ego's response, the margins and, where the physics does not explain the traffic, a correction."""
    road, seen = steps.scene.road, sightings_of(steps)
    rows = steps.decisions[~steps.table["crashed"][steps.decisions]]
    rows = rows[steps.table["actor"][rows] != RECORDED]  # a recorded driver's car is not the ego's
    response = fit_response(
        road, Moves(steps.scene.ego[rows], steps.table["executed"][rows], steps.scene.ego[rows + 1])
    )
    model = PhysicsModel(
        effort, calibrate_margins(seen, road.period), response=None if response == road.response else response
    )
    figures: dict[str, Any] = {"moves": len(seen.moves), "explained": explained_share(seen)}
    figures["ego_braking"] = response.max_braking
    wanted = kind == "learned" or (kind == "auto" and figures["explained"] < EXPLAINED)
    if wanted and updates and len(seen.moves) >= FEWEST_MOVES:
        corrected, figures["errors"] = _corrected(model, steps, seen, updates, seed)
        if kind == "learned" or figures["errors"].get("learned", np.inf) < LEEWAY * figures["errors"].get("physics", 0):
            model = corrected
    return FittedModel(model, figures)


def _corrected(
    model: PhysicsModel, steps: Steps, seen: Sightings, updates: int, seed: int
) -> tuple[PhysicsModel, dict[str, float]]:
    """The model with a correction, and the error in metres of each on episodes that were held out."""
    from hitl.world_model.learned.training import train_correction  # PyTorch is slow to import

    held_out = np.unique(steps.table["episode"])[HELD_OUT - 1 :: HELD_OUT]
    training = seen._replace(moves=seen.moves[~np.isin(seen.episodes[seen.moves], held_out)])
    corrected = replace(
        model, correction=train_correction(training if len(training.moves) else seen, steps.scene.road, updates, seed)
    )
    unseen = np.isin(steps.table["episode"], held_out)
    models = {"physics": model, "learned": corrected}
    errors = (
        error_by_horizon(Steps(steps.scene[unseen], steps.table[unseen]), models, SECONDS)["mean"]
        if unseen.any()
        else {}
    )
    return corrected, {name: by_horizon[-1] for name, by_horizon in errors.items() if by_horizon}
