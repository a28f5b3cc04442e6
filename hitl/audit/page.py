"""`hitl score`: the ranking of recorded drivers, and a page of their riskiest moments."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from hitl.audit.scoring import ScoredDriver, ratings_of, score_drivers
from hitl.core.page import require_page_name, write_page
from hitl.envs.recorded.decisions import steps_of, whole_tracks
from hitl.envs.recorded.reading import read_tracks
from hitl.envs.recorded.recording import RATE, Recording
from hitl.envs.render.svg import svg
from hitl.envs.road import Road
from hitl.gating.driving import Shield
from hitl.gating.gates import Assessment
from hitl.storage.run import StoredRun
from hitl.storage.scenarios import tracks_scenario
from hitl.training.forecasts import forecast_figures
from hitl.world_model.planning.model import margins_of
from hitl.world_model.predictor.exposure import exposure

MOMENTS, ROWS = 12, 200  # on the page


@dataclass(frozen=True)
class RiskyMoment:
    driver: ScoredDriver
    time: float  # s, on the source's clock
    action: str
    score: float
    reason: str  # the gate's, for this decision
    verdict: str  # what raters would say of the whole drive
    clip: Markup


def audit(run: StoredRun, tracks: Path | str, out: Path | str | None = None) -> dict[str, Any]:
    tracks = Path(tracks)
    page = Path(out or run.path / "scores" / f"{tracks.resolve().name.partition('.')[0]}.html")
    require_page_name(page)
    recording, where = read_tracks(tracks), tracks_scenario(tracks)
    shield, threshold = run.shield("self", familiar=run.has_driven_in(where)), run.config.gate.threshold
    drivers = score_drivers(recording, where.road, shield, threshold)
    ratings = ratings_of(shield)
    result = {
        "tracks": str(tracks),
        "page": str(page),
        "margins": margins_of(shield.model),
        "ratings": ratings and ratings.quality,
        "decisions": sum(driver.decisions for driver in drivers),
        "blocked": sum(driver.blocked for driver in drivers),
        "forecast": forecast_figures(run, where),
        "clips": [_entry(recording, driver) for driver in drivers],
    }
    moments = [_moment(recording, where.road, shield, driver) for driver in drivers[:MOMENTS] if driver.decisions]
    shown = {"run": run.path.resolve().name, "name": tracks.resolve().name, "threshold": threshold, "rows": ROWS}
    write_page(page, "audit/page.html", result=result, moments=moments, clips=_by_clip(drivers), **shown)
    return result


def _entry(recording: Recording, driver: ScoredDriver) -> dict[str, Any]:
    entry = {name: getattr(driver, name) for name in ("clip", "ego", "risk", "decisions", "blocked")}
    return entry | {"time": round(recording.seconds(driver.track, driver.frame), 3)}


def _by_clip(drivers: list[ScoredDriver]) -> dict[str, list[ScoredDriver]]:
    clips: dict[str, list[ScoredDriver]] = {}
    for driver in drivers:
        clips.setdefault(driver.clip, []).append(driver)
    return clips


def _moment(recording: Recording, road: Road, shield: Shield, driver: ScoredDriver) -> RiskyMoment:
    drive = whole_tracks(recording, road, np.array([driver.track]))
    steps, row = steps_of(recording, road, drive), round((driver.frame - drive.frames[0]) / RATE / road.period)
    action, risks = int(steps.table["executed"][row]), Assessment(steps.scene[row], shield.model, shield.predictor)
    score, clip = float(risks.of(np.array([action]))[0]), Markup(svg(steps.clip(row, before=3, after=3)))
    time = recording.seconds(driver.track, driver.frame)
    reason, ratings = risks.explain(0, action)[1], ratings_of(shield)
    verdict = ratings.reason(exposure(steps.scene).max(axis=0)) if ratings else ""
    return RiskyMoment(driver, time, road.actions[action], score, reason, verdict, clip)
