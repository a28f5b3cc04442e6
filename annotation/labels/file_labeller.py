"""Labelling with no server: tasks go out as files in the run folder, and answers come back by import."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hitl.annotation.labels.records import CATEGORIES, SHOWN, Annotation, Task
from hitl.annotation.labels.store import FILE, LabelStore
from hitl.annotation.labels.studio_form import label_config, task_data
from hitl.core.errors import HitlError
from hitl.core.files import write_text
from hitl.core.tables import write_csv
from hitl.envs.render.svg import svg


class FileLabeller:
    """Writes tasks.json and label_config.xml for any Label Studio, and clips/ and a blank sheet for a spreadsheet."""

    def __init__(self, folder: Path, store: LabelStore, categories: Sequence[str] = CATEGORIES) -> None:
        self.folder, self.store, self.categories = folder, store, categories

    def submit(self, tasks: Sequence[Task]) -> None:
        """Add the tasks that are new, and put back any clip that is gone. No sheet is ever written over."""
        path = self.folder / "tasks.json"
        try:
            offered = [task["data"] for task in json.loads(path.read_text(encoding="utf-8"))] if path.exists() else []
            present = {data["sample_id"]: data for data in offered}
        except (ValueError, TypeError, KeyError):
            raise HitlError(f"{path} is damaged. Move it away; `hitl label sheet` writes it again.") from None
        new = []
        unique = {task.sample_id: task for task in tasks}.values()
        for place, task in enumerate(unique, 1):
            clip_file = f"clips/{quote(task.sample_id, safe='')}.svg"
            if task.sample_id in present:
                present[task.sample_id].setdefault("track", task.track)  # version 0.2.0 wrote none
                if (self.folder / clip_file).exists():
                    continue
            drawing = svg(task.clip())
            write_text(self.folder / clip_file, drawing)
            if task.sample_id not in present:
                new.append(task_data(task, drawing, (place, len(unique))) | {"clip_file": clip_file})
        if not self.sheets():
            self._write_sheet("to-label.csv", offered + new)
        elif new:  # each batch has a sheet of its own, because someone may be filling in an earlier one
            self._write_sheet(f"to-label-from-{len(offered) + 1}.csv" if offered else "to-label.csv", new)
        write_text(self.folder / "label_config.xml", label_config(self.categories))
        lines = ",\n".join(json.dumps({"data": data}, allow_nan=False) for data in offered + new)
        write_text(path, f"[\n{lines}\n]\n")

    def sheets(self) -> list[Path]:
        return sorted([*self.folder.glob("to-label.csv"), *self.folder.glob("to-label-from-*.csv")])

    def collect(self) -> Sequence[Annotation]:
        """The answers that were imported from files."""
        sources = [source for source in self.store.sources() if source.startswith(FILE)]
        return [annotation for source in sources for annotation in self.store.annotations(source)]

    def _write_sheet(self, name: str, tasks: Sequence[Mapping[str, Any]]) -> None:
        if not (self.folder / name).exists():
            rows = [(data["sample_id"], "", "", "", *(data[column] for column in SHOWN)) for data in tasks]
            write_csv(self.folder / name, ("sample_id", "verdict", "category", "explanation", *SHOWN), rows)
