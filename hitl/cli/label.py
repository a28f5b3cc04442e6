"""`hitl label`: label in Label Studio, read files of labels, and withdraw or restore answers."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App

from hitl.cli.label_report import print_disagreements, report, report_changes
from hitl.cli.output import Json, print_json, print_table
from hitl.cli.ratings import import_ratings
from hitl.cli.run import RunFolder, Switch, Texts, Trust
from hitl.core.errors import HitlError, unknown

if TYPE_CHECKING:
    from hitl.annotation.labels.store import LabelStore, Selector

app = App(name="label", help="Label a run's flagged samples in Label Studio, or from a file.")


@app.command
def studio(
    folder: RunFolder,
    /,
    *,
    url: str | None = None,
    port: int | None = None,
    annotators: int | None = None,
    category: Texts = None,
    once: Switch = False,
    new_project: Switch = False,
    moved: Switch = False,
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
        Start a new project for the tasks that have no label, as after the run's project was deleted. Answers in the
        earlier one still reach the run.
    moved
        Keep the project of a run that came here from another folder or machine, and is not in use there.
    """
    from hitl.annotation.studio.labeller import StudioLabeller
    from hitl.annotation.studio.session import follow
    from hitl.run import load
    from hitl.training.labellers import categories_of, flagged_tasks

    run = load(folder, trust=trust)
    tasks, categories = flagged_tasks(run), categories_of(run, *category or ())
    with StudioLabeller(
        run.path,
        run.labels,
        categories,
        url=url,
        port=port,
        annotators=annotators,
        new_project=new_project,
        moved=moved,
    ) as labeller:
        labeller.submit(tasks)
        if not once:
            follow(labeller)
        report(run.path, run.labels, json, url=labeller.address)


@app.command
def done(folder: RunFolder, /, *, json: Json = False) -> None:
    """Let a run that waits for labels, now or when it is next started, carry on with those that it has."""
    from hitl.annotation.studio.catch_up import catch_up
    from hitl.storage.folder import Folder
    from hitl.training.labellers import stop_waiting

    run = Folder(folder)
    catch_up(folder, run.labels)
    if not run.labels.labels():
        raise HitlError(f"{folder} has no label to carry on with. Give some with: hitl label studio {folder}")
    stop_waiting(run)
    report(folder, run.labels, json)


@app.command
def sheet(folder: RunFolder, /, *, trust: Trust = False, json: Json = False) -> None:
    """Write a blank sheet, the clips and Label Studio's task files into any run. A sheet that exists is kept."""
    from hitl.annotation.labels.file_labeller import FileLabeller
    from hitl.run import load
    from hitl.training.labellers import categories_of, flagged_tasks

    run = load(folder, trust=trust)
    files, tasks = FileLabeller(run.path, run.labels, categories_of(run)), flagged_tasks(run)
    files.submit(tasks)
    sheets = list(map(str, files.sheets()))
    if json:
        print_json({"samples": len(tasks), "sheets": sheets, "clips": str(run.path / "clips")})
    else:
        print(f"Fill in {' and '.join(sheets)}. The {len(tasks)} clips are in {run.path / 'clips'}.")
        print(f"Then run: hitl label import {folder} FILE")


