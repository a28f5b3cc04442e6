"""One Label Studio project: sending it tasks, and keeping a copy of what people have answered."""

import json
import logging
from bisect import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from hitl.annotation.labels.readers import answers_to, to_annotation
from hitl.annotation.labels.records import Annotation, Task
from hitl.annotation.labels.studio_form import brought_up_to_date, categories_in, label_config, task_data
from hitl.annotation.studio.api import Connection, NotFound, TooLarge
from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs.render.svg import svg

log = logging.getLogger(__name__)

BATCH = 500  # tasks a request
REQUEST_BYTES = 900_000  # a proxy may hang up on more: nginx allows 1 MB by default
# One list names the fields of both a task and its annotations.
_FIELDS = "id,data,total_annotations,annotations,result,completed_by,was_cancelled,lead_time,created_at,updated_at"
# The list of tasks would show the clip as its markup.
_CLIP_COLUMN = "tasks:data.clip"
_MINOR_COLUMNS = [
    *(f"tasks:data.{name}" for name in ("why_flagged", "predicted", "lane", "speed", "gap_ahead", "track")),
    *(f"tasks:predictions_{name}" for name in ("score", "model_versions", "results")),
    *(f"tasks:{name}" for name in ("inner_id", "total_predictions", "annotations_results", "annotations_ids")),
    *(f"tasks:{name}" for name in ("file_upload", "storage_filename", "created_at", "updated_at", "updated_by")),
    *(f"tasks:{name}" for name in ("avg_lead_time", "draft_exists")),
]
INSTRUCTIONS = (
    "<p>Judge the action named above the clip. The ego is the yellow car in the ring. Hollow cars in a frame are "
    "a prediction: the action was not taken.</p><p><b>1</b> is good. <b>2</b> is bad, and <b>3</b> onwards say what "
    "kind. <b>Tab</b> enters and leaves the explanation box. <b>Ctrl+Enter</b> submits and <b>Ctrl+Space</b> skips.</p>"
)


@dataclass(frozen=True)
class TaskState:
    """What has become of one task on the server."""

    sample_id: str
    annotations: tuple[Annotation, ...]
    submitted: int  # the server's own count, which takes in unreadable answers and leaves out skips
    handled: int  # answers and skips


