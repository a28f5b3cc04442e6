"""The part of `hitl label import` that takes ratings of whole clips."""

from typing import TYPE_CHECKING

from hitl.cli.output import print_json
from hitl.core.errors import HitlError

if TYPE_CHECKING:
    from hitl.core.tables import Table
    from hitl.storage.run import StoredRun


def import_ratings(run: "StoredRun", table: "Table", annotator: str | None, replace: bool, json: bool) -> None:
    from hitl.storage.scenarios import recording_of
    from hitl.world_model.predictor.rated import FEWEST_CLIPS

    if (recording := recording_of(run.scenario)) is None:
        raise HitlError(
            f"{table.path} rates recorded clips, and {run.path} drives {run.config.scenario.name}. "
            "Start a run on the rated tracks with: hitl run NEW_FOLDER --scenario TRACKS"
        )
    added = run.ratings.add(table, set(recording.clips.tolist()), annotator, replace)
    model, rated = run.rating_model(), len(run.ratings.means())
    if json:
        print_json({"added": added, "clips": rated, "ratings": model and model.quality})
        return
    print(f"Ratings: {added:,} imported. Clips rated: {rated:,}.")
    if model is None:
        print(f"They are kept. Learning from them takes {FEWEST_CLIPS} clips that differ, with ratings that differ.")
        return
    print(f"On left-out clips: rank correlation {model.quality['spearman']:.2f}, typical error {model.error:.2g}.")
    print(*model.quality["findings"] or ["No one measure goes with the ratings beyond chance."], sep="\n")
    print(f"The gate now objects to moments that it expects to be rated {model.limit:.3g} or more.")
    print(f"To teach the agent too: hitl run {run.path}")
