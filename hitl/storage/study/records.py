"""A study's folder in the run: its design as it was begun, who has done which steps, and the table of trials."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hitl.core.errors import HitlError
from hitl.core.tables import write_csv
from hitl.storage.config import parse_as
from hitl.storage.folder import Folder, read_json, reading, write_json
from hitl.storage.journal import Journal
from hitl.storage.ratings import Ratings
from hitl.storage.study.columns import COLUMNS
from hitl.storage.study.design import Study
from hitl.storage.study.schedule import PRACTICE, QuestionStep, Step, TrialStep, schedule

Row = dict[str, Any]

_TABLES = """
CREATE TABLE IF NOT EXISTS participants (id INTEGER PRIMARY KEY, at TEXT, name TEXT UNIQUE, scripted INTEGER);
CREATE TABLE IF NOT EXISTS attempts (id INTEGER PRIMARY KEY, at TEXT, participant TEXT, step INTEGER, episode INTEGER);
CREATE TABLE IF NOT EXISTS completed (
    id INTEGER PRIMARY KEY, at TEXT, participant TEXT, step INTEGER, outcome TEXT, UNIQUE (participant, step)
);
"""
_LEARNED = ("predictor.json", "world_model.json", "world_model.safetensors", "calibration.json")


@dataclass(frozen=True)
class Participant:
    name: str
    scripted: bool  # a program, not a person
    steps: list[Step]


class StudyRecords:
    """A step is known by its place in the participant's schedule, which is why a begun design cannot change."""

    def __init__(self, path: Path) -> None:
        self.path, self.table = path, path / "trials.csv"
        self.journal, self._manifest = Journal(path, _TABLES), read_json(path / "study.json")
        with reading(path / "study.json"):
            self.study = parse_as(Study, self._manifest["design"])

    @staticmethod
    def of_run(run_path: Path) -> list["StudyRecords"]:
        return [StudyRecords(file.parent) for file in sorted(run_path.glob("studies/[!.]*/study.json"))]

    @staticmethod
    def open(run: Folder, study: Study) -> "StudyRecords":
        """Begin the study, or go on with it if all is as its earlier participants had it."""
        path = run.path / "studies" / study.name
        manifest = {"design": study.model_dump(mode="json"), "trained": _fingerprint(run), "policies": {}}
        if (path / "study.json").exists():
            stored = StudyRecords(path)
            changed = [name for name in Study.model_fields if getattr(study, name) != getattr(stored.study, name)]
            if not changed and stored._manifest["trained"] == manifest["trained"]:
                return stored
            if stored.participants():
                what = f"its {' and '.join(changed)} changed" if changed else "the run has been trained further"
                undo = f"Put back what {path / 'study.json'} holds" if changed else "Go on in a copy from before that"
                raise HitlError(
                    f"The study {study.name} has participants, and since they began {what}. "
                    f"{undo}, or give the study another name to begin anew."
                )
        write_json(path / "study.json", manifest)
        return StudyRecords(path)

    @property
    def policies(self) -> dict[str, dict[str, Any]]:
        """The tuned `variant` and `threshold` of each condition's takeover policy."""
        return self._manifest["policies"]

    def keep_policy(self, condition: str, variant: str, threshold: float) -> None:
        self.policies[condition] = {"variant": variant, "threshold": threshold}
        write_json(self.path / "study.json", self._manifest)

    def participants(self) -> list[Participant]:
        """People and scripted participants are counterbalanced apart, so a scripted pilot upsets nobody's order."""
        query = "SELECT *, ROW_NUMBER() OVER (PARTITION BY scripted ORDER BY id) AS place FROM participants ORDER BY id"
        return [
            Participant(row["name"], bool(row["scripted"]), schedule(self.study, row["place"] - 1))
            for row in self.journal.read(query)
        ]

    def enrol(self, name: str, scripted: bool) -> Participant:
        """A name that is known, in whatever case, is that participant coming back."""
        known = {each.name.casefold(): each for each in self.participants()}
        if name.casefold() not in known:
            self.journal.add("participants", {"name": name, "scripted": scripted})
            return self.participants()[-1]
        if known[name.casefold()].scripted != scripted:
            raise HitlError("A person and a scripted participant cannot share a code. Use another.")
        return known[name.casefold()]

    def completed(self, participant: Participant) -> list[Row]:
        """The outcome of each step that they have done. The next step is the one after these."""
        query = "SELECT at, outcome FROM completed WHERE participant = ? ORDER BY step"
        return [row | {"outcome": json.loads(row["outcome"])} for row in self.journal.read(query, participant.name)]

    def note_attempt(self, participant: Participant, step: int, episode: int) -> None:
        self.journal.add("attempts", {"participant": participant.name, "step": step, "episode": episode})

    def attempts(self, participant: Participant, step: int) -> int:
        query = "SELECT id FROM attempts WHERE participant = ? AND step = ?"
        return len(self.journal.read(query, participant.name, step))

    def complete(self, participant: Participant, step: int, outcome: Mapping[str, Any]) -> None:
        self.journal.add("completed", {"participant": participant.name, "step": step, "outcome": json.dumps(outcome)})

    def rows(self) -> list[Row]:
        """One for each participant, condition and finished trial. Practice is left out."""
        return [row for participant in self.participants() for row in self._rows_of(participant)]

    def write_table(self) -> None:
        columns = [*COLUMNS, *(question.name for question in self.study.questions)]
        write_csv(self.table, columns, ([_cell(row.get(name)) for name in columns] for row in self.rows()))

    def _rows_of(self, participant: Participant) -> Iterator[Row]:
        done = list(zip(participant.steps, self.completed(participant), strict=False))
        answered = [(step, entry["outcome"]) for step, entry in done if isinstance(step, QuestionStep)]
        for step, entry in done:
            if not isinstance(step, TrialStep) or step.block == PRACTICE:
                continue
            condition = step.condition
            row: Row = {"participant": participant.name, "scripted": participant.scripted, "block": step.block}
            row |= {"condition": condition.name, "mode": condition.mode, "reasons": condition.reasons}
            row["policy"] = condition.policy if condition.mode == "intervention" else None
            row |= {"position": step.position, "trial": self.study.trial_names[step.trial]}
            row |= {"hazards": " ".join(self.study.trials[step.trial].hazards), "finished_at": entry["at"]}
            for asked, answers in answered:
                if asked.block in (None, step.block) and asked.position in (None, step.position):
                    row |= answers
            yield row | entry["outcome"]


def _cell(value: Any) -> Any:
    """True and false as 1 and 0, which every statistics package can average."""
    return int(value) if isinstance(value, bool) else value


def _fingerprint(run: Folder) -> str:
    """Of all that decides how the agent and the gate behave."""
    digest = hashlib.sha256(Ratings(run.path).digest().encode())
    for path in filter(None, (run.latest_agent(), *map(run.latest, _LEARNED))):
        digest.update(path.read_bytes())
    return digest.hexdigest()