class Project:
    def __init__(self, connection: Connection, number: int) -> None:
        self.connection, self.number = connection, number
        self._tasks: dict[int, TaskState] = {}
        self._newest: str | None = None  # the server's time of the last change that `_tasks` holds
        self._request_bytes = REQUEST_BYTES
        self._people: dict[str, str] = {}

    @classmethod
    def titled(cls, connection: Connection, title: str, categories: Sequence[str]) -> "Project":
        """The project with this title, created unless an interrupted start has already done so."""
        with connection.sdk() as sdk:
            for project in sdk.projects.list(title=title).items or ():
                if project.title == title:
                    return cls(connection, project.id)
            created = sdk.projects.create(
                title=title,
                label_config=label_config(categories),
                expert_instruction=INSTRUCTIONS,
                sampling="Sequential sampling",
                enable_empty_annotation=False,
            )
        return cls(connection, created.id)

    @classmethod
    def made_at(cls, connection: Connection, number: int, created: str | None) -> "Project | None":
        """None if it was deleted, even where a rebuilt server has given its number to another."""
        project = cls(connection, number)
        with suppress(NotFound):
            if str(project.details().created_at) == created:
                return project
        return None

    @property
    def page(self) -> str:
        return f"{self.connection.url}/projects/{self.number}/data"

    def details(self) -> Any:
        with self.connection.sdk() as sdk:
            return sdk.projects.get(self.number)

    def configure(self, categories: Sequence[str], annotators: int | None) -> tuple[list[str], int]:
        """Offer every one of `categories`. Returns all that are offered, and how many people see each task."""
        details = self.details()
        wanted: dict[str, Any] = {
            "label_config": brought_up_to_date(details.label_config, categories),
            "maximum_annotations": annotators or details.maximum_annotations,
        }
        if changes := {name: value for name, value in wanted.items() if value != getattr(details, name)}:
            with self.connection.sdk() as sdk:
                sdk.projects.update(self.number, **changes)
        self._hide_clip_column()
        return categories_in(wanted["label_config"]), wanted["maximum_annotations"]

    def send(self, tasks: Sequence[Task]) -> None:
        """Add tasks, in order, after those that the project had at the last `pull`."""
        self._drop_unanswered_copies()
        before = len(self._tasks)
        new = [(task, (place, before + len(tasks))) for place, task in enumerate(tasks, before + 1)]
        if new:
            with progress("Sending tasks", len(new)) as advance, ThreadPoolExecutor(1) as sender:
                # The next batch is drawn while the server stores this one. One at a time keeps them in order.
                batch = _drawn(new[:BATCH])
                for start in range(BATCH, len(new) + BATCH, BATCH):
                    storing = sender.submit(self._store, batch)
                    advance(len(batch))
                    batch = _drawn(new[start : start + BATCH])
                    storing.result()

    def pull(self, everything: bool = False) -> list[Annotation]:
        """Every answer that stands. Only changed tasks are fetched, unless the totals show that one was missed."""
        head = self.connection.tasks(self.number, "id,updated_at", 1, "-tasks:updated_at")
        newest = head["tasks"][0]["updated_at"] if head["tasks"] else None
        everything = everything or self._newest is None
        if not everything and newest != self._newest:
            self._tasks |= self._fetch([("updated_at", "Datetime", self._newest)])
        totals = len(self._tasks), sum(task.submitted for task in self._tasks.values())
        if everything or totals != (head["total"], head["total_annotations"]):
            self._tasks = self._fetch([])
        self._newest = newest
        return [annotation for task in self._tasks.values() for annotation in task.annotations]

    def handled(self) -> Counter[str]:
        """How many answers and skips each of the project's samples had at the last `pull`."""
        counts: Counter[str] = Counter()
        for task in self._tasks.values():
            counts[task.sample_id] += task.handled
        return counts

    def task_numbers(self) -> dict[str, int]:
        return {task.sample_id: number for number, task in self._tasks.items() if task.sample_id}

    def people(self) -> dict[str, str]:
        """The email address of each person who had answered at the last `pull`, by their number."""
        answered = {annotation.annotator for task in self._tasks.values() for annotation in task.annotations}
        if not answered <= self._people.keys():
            self._people = dict.fromkeys(answered, "")
            with suppress(HitlError), self.connection.sdk() as sdk:  # not every account may list the others
                self._people |= {str(user.id): user.email for user in sdk.users.list()}
        return {number: self._people[number] for number in answered if self._people[number]}

    def _hide_clip_column(self) -> None:
        with self.connection.sdk() as sdk:
            views = sdk.views.list(project=self.number)
            if not views:
                hidden = [_CLIP_COLUMN, *_MINOR_COLUMNS]
                columns = {"explore": hidden, "labeling": [*hidden, "tasks:data.summary", "tasks:annotators"]}
                sdk.views.create(project=self.number, data={"title": "Tasks", "type": "list", "hiddenColumns": columns})
            for view in views:
                data = view.data or {}
                before = data.get("hiddenColumns") or {}
                columns = {kind: sorted({*before.get(kind, ()), _CLIP_COLUMN}) for kind in ("explore", "labeling")}
                if any(_CLIP_COLUMN not in before.get(kind, ()) for kind in columns):
                    sdk.views.update(str(view.id), project=self.number, data=data | {"hiddenColumns": columns})

    def _store(self, tasks: list[dict[str, Any]]) -> None:
        """Import tasks in order, in smaller requests each time that one is refused for its size."""
        sizes = [len(json.dumps(task)) for task in tasks]
        while tasks:
            count = max(1, bisect(list(accumulate(sizes)), self._request_bytes))
            try:
                with self.connection.sdk() as sdk:
                    sdk.projects.import_tasks(self.number, request=tasks[:count])
            except TooLarge:
                if count == 1:
                    raise
                self._request_bytes = sum(sizes[:count]) // 2
            else:
                tasks, sizes = tasks[count:], sizes[count:]

    def _fetch(self, above: Sequence[tuple[str, str, Any]]) -> dict[int, TaskState]:
        """Pages start after the last id seen, so a deletion in between cannot make a task slip through."""
        tasks: dict[int, TaskState] = {}
        while True:
            after = [*above, ("id", "Number", max(tasks, default=0))]
            page = self.connection.tasks(self.number, _FIELDS, BATCH, "tasks:id", after)
            tasks |= {task["id"]: _state_of(task) for task in page["tasks"]}
            if len(page["tasks"]) >= page["total"] or not page["tasks"]:
                return tasks

    def _drop_unanswered_copies(self) -> None:
        """A sender that was killed mid-request, or a second import by hand, can leave a sample in twice."""
        seen = {task.sample_id for task in self._tasks.values() if task.handled}
        for number, task in sorted(self._tasks.items()):
            if task.sample_id and task.sample_id in seen and not task.handled:
                with self.connection.sdk() as sdk:
                    if not sdk.tasks.get(str(number)).drafts:
                        sdk.tasks.delete(str(number))
                        del self._tasks[number]
            seen.add(task.sample_id)


def _drawn(tasks: Sequence[tuple[Task, tuple[int, int]]]) -> list[dict[str, Any]]:
    return [{"data": task_data(task, svg(task.clip()), place)} for task, place in tasks]


def _state_of(task: Mapping[str, Any]) -> TaskState:
    if "annotations" not in task or any("result" not in annotation for annotation in task["annotations"]):
        raise HitlError("This Label Studio server does not list answers. Export them and use `hitl label import`.")
    annotations = []
    answers = list(answers_to(task))
    for answer in answers:
        try:
            annotations.append(to_annotation(answer))
        except HitlError as error:  # the API accepts any choice, and one stray answer must not hold up the rest
            log.warning("Left out an answer to task %s. %s Correct it in Label Studio.", task["id"], error)
    sample_id = str(task["data"].get("sample_id", ""))
    return TaskState(sample_id, tuple(filter(None, annotations)), task["total_annotations"], len(answers))
