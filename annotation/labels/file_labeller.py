"""Labelling with no server: tasks go out as files in the run folder, and answers come back by import."""

import json
from collections.abc import Sequence
from pathlib import Path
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
        path = self.folder / "tasks.json"
        try:
            offered = [task["data"] for task in json.loads(path.read_text(encoding="utf-8"))] if path.exists() else []
            present = {data["sample_id"] for data in offered}
        except (ValueError, TypeError, KeyError):
            raise HitlError(f"{path} is damaged. Move it away; `hitl run` writes it again.") from None
        new = []
        for task in {task.sample_id: task for task in tasks if task.sample_id not in present}.values():
            drawing, clip_file = svg(task.clip()), f"clips/{quote(task.sample_id, safe='')}.svg"
            write_text(self.folder / clip_file, drawing)
            new.append(task_data(task, drawing) | {"clip_file": clip_file})
        # Each batch has a sheet of its own, because someone may be filling in an earlier one.
        sheet = self.folder / (f"to-label-from-{len(offered) + 1}.csv" if offered else "to-label.csv")
        if new and not sheet.exists():
            rows = [(data["sample_id"], "", "", "", *(data[name] for name in SHOWN)) for data in new]
            write_csv(sheet, ("sample_id", "verdict", "category", "explanation", *SHOWN), rows)
        write_text(self.folder / "label_config.xml", label_config(self.categories))
        write_text(path, json.dumps([{"data": data} for data in offered + new], indent=1, allow_nan=False))

    def collect(self) -> Sequence[Annotation]:
        """The answers that were imported from files."""
        sources = [source for source in self.store.sources() if source.startswith(FILE)]
        return [annotation for source in sources for annotation in self.store.annotations(source)]
