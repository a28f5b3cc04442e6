"""What the `hitl label` commands print about a run's labels."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from hitl.cli.output import print_json
from hitl.core.terminal import plain

if TYPE_CHECKING:
    from hitl.annotation.labels.conflicts import Conflict
    from hitl.annotation.labels.store import Changes, LabelStore
    from hitl.annotation.labels.votes import Agreement

MAX_CONFLICTS = 50  # on the terminal


def report_changes(folder: Path, store: "LabelStore", changes: "Changes", json: bool) -> None:
    if not json:
        print(f"Answers: {changes.added} added, {changes.edited} edited, {changes.deleted} withdrawn.")
        if changes.edited or changes.deleted:
            print(f"To bring back the earlier answers: hitl label restore {folder}")
    report(folder, store, json, **asdict(changes))


def report(folder: Path, store: "LabelStore", json: bool, **more: object) -> None:
    from hitl.annotation.labels.conflicts import open_conflicts
    from hitl.storage.ratings import Ratings

    labels, agreement, conflicts = store.labels(), store.agreement(), open_conflicts(store)
    bad, sources, seconds = sum(label.verdict == "bad" for label in labels), store.sources(), store.seconds_spent()
    deciding = store.deciding_labels()
    set_aside, verdicts = len(labels) - len(deciding), {label.verdict for label in deciding}
    synced = max((sync.at for sync in store.syncs().values()), default=None)
    rated = {source: len(clips) for source, clips in Ratings(folder).by_source().items()}
    if json:
        counts = {"labels": len(labels), "bad": bad, "set_aside": set_aside, "sources": sources, "seconds": seconds}
        disagreements = {
            "agreement": agreement and asdict(agreement),
            "conflicts": [conflict.sample_id for conflict in conflicts],
            "conflict_details": list(map(asdict, conflicts)),
        }
        print_json(counts | {"last_synced": synced, "rated_clips": rated} | disagreements | more)
        return
    print(f"Labels: {len(labels)}, of which {bad} bad. Labelling time on record: {seconds / 60:.1f} min.")
    for source, count in sources.items():
        print(f"  {count} from {plain(source)}")
    for source, count in rated.items():
        print(f"Ratings of {count} recorded clips from {plain(source)}")
    if synced:
        print(f"Last synced with Label Studio: {datetime.fromisoformat(synced).astimezone():%Y-%m-%d %H:%M:%S %Z}.")
    if set_aside:
        print(f"People's labels decide what is bad. The {set_aside} simulated ones are set aside.")
    print_disagreements(agreement, conflicts)
    if conflicts:
        print(f"To settle one: hitl label settle {folder} SAMPLE good (or bad)")
    if any(link.startswith("http://127.0.0.1") for conflict in conflicts for link in conflict.links):
        print(f"The private server's links work while this runs: hitl label studio {folder}")
    if len(verdicts) == 1:
        print(f"Every label that decides is {deciding[0].verdict}. Learning what to avoid takes some of each kind.")
    if labels:
        print(f"To learn from the labels: hitl run {folder}")


def print_disagreements(agreement: "Agreement | None", conflicts: list["Conflict"]) -> None:
    if agreement:
        alpha = "" if agreement.alpha is None else f", Krippendorff's alpha {agreement.alpha:.2f}"
        print(f"Agreement: {agreement.observed:.0%}{alpha}. Samples with several answers: {agreement.samples}.")
    if conflicts:
        print(f"Conflicts: {len(conflicts)}. The majority decides, and a tie is bad.")
    for conflict in conflicts[:MAX_CONFLICTS]:
        print(" ", *map(plain, (conflict.sample_id, *conflict.links)))
        for answer in conflict.answers:
            print("   ", plain(answer.in_words()))
    if conflicts[MAX_CONFLICTS:]:
        print("  --json prints the others.")
