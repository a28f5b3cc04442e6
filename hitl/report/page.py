"""A run's report: the safe-exploration paper's five families of metrics, as far as the run has data."""

from collections import Counter
from pathlib import Path
from typing import Any

import tomli_w
from markupsafe import Markup

from hitl.annotation.labels.conflicts import open_conflicts
from hitl.annotation.labels.store import SIMULATED
from hitl.core.page import render_page, save_page
from hitl.envs.compiled.coverage import why_not_compiled
from hitl.envs.render.svg import svg
from hitl.gating.metrics import counts, evaluation_notes
from hitl.report import figures
from hitl.report.contrasts import bad_against_good, interventions_against_the_rest
from hitl.report.lessons import lessons_of
from hitl.report.study import study_results
from hitl.report.tensorboard import write_tensorboard
from hitl.storage.overrides import explained_overrides
from hitl.storage.phases import CLOSE_CALL, TAILGATING, Phase, learning_curves, of_kind, read_phases
from hitl.storage.run import StoredRun
from hitl.storage.summary import guarantee_in_words, unlearned_in_words
from hitl.storage.trust_survey import trust_by_participant

CLIPS = 6


def write_report(run: StoredRun, summary: dict[str, Any], path: Path | None = None) -> Path:
    """Write the page, by default to RUN/report.html, and the TensorBoard logs."""
    phases = read_phases(run)
    write_tensorboard(run, phases)
    return save_page(path or run.path / "report.html", render_report(run, summary, phases))


def render_report(run: StoredRun, summary: dict[str, Any], phases: list[Phase]) -> str:
    return render_page(
        "report/run.html",
        name=run.path.resolve().name,
        summary=summary,
        unlearned=unlearned_in_words(summary),
        guarantee=guarantee_in_words(summary),
        evaluation_notes=evaluation_notes(summary["evaluation"]),
        config=run.config,
        settings=tomli_w.dumps(run.config.settings()),
        versions=run.folder.manifest.get("versions", {}),
        not_compiled=why_not_compiled(run.scenario),
        has_goal=run.scenario.road.has_goal,
        steered=run.scenario.road.controls is not None,
        people=_people(run, summary, phases),
        lessons=lessons_of(run),
        phases=phases,
        curves=learning_curves(phases),
        figures=figures,
        limits={"close_call": CLOSE_CALL, "tailgating": TAILGATING},
        labelling=_labelling(run),
        bad_against_good=bad_against_good(run),
        interventions=interventions_against_the_rest(phases),
        overrides=explained_overrides(run, phases, CLIPS),
        svg=lambda clip: Markup(svg(clip)),
        trust=trust_by_participant(run.path),
        discarded=counts(run.steps(run.folder.discarded_files())),
        studies=study_results(run.path),
    )


def _people(run: StoredRun, summary: dict[str, Any], phases: list[Phase]) -> list[tuple[str, bool]]:
    """Who played each human part, and whether they were simulated."""
    plugins = run.config.plugins
    driver = f"plug-in {plugins.demonstrator}" if plugins.demonstrator else "simulated driver"
    shown = [driver if p.source.startswith(SIMULATED) else p.source for p in of_kind(phases, "demonstration")]
    labellers = {SIMULATED: "simulated labeller", "plugin": "plug-in labeller"}
    if run.labels.labelled_by_people() and "labels" not in summary["unlearned"]:
        labellers[SIMULATED] += ", set aside for people's"
    labelled = [f"{labellers.get(key, f'people, by {key}')} ({n:,})" for key, n in summary["label_sources"].items()]
    if "labels" in summary["unlearned"]:
        labelled = [f"{who}; as of now, not as trained" for who in labelled]
    if rated := run.ratings.means():
        labelled.append(f"people's ratings of clips ({len(rated):,})")
    parts = [("Demonstrations", who) for who in shown] + [("Labels", who) for who in labelled]
    parts.append(("Oracle", f"plug-in {plugins.oracle}" if plugins.oracle else "simulated expert"))
    if of_kind(phases, "supervision"):
        parts.append(("Supervision", "people"))
    return [(f"{part}: {who}", who.startswith(SIMULATED)) for part, who in parts]


def _labelling(run: StoredRun) -> dict[str, Any]:
    labels, samples = run.labels.labels(), run.samples()
    timed = [answer.seconds for answer in run.labels.annotations() if answer.seconds]
    return {
        "by_people": len(run.labels.labelled_by_people()),
        "seconds": run.labels.seconds_spent(),
        "timed": len(timed),
        "agreement": run.labels.agreement(),
        "conflicts": open_conflicts(run.labels),
        "explained": sum(bool(label.explanation) for label in labels if label.verdict == "bad"),
        "categories": Counter(category for label in labels for category in label.categories).most_common(),
        "predicted": 0 if samples is None else int(samples.predicted.sum()),
    }