@app.command
def settle(
    folder: RunFolder,
    sample: str,
    verdict: Literal["good", "bad"],
    /,
    *,
    category: Texts = None,
    explanation: str | None = None,
    json: Json = False,
) -> None:
    """Decide a sample that people disagree on. `withdraw --source settled` opens it again.

    Parameters
    ----------
    category
        One more than those who gave this verdict chose. May be repeated.
    explanation
        Words to add to theirs.
    """
    from hitl.annotation.labels import conflicts
    from hitl.storage.folder import Folder

    store = Folder(folder).labels
    report_changes(folder, store, conflicts.settle(store, sample, verdict, category or (), explanation), json)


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
        A Label Studio export or target storage, or a table (CSV or .xlsx) of sample_id, verdict, category, explanation.
        Or a table of clip, rating, for the clips of the run's recorded traffic: the higher, the riskier.
    annotator
        Whose answers these are; by default the file's own. A later table under the same name corrects them.
    replace
        Withdraw the imported answers that this file lacks: the annotator's or, with none named, everyone's.
    """
    from hitl.annotation.labels.importing import import_file
    from hitl.run import load
    from hitl.storage.ratings import ratings_table
    from hitl.training.labellers import categories_of, flagged_tasks

    run = load(folder, trust=trust)
    if table := ratings_table(file):
        import_ratings(run, table, annotator, replace, json)
        return
    samples = {task.sample_id for task in flagged_tasks(run)}
    changes = import_file(run.labels, file, samples, categories_of(run), annotator=annotator, replace_earlier=replace)
    report_changes(run.path, run.labels, changes, json)


@app.command
def withdraw(
    folder: RunFolder, /, *samples: str, source: str | None = None, annotator: str | None = None, json: Json = False
) -> None:
    """Withdraw people's answers. They stay in the history, and `restore` brings them back.

    Parameters
    ----------
    samples
        The samples whose answers go; by default all of the source's or annotator's.
    source
        Only from this source, as `status` names it, such as cockpit.
    annotator
        Only this person's.
    """
    from hitl.storage.folder import Folder

    if not (samples or source or annotator):
        raise HitlError("Say which answers to withdraw: name samples, a --source or an --annotator.")
    store = Folder(folder).labels
    if not (changes := store.withdraw(_selector(store, samples, source, annotator))):
        raise HitlError(f"No answer by a person matches. See them with: hitl label status {folder} --history")
    report_changes(folder, store, changes, json)


@app.command
def restore(
    folder: RunFolder,
    /,
    *samples: str,
    source: str | None = None,
    annotator: str | None = None,
    before: int | None = None,
    json: Json = False,
) -> None:
    """Bring back the answers that were last edited or withdrawn.

    Parameters
    ----------
    samples
        Only the answers about these samples.
    source
        Only from this source, as `status --history` names it.
    annotator
        Only this person's.
    before
        Go further back: to before the change with this number in `status --history`. Answers added since stay.
    """
    from hitl.storage.folder import Folder

    store = Folder(folder).labels
    if not (changes := store.restore(_selector(store, samples, source, annotator), before)):
        raise HitlError(f"No edited or withdrawn answer matches. See them with: hitl label status {folder} --history")
    report_changes(folder, store, changes, json)


@app.command
def status(folder: RunFolder, /, *, history: Switch = False, json: Json = False) -> None:
    """Sync with Label Studio, and show a run's labels: their sources, the time spent, agreement and conflicts.

    Parameters
    ----------
    history
        Also list every answer that was ever added, edited or deleted.
    """
    from hitl.annotation.studio.catch_up import catch_up
    from hitl.storage.folder import Folder

    store = Folder(folder).labels
    catch_up(folder, store)
    events = store.history() if history else []
    if events and not json:
        rows = [
            (
                str(e.number),
                e.at[:19],
                e.change,
                e.source,
                e.annotation.sample_id,
                e.annotation.verdict,
                e.annotation.explanation or "",
            )
            for e in events
        ]
        print_table("History", ["No.", "UTC", "Change", "Source", "Sample", "Verdict", "Explanation"], rows)
    report(folder, store, json, **{"history": [asdict(event) for event in events]} if history else {})


@app.command
def check(file: Path, *, json: Json = False) -> None:
    """Show what a file of labels means, without importing it.

    Parameters
    ----------
    file
        A Label Studio export or target storage, or a table (CSV or .xlsx) of sample_id, verdict, category, explanation.
    """
    from hitl.annotation.labels import votes
    from hitl.annotation.labels.conflicts import conflicts_among
    from hitl.annotation.labels.readers import read_answers

    annotations = votes.last_words(read_answers(file).annotations)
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
    print_disagreements(agreement, conflicts_among([(file.name, each) for each in annotations]))


def _selector(store: "LabelStore", samples: Sequence[str], source: str | None, annotator: str | None) -> "Selector":
    from hitl.annotation.labels.store import FILE

    events = store.history()
    answered = {event.annotation.sample_id for event in events}
    sources = {event.source for event in events} | set(store.sources())
    if strays := [sample for sample in samples if sample not in answered]:
        raise HitlError(f"There has never been an answer about '{strays[0][:80]}'. Nothing was changed.")
    if source and sources.isdisjoint((source, FILE + source)):
        raise unknown("source", source, sorted(sources))
    names = {owner: sync.people for owner, sync in store.syncs().items()}
    return lambda owner, answer: (
        (not samples or answer.sample_id in samples)
        and (not source or owner in (source, FILE + source))
        and (
            not annotator
            or annotator in (answer.annotator, names.get(owner, {}).get(answer.annotator))
            or owner == FILE + annotator
        )
    )
