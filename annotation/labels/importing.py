"""Adding a file's answers to a run: whose they are, and which earlier answers they correct."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from hitl.annotation.labels.readers import read_answers
from hitl.annotation.labels.records import CATEGORIES, REPEAT, Annotation
from hitl.annotation.labels.store import FILE, Changes, LabelStore
from hitl.annotation.labels.votes import last_words
from hitl.core.errors import HitlError

log = logging.getLogger(__name__)


def import_file(
    store: LabelStore,
    path: Path,
    samples: Collection[str],
    categories: Collection[str] = CATEGORIES,
    *,
    annotator: str | None = None,
    replace_earlier: bool = False,
) -> Changes:
    """Add a file's answers to a store, all or none.

    A table corrects what was imported earlier from the same place, or under the same `annotator`, and a row whose
    verdict was cleared withdraws it. `replace_earlier` withdraws what the file lacks: of that annotator's answers or,
    with none named, of all that were imported.
    """
    annotations, blank = read_answers(path, samples, categories)
    # Only here is it certain that two answers by Label Studio's user 1 are from one server, and so one person.
    outdated = {each.key for each in set(annotations) - set(last_words(annotations)) if each.key}
    annotations = [each for each in annotations if each.key not in outdated]
    fingerprint = _fingerprint(path, store.path.parent)
    source = FILE + annotator if annotator else _source_of(store, path, fingerprint, annotations)
    answered = set(map(_row_of, annotations))
    cleared = blank - answered
    if not annotator and not replace_earlier:
        _require_same_sheet(path, store.annotations(source), annotations, cleared)

    def superseded(owner: str, old: Annotation) -> bool:
        if old.key in outdated and owner.startswith(FILE):
            return True
        if replace_earlier:
            return owner == source if annotator else owner.startswith(FILE)
        return owner == source and (_row_of(old) in cleared or (not old.key and _row_of(old) in answered))

    if annotations and not annotator:
        store.remember_file(fingerprint, source)
    changes = store.add(source, annotations, withdraw=superseded)
    if not annotations and not changes:
        raise HitlError(f"{path} holds no verdicts. Fill in good or bad, or export again after labelling.")
    return changes


def _row_of(annotation: Annotation) -> tuple[str, str]:
    return annotation.sample_id, annotation.annotator.partition(REPEAT)[0]


def _fingerprint(path: Path, run: Path) -> str:
    """Of where a file lies. A sheet inside the run is the same one after the run has moved."""
    path, run = path.resolve(), run.resolve()
    place = path.relative_to(run) if path.is_relative_to(run) else path
    return hashlib.sha256(bytes(place)).hexdigest()


def _source_of(store: LabelStore, path: Path, fingerprint: str, annotations: Sequence[Annotation]) -> str:
    """The file's name, with as many of its folders as tell it from other files of that name."""
    known = store.file_sources()
    if fingerprint in known:
        return known[fingerprint]
    parts = path.resolve().parts
    names = ["/".join(parts[-depth:]) for depth in range(1, len(parts))]
    for name in [*names, f"{path.name} ({fingerprint[:8]})"]:
        # A source whose file is not on record is taken for this file's only if no answer of it could be lost.
        if FILE + name not in known.values() and set(store.annotations(FILE + name)) <= set(annotations):
            break
    if name != path.name and annotations:
        log.warning(
            "Another %s was imported before, so this one is a second opinion, from %s. To correct the first instead, "
            "withdraw this source and import with --annotator %s.",
            path.name,
            FILE + name,
            path.name,
        )
    return FILE + name


def _require_same_sheet(
    path: Path, earlier: Sequence[Annotation], annotations: Sequence[Annotation], cleared: Collection[tuple[str, str]]
) -> None:
    """Two people who share out a sheet may save their copies to one place, each with the other's rows blank."""
    before, now = set(map(_row_of, earlier)), set(map(_row_of, annotations))
    if now - before and 2 * len(before.intersection(cleared)) > max(len(before), 2):
        raise HitlError(
            f"{path} leaves blank most of what was imported from there before, so it may be another person's sheet. "
            "Say whose it is with --annotator NAME. For a correction, use the name that `hitl label status` shows "
            f"after '{FILE}'."
        )
