"""Reading labels from Label Studio's exports and target storage, and from a plain table."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hitl.annotation.labels.records import CATEGORIES, REPEAT, SHOWN, Annotation
from hitl.core.errors import HitlError, unknown
from hitl.core.tables import Row, Table, keyword, read_table, read_text

log = logging.getLogger(__name__)

MAX_EXPLANATION = 10_000  # characters
MAX_FILES = 100_000  # in a folder of answers

_ALIASES = {"sample": "sample_id", "sampleid": "sample_id"}
# A heading with one of these words holds that field, as "Category (if bad)" and "Your comments" do.
_HEADING_WORDS = {"category": "category", "categories": "category", "why": "explanation", "explain": "explanation"} | {
    word + plural: "explanation"
    for word in ("explanation", "reason", "comment", "note", "remark")
    for plural in ("", "s")
}
_OTHER_COLUMNS = {"sample_id", "verdict", "annotator", "lead_time", "was_cancelled", *SHOWN}

Answer = Mapping[str, Any]  # one annotation with the flat exports' field names


class FileAnswers(NamedTuple):
    annotations: list[Annotation]
    blank: set[tuple[str, str]]  # the sample and annotator of each row that has no verdict


def read_answers(
    path: Path, samples: Collection[str] | None = None, categories: Collection[str] = CATEGORIES
) -> FileAnswers:
    """Every answer in a file, or an error that names the first row that cannot be read.

    A sample outside `samples` is an error. A category outside `categories` is kept, with a warning.
    """
    spellings = {sample.casefold(): sample for sample in samples or ()}
    annotations, unfinished, blank = [], [], set()
    for place, answer in _answers_in(path):
        try:
            annotation = to_annotation(answer)
            if annotation and samples is not None and annotation.sample_id not in samples:
                if annotation.sample_id.casefold() not in spellings:
                    raise HitlError(f"This run has no sample '{annotation.sample_id[:80]}'. Is it another run's file?")
                annotation = replace(annotation, sample_id=spellings[annotation.sample_id.casefold()])
        except HitlError as error:
            raise HitlError(f"{path}, {place}: {error} No label was taken from this file.") from None
        if annotation:
            annotations.append(annotation)
            continue
        sample_id = _text(answer.get("sample_id"))
        blank.add((spellings.get(sample_id.casefold(), sample_id), _text(answer.get("annotator"))))
        if (answer.get("category") or answer.get("explanation")) and not _skipped(answer):
            unfinished.append(place)
    if unfinished:
        log.warning("%s: left out %d with no verdict, the first at %s.", path, len(unfinished), unfinished[0])
    if new := {category for annotation in annotations for category in annotation.categories} - set(categories):
        log.warning("%s adds categories: %s. Correct the file if one is a misspelling.", path, ", ".join(sorted(new)))
    return FileAnswers(_told_apart(annotations), blank)


def answers_to(task: Mapping[str, Any]) -> Iterator[Answer]:
    """The annotations of a task in Label Studio's full JSON form. Its drafts and predictions are not answers."""
    for annotation in task.get("annotations") or ():
        fields: dict[str, list[str]] = {}
        for item in annotation.get("result") or ():
            fields.setdefault(item.get("from_name"), []).extend(_texts(item.get("value")))
        person = annotation.get("completed_by")
        yield {
            **annotation,
            **{name: fields.get(name) for name in ("verdict", "category", "explanation")},
            "sample_id": task["data"].get("sample_id"),
            "annotation_id": annotation.get("id"),
            "annotator": person.get("id") if isinstance(person, dict) else person,
        }


def to_annotation(answer: Answer) -> Annotation | None:
    """None for a skip, and for a task that has no verdict yet."""
    verdicts = _texts(answer.get("verdict"))
    if not verdicts or _skipped(answer):
        return None
    verdict = keyword(" ".join(verdicts)[:80])
    if verdict not in ("good", "bad"):
        raise unknown("verdict", ", ".join(verdicts)[:80], ["good", "bad"])
    sample_id = _text(answer.get("sample_id"))
    if not sample_id:
        raise HitlError("There is a verdict but no sample_id.")
    explanation = "\n".join(_texts(answer.get("explanation")))
    if len(explanation) > MAX_EXPLANATION:
        raise HitlError(f"The explanation is longer than {MAX_EXPLANATION:,} characters. Shorten it.")
    names = (keyword(part) for text in _texts(answer.get("category")) for part in re.split(r"[,;|\n]", text))
    created, number = _time(answer.get("created_at")), _text(answer.get("annotation_id")).removesuffix(".0")
    seconds = answer.get("lead_time")
    return Annotation(
        sample_id=sample_id,
        verdict="bad" if verdict == "bad" else "good",
        categories=tuple(dict.fromkeys(filter(None, names))) if verdict == "bad" else (),
        explanation=explanation or None,
        annotator=_text(answer.get("annotator")),
        seconds=float(seconds) if isinstance(seconds, int | float) and 0 <= seconds < math.inf else None,
        key=f"{created}/{number}" if created and number else "",
        updated=_time(answer.get("updated_at")) if created and number else "",
    )


