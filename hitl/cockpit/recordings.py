"""A run's recorded episodes: listing them, replaying one, and marking a moment in one as bad."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from hitl.annotation.flagging.candidates import samples_of_decision
from hitl.annotation.labels.records import Annotation
from hitl.annotation.labels.store import COCKPIT
from hitl.cockpit import drawing
from hitl.cockpit.messages import Mark, Unmark
from hitl.core.errors import HitlError, unknown
from hitl.envs.steps import ACTORS, GATE, ORACLE, Steps
from hitl.storage.journal import Journal
from hitl.storage.run import StoredRun
from hitl.training.labellers import categories_of
from hitl.world_model.language.descriptions import describe

_DECISIONS = """
SELECT step, pressed, person, why FROM decisions JOIN episodes ON episodes.id = episode WHERE file = ?
"""


class Recordings:
    """Files are named by their path inside the run, and only those that the run lists can be opened."""

    def __init__(self, run: StoredRun) -> None:
        self._run = run
        self.categories = categories_of(run)
        self._marked: list[str] = []  # sample ids, the latest last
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
        }
        root = self._run.path
        return {name: [path.relative_to(root).as_posix() for path in paths] for name, paths in groups.items() if paths}

    def episodes(self, group: str) -> list[dict[str, Any]]:
        """Where each episode of a group starts, its length, and how many of each event it holds."""
        groups = self.groups()
        if group not in groups:
            raise unknown("group of recordings", group, groups)
        listed = []
        for file in groups[group]:
            steps = self._load(self._run.path / file)
            for first, closing in steps.bounds.tolist():
                counts = {kind: int(rows.sum()) for kind, rows in events(steps.table[first:closing]).items()}
                listed.append({"file": file, "row": first, "decisions": closing - first, **counts})
        return listed

    def replay(self, file: str, row: int) -> list[dict[str, Any]]:
        """Every decision of the episode that holds `row`."""
        steps = self._open(file, row)
        (first, closing), names = steps.episode_of(row), steps.scene.road.actions
        told = {entry.pop("step"): entry for entry in Journal(self._run.path).read(_DECISIONS, file)}
        table = steps.table[first:closing]
        kinds = events(table)
        return [
            {
                "row": first + step,
                "vehicles": drawing.motion(steps, first + step),
                "proposed": names[entry["proposed"]],
                "executed": names[entry["executed"]],
                "actor": ACTORS[entry["actor"]],
                "events": [kind for kind, rows in kinds.items() if rows[step]],
                **{name: None if np.isnan(entry[name]) else float(entry[name]) for name in ("risk", "executed_risk")},
                **told.get(step, {}),
            }
            for step, entry in enumerate(table)
        ]

    def mark(self, mark: Mark, participant: str) -> str:
        """Store a sample of the moment and a bad label for it. Returns the moment in words."""
        if mark.category not in (None, *self.categories):
            raise unknown("category", str(mark.category), self.categories)
        steps, row = self._open(mark.file, mark.row), mark.row
        prefix = _sample_prefix(mark.file)
        why, taken = "Marked as bad in the cockpit.", [steps.table["executed"][row]]
        sample = samples_of_decision(steps, row, taken, self._run.physics, why, prefix)
        sample.save(self._run.path / "samples" / f"{sample.ids[0]}.parquet")
        label = Annotation(sample.ids[0], "bad", annotator=participant)
        earlier = (a for a in self._run.labels.annotations(COCKPIT) if a.sample_id == label.sample_id)
        label = next((annotation for annotation in earlier if annotation.annotator == participant), label)
        categories = (mark.category,) if mark.category else label.categories
        explanation = (mark.explanation or "").strip() or label.explanation
        self._run.labels.add(COCKPIT, [replace(label, categories=categories, explanation=explanation)])
        self._marked.append(label.sample_id)
        return describe(sample.facts[0])

    def unmark(self, unmark: Unmark, participant: str) -> bool:
        """Whether there was a mark to withdraw. Its sample stays, so that it can be restored."""
        own = [mark.sample_id for mark in self._run.labels.annotations(COCKPIT) if mark.annotator == participant]
        here = f"{_sample_prefix(unmark.file)}-{unmark.row}-" if unmark.file else None
        chosen = [sample for sample in own if here and sample.startswith(here)]
        chosen = chosen or [sample for sample in self._marked if sample in own][-1:]
        return bool(
            self._run.labels.withdraw(
                lambda source, mark: source == COCKPIT and mark.annotator == participant and mark.sample_id in chosen
            )
        )

    def _open(self, file: str, row: int) -> Steps:
        if not any(file in files for files in self.groups().values()):
            raise HitlError(f"This run has no recording {file!r}.")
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
    return "-".join((COCKPIT, *file.removesuffix(".parquet").split("/")))


def events(table: np.ndarray) -> dict[str, np.ndarray]:
    """Which decisions of one episode are overrides by the gate, the start of a takeover, or a crash."""
    taken = table["actor"] >= ORACLE
    # A demonstration is a person's from start to end, and nothing scored it, so it holds no takeover.
    starts = taken & ~np.r_[False, taken[:-1]] & ~np.isnan(table["risk"])
    return {"override": table["actor"] == GATE, "takeover": starts, "crash": table["crashed"]}
