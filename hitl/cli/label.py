"""`hitl label`: label in Label Studio, and read files of labels."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from hitl.cli.output import Json, plain, print_json, print_table
from hitl.cli.run import RunFolder, Trust

if TYPE_CHECKING:
    from hitl.annotation.labels.store import LabelStore
    from hitl.annotation.labels.votes import Agreement

app = App(name="label", help="Label a run's flagged samples in Label Studio, or from a file.")


Switch = Annotated[bool, Parameter(negative="")]


@app.command
def studio(
    folder: RunFolder,
    /,
    *,
    url: str | None = None,
    port: int | None = None,
    annotators: int | None = None,
    category: Annotated[list[str] | None, Parameter(negative="")] = None,
    once: Switch = False,
    new_project: Switch = False,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Label a run in Label Studio, saving answers as they arrive until Ctrl+C.

    Parameters
    ----------
    url
        A team's server, with its token in LABEL_STUDIO_API_KEY. By default LABEL_STUDIO_URL, or a private server.
    port
        The private server's port; by default the one it had last.
    annotators
        How many people see each task.
    category
        A further category to offer. May be repeated.
    once
        Send the tasks, pull the answers and exit.
    new_project
        Start a new project for the tasks that have no label, as after the run's project was deleted.
    """
    from hitl.annotation.studio.labeller import StudioLabeller
    from hitl.run import load
    from hitl.training.labellers import categories_of, flagged_tasks

    run = load(folder, trust=trust)
    tasks, categories = flagged_tasks(run), categories_of(run, *category or ())
    with StudioLabeller(
        run.path, run.labels, categories, url=url, port=port, annotators=annotators, new_project=new_project
    ) as labeller:
        labeller.submit(tasks)
        if not once:
            with suppress(KeyboardInterrupt):
                labeller.follow(until_done=False)
        _report(run.path, run.labels, json, url=labeller.address)


@app.command(name="import")
def import_(
    folder: RunFolder,
    file: Path,
    /,
    *,
    annotator: str | None = None,
    replace: Switch = False,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Add a file's labels to a run: all of them, or none if a row cannot be read.

    Parameters
    ----------
    file
        A Label Studio export (JSON, JSON_MIN, CSV or TSV), or a table of sample_id, verdict, category, explanation.
    annotator
        Whose answers these are; by default the file's name. A later table under the same name corrects them.
    replace
        Withdraw the answers from earlier imports that this file lacks. They stay in the history.
    """
    from hitl.annotation.labels.readers import import_file
    from hitl.run import load
    from hitl.training.labellers import categories_of, flagged_tasks

    run = load(folder, trust=trust)
    samples = {task.sample_id for task in flagged_tasks(run)}
    changes = import_file(run.labels, file, samples, categories_of(run), annotator=annotator, replace_earlier=replace)
    if not json:
        print(f"Answers: {changes.added} added, {changes.edited} edited, {changes.deleted} withdrawn.")
    _report(run.path, run.labels, json, **asdict(changes))


@app.command
def status(folder: RunFolder, /, *, history: Switch = False, json: Json = False) -> None:
    """Show a run's labels: their sources, the time spent, agreement and conflicts.

    Parameters
    ----------
    history
        Also list every answer that was ever added, edited or deleted.
    """
    from hitl.storage.folder import Folder

    store = Folder(folder).labels
    events = store.history() if history else []
    if events and not json:
        rows = [
            (
                e.at[:19],
                e.change,
                e.source,
                e.annotation.sample_id,
                e.annotation.verdict,
                e.annotation.explanation or "",
            )
            for e in events
        ]
        print_table("History", ["UTC", "Change", "Source", "Sample", "Verdict", "Explanation"], rows)
    _report(folder, store, json, **{"history": [asdict(event) for event in events]} if history else {})


@app.command
def check(file: Path, *, json: Json = False) -> None:
    """Show what a file of labels means, without importing it.

    Parameters
    ----------
    file
        A Label Studio export (JSON, JSON_MIN, CSV or TSV), or a table of sample_id, verdict, category, explanation.
    """
    from hitl.annotation.labels import votes
    from hitl.annotation.labels.readers import read_annotations

    annotations = read_annotations(file)
    labels, conflicts, agreement = votes.merge(annotations), votes.conflicts(annotations), votes.agreement(annotations)
    if json:
        print_json(
            {
                "labels": [asdict(label) for label in labels],
                "conflicts": conflicts,
                "agreement": agreement and asdict(agreement),
            }
        )
        return
    rows = [(label.sample_id, label.verdict, ", ".join(label.categories), label.explanation or "") for label in labels]
    print_table(f"{len(labels)} labels", ["Sample", "Verdict", "Categories", "Explanation"], rows)
    _print_disagreements(agreement, conflicts)


def _report(folder: Path, store: "LabelStore", json: bool, **more: object) -> None:
    labels, agreement, conflicts = store.labels(), store.agreement(), store.conflicts()
    bad, sources, seconds = sum(label.verdict == "bad" for label in labels), store.sources(), store.seconds_spent()
    if json:
        counts = {"labels": len(labels), "bad": bad, "sources": sources, "seconds": seconds}
        print_json(counts | {"agreement": agreement and asdict(agreement), "conflicts": conflicts} | more)
        return
    print(f"Labels: {len(labels)}, of which {bad} bad. Labelling time on record: {seconds / 60:.1f} min.")
    for source, count in sources.items():
        print(f"  {count} from {plain(source)}")
    _print_disagreements(agreement, conflicts)
    if labels and bad in (0, len(labels)):
        print(f"Every label is {labels[0].verdict}. Learning what to avoid takes some of each kind.")
    if labels:
        print(f"To learn from the labels: hitl run {folder}")


def _print_disagreements(agreement: "Agreement | None", conflicts: list[str]) -> None:
    if agreement:
        alpha = "" if agreement.alpha is None else f", Krippendorff's alpha {agreement.alpha:.2f}"
        print(f"Agreement: {agreement.observed:.0%}{alpha}. Samples with several answers: {agreement.samples}.")
    if conflicts:
        print(f"Conflicts (the majority decides, and a tie is bad): {plain(', '.join(conflicts))}")
