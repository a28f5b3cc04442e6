"""A run's recorded episodes: listing, replaying and discarding them, and marking a moment in one as bad."""

import re
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hitl.annotation.flagging.candidates import samples_of_decision
from hitl.annotation.labels.records import Annotation
from hitl.annotation.labels.store import COCKPIT
from hitl.cockpit import drawing
from hitl.cockpit.captions import listed_name
from hitl.cockpit.messages import Mark, Unmark
from hitl.core.errors import HitlError, unknown
from hitl.envs.steps import ACTORS, GATE, ORACLE, Steps
from hitl.storage.folder import read_json
from hitl.storage.journal import Journal
from hitl.storage.run import StoredRun
from hitl.training.labellers import categories_of
from hitl.training.stages.supervise import TAUGHT

DISCARDED = "discarded/"  # before the name that the file had
_DECISIONS = """
SELECT step, pressed, person, why FROM decisions JOIN episodes ON episodes.id = episode WHERE file = ?
"""


class Recordings:
    """Files are named by their path inside the run, and only those that the run lists can be opened."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.categories = categories_of(run)
        self._marked: list[str] = []  # the sample ids of this session, the latest last
        self._read = lru_cache(maxsize=2)(lambda path, _changed: run.steps([path]))

    def groups(self) -> dict[str, list[str]]:
        """The files under each heading. People's come newest first."""
        folder = self._run.folder
        shown = folder.demonstration_files()[::-1]
        groups = {
            "Supervised by people": folder.supervision_files()[::-1],
            "Demonstrated by people": [path for path in shown if path.name.startswith("person-")],
            "Other demonstrations": [path for path in shown if not path.name.startswith("person-")],
            **{f"Exploration, round {each.number}": [each.file("steps.parquet")] for each in folder.rounds()},
            **{f"Guarded, {path.stem}": [path] for path in folder.guarded_files()[::-1]},
            "Discarded": folder.discarded_files()[::-1],
        }
        root = self._run.path
        return {name: [path.relative_to(root).as_posix() for path in paths] for name, paths in groups.items() if paths}

    def episodes(self, group: str) -> list[dict[str, Any]]:
        """Each episode of a group: where it starts, its lasting name, who drove it when, its length and events."""
        groups = self.groups()
        if group not in groups:
            raise unknown("group of recordings", group, groups)
        listed, driven = [], {entry.pop("file"): entry for entry in Journal(self._run.path).driven_episodes()}
        for file in groups[group]:
            steps = self._load(self._run.path / file)
            entry = driven.get(file.removeprefix(DISCARDED), {})
            source = "Episode" if file.startswith(("rounds/", "guarded/")) else f"{Path(file).stem}, episode"
            for place, (first, closing) in enumerate(steps.bounds.tolist(), 1):
                name = f"Episode {entry['number']}" if entry else f"{source} {place}"
                counts = {kind: int(rows.sum()) for kind, rows in events(steps.table[first:closing]).items()}
                listed.append({"file": file, "row": first, "name": name, "decisions": closing - first} | entry | counts)
        return listed

    def replay(self, file: str, row: int) -> list[dict[str, Any]]:
        """Every decision of the episode that holds `row`."""
        steps = self._open(file, row)
        (first, closing), road = steps.episode_of(row), steps.scene.road
        journalled = Journal(self._run.path).read(_DECISIONS, file.removeprefix(DISCARDED))
        told = {entry.pop("step"): entry for entry in journalled}
        table = steps.table[first:closing]
        kinds = events(table)
        return [
            {
                "row": first + step,
                "vehicles": drawing.motion(steps.scene[first + step], steps.scene[first + step + 1]),
                "proposed": listed_name(road, entry["proposed"]),
                "executed": listed_name(road, entry["executed"]),
                "actor": ACTORS[entry["actor"]],
                "events": [kind for kind, rows in kinds.items() if rows[step]],
                **{name: None if np.isnan(entry[name]) else float(entry[name]) for name in ("risk", "executed_risk")},
                **told.get(step, {}),
            }
            for step, entry in enumerate(table)
        ]

    def discard(self, file: str) -> str:
        """Move a person's episode to where nothing learns from it, and return its new name."""
        self._require(file)
        name, root = Path(file).name, self._run.path
        if file.startswith(DISCARDED) or not name.startswith("person-"):
            raise HitlError("Only an episode from the cockpit can be discarded, and only once.")
        learned = [read_json(path)["demonstrations"] for path in root.glob("rounds/*/clone.json")]
        learned += [read_json(path) for path in root.glob(f"rounds/*/{TAUGHT}")]
        if any(name in names for names in learned):
            raise HitlError("The agent has already been trained on this episode, so discarding it would undo nothing.")
        return self._move(file, DISCARDED + file)

    def restore(self, file: str) -> str:
        self._require(file)
        return self._move(file, file.removeprefix(DISCARDED))

    def marks(self, file: str, participant: str) -> list[dict[str, Any]]:
        """The participant's marks on a recording, by row."""
        pattern = re.compile(rf"{re.escape(_sample_prefix(file))}-(\d+)-[a-z]", re.IGNORECASE)
        found = [
            {"row": int(at[1]), "explanation": mark.explanation or "", "category": next(iter(mark.categories), "")}
            for mark in self._marks_by(participant)
            if (at := pattern.match(mark.sample_id))
        ]
        return sorted(found, key=lambda mark: mark["row"])

    def mark(self, mark: Mark, participant: str) -> str:
        """Store a sample of the moment and a bad label for it. Returns the moment in words."""
        if mark.category not in (None, "", *self.categories):
            raise unknown("category", str(mark.category), self.categories)
        steps, row = self._open(mark.file, mark.row), mark.row
        prefix = _sample_prefix(mark.file)
        why, taken = "Marked as bad in the cockpit.", [steps.table["executed"][row]]
        sample = samples_of_decision(steps, row, taken, self._run.physics, why, prefix)
        sample.save(self._run.path / "samples" / f"{sample.ids[0]}.parquet")
        earlier = (label for label in self._marks_by(participant) if label.sample_id == sample.ids[0])
        label = next(earlier, Annotation(sample.ids[0], "bad", annotator=participant))
        if mark.category is not None:
            label = replace(label, categories=(mark.category,) if mark.category else ())
        if mark.explanation is not None:
            label = replace(label, explanation=mark.explanation.strip() or None)
        self._run.labels.add(COCKPIT, [label])
        self._marked.append(label.sample_id)
        return sample.tasks()[0].summary

    def unmark(self, unmark: Unmark, participant: str) -> bool:
        """Whether there was a mark to withdraw. Its sample stays, so that it can be restored."""
        own = self._marks_by(participant)
        here = f"{_sample_prefix(unmark.file)}-{unmark.row}-" if unmark.file else None
        chosen = [mark for mark in own if here and mark.sample_id.startswith(here)]
        chosen = chosen or [mark for sample in self._marked for mark in own if mark.sample_id == sample][-1:]
        return bool(self._run.labels.withdraw(lambda source, mark: source == COCKPIT and mark in chosen))

    def begin_session(self) -> None:
        self._marked = []

    def credit_marks(self, old_name: str, new_name: str) -> None:
        """Put this session's marks under another name."""
        made = [mark for mark in self._marks_by(old_name) if mark.sample_id in self._marked]
        if made:
            renamed = [replace(mark, annotator=new_name) for mark in made]
            self._run.labels.add(COCKPIT, renamed, withdraw=lambda source, mark: source == COCKPIT and mark in made)

    def _marks_by(self, participant: str) -> list[Annotation]:
        return [mark for mark in self._run.labels.annotations(COCKPIT) if mark.annotator == participant]

    def _move(self, file: str, to: str) -> str:
        (self._run.path / to).parent.mkdir(parents=True, exist_ok=True)
        (self._run.path / file).rename(self._run.path / to)
        return to

    def _require(self, file: str) -> None:
        if not any(file in files for files in self.groups().values()):
            raise HitlError(f"This run has no recording {file!r}.")

    def _open(self, file: str, row: int) -> Steps:
        self._require(file)
        steps = self._load(self._run.path / file)
        if not 0 <= row < len(steps.table) or row not in steps.decisions:
            raise HitlError(f"{file} has no decision in row {row}.")
        return steps

    def _load(self, path: Path) -> Steps:
        status = path.stat()
        steps = self._read(path, (status.st_mtime_ns, status.st_size))
        assert steps is not None
        return steps


def _sample_prefix(file: str) -> str:
    return "-".join((COCKPIT, *file.removeprefix(DISCARDED).removesuffix(".parquet").split("/")))


def events(table: np.ndarray) -> dict[str, np.ndarray]:
    """Which decisions of one episode are overrides by the gate, the start of a takeover, or a crash."""
    taken = table["actor"] >= ORACLE
    # A demonstration is a person's from start to end, and nothing scored it, so it holds no takeover.
    starts = taken & ~np.r_[False, taken[:-1]] & ~np.isnan(table["risk"])
    return {"override": table["actor"] == GATE, "takeover": starts, "crash": table["crashed"]}