def _answers_in(path: Path) -> list[tuple[str, Answer]]:
    """Each answer, with the words that tell a person where in the file it is."""
    if path.is_dir():
        return _folder_answers(path)
    if path.suffix.lower() == ".json" or (not path.suffix and re.match(r'\s*(\[\s*)?\{\s*"', read_text(path))):
        return _json_answers(path)
    table = read_table(path, ["sample_id", "verdict"], _ALIASES)
    seconds = table.numbers("lead_time") if "lead_time" in table.columns else [None] * len(table.rows)
    _warn_of_unread_columns(table)
    fields = {column: field for column in table.columns if (field := _field_of(column))}

    def joined(row: Row, field: str) -> list[str]:
        return [text for column, its in fields.items() if its == field for text in _texts(row.cells[column])]

    return [
        (f"row {row.number}", {**row.cells, "lead_time": time} | {name: joined(row, name) for name in fields.values()})
        for row, time in zip(table.rows, seconds, strict=True)
    ]


def _field_of(column: str) -> str | None:
    if column in _OTHER_COLUMNS or column.endswith(("comment_count", "comment_authors")):
        return None
    return next((_HEADING_WORDS[word] for word in column.split("_") if word in _HEADING_WORDS), None)


def _warn_of_unread_columns(table: Table) -> None:
    if "annotation_id" in table.columns:  # an export, which has a column for each of a task's data
        return
    others = [column for column in table.columns if column not in _OTHER_COLUMNS and not _field_of(column)]
    if filled := [column for column in others if any(row.cells[column] for row in table.rows)]:
        log.warning("%s: these columns are not read: %s.", table.path, ", ".join(filled))


def _folder_answers(folder: Path) -> list[tuple[str, Answer]]:
    """Label Studio's target storage names each file by a number, with or without '.json'."""
    found = (path for path in folder.rglob("[0-9]*") if re.fullmatch(r"\d+(\.json)?", path.name) and path.is_file())
    files = sorted(islice(found, MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise HitlError(f"{folder} holds more than {MAX_FILES:,} answers. Import its subfolders one by one.")
    files = sorted({*files, *folder.glob("[!.]*.json")})
    if not files:
        raise HitlError(f"{folder} is a folder with none of Label Studio's JSON files. Name a table by its own path.")
    return [(f"{file.relative_to(folder)}, {place}", answer) for file in files for place, answer in _json_answers(file)]


def _json_answers(path: Path) -> list[tuple[str, Answer]]:
    try:
        document = json.loads(read_text(path))
    except ValueError as error:
        raise HitlError(f"{path} is not valid JSON: {error}. Export it again.") from None
    except RecursionError:
        raise HitlError(f"{path} is nested too deeply to be a Label Studio export.") from None
    entries = document.get("tasks", [document]) if isinstance(document, dict) else document
    answers: list[tuple[str, Answer]] = []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        try:
            if "result" in entry and "task" in entry:  # target storage puts the task inside its annotation
                entry = {"data": entry["task"]["data"], "annotations": [entry]}
            flat = {_ALIASES.get(keyword(name), keyword(name)): value for name, value in entry.items()}
            flat = {_field_of(name) or name: value for name, value in flat.items()} | flat
            found = [flat] if "sample_id" in flat else list(answers_to(entry))
            sample_id = flat["sample_id"] if "sample_id" in flat else entry["data"]["sample_id"]
        except (AttributeError, KeyError, TypeError):
            raise HitlError(
                f"{path}, row {number} of the list: this is not a Label Studio task with a sample_id. "
                "Export the project as JSON, JSON-MIN, CSV or TSV."
            ) from None
        answers += [(f"row {number} of the list (sample {_text(sample_id)[:80]})", answer) for answer in found]
    return answers


def _told_apart(annotations: list[Annotation]) -> list[Annotation]:
    """Drop repeated rows, and number the differing answers under one name, so that each is kept."""
    counts: Counter[tuple[str, str]] = Counter()
    distinct = []
    for annotation in dict.fromkeys(annotations):
        identity = annotation.sample_id, annotation.key or annotation.annotator
        counts[identity] += 1
        suffix = f"{REPEAT}{counts[identity]}" if counts[identity] > 1 else ""
        key = annotation.key and annotation.key + suffix
        distinct.append(replace(annotation, annotator=annotation.annotator + suffix, key=key))
    return distinct


def _skipped(answer: Answer) -> bool:
    return keyword(_text(answer.get("was_cancelled"))) in ("true", "1")


def _texts(value: Any) -> list[str]:
    """A field's values. Exports write one as a string, and several as a list, an object, or the JSON of either."""
    if isinstance(value, str) and re.match(r'\["|\{\s*"(choices|text)"', value):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return [value]
    if isinstance(value, dict):
        value = value.get("choices") or value.get("text")
    return [text for item in (value if isinstance(value, list) else [value]) if (text := _text(item))]


def _text(value: Any) -> str:
    return "" if value is None else str(value).replace("\r\n", "\n").strip()


def _time(value: Any) -> str:
    try:
        return datetime.fromisoformat(_text(value)).isoformat(timespec="microseconds")
    except ValueError:
        return ""
