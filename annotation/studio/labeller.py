"""Labelling in Label Studio, on a private server or a team's."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from filelock import FileLock

from hitl.annotation.labels.records import CATEGORIES, Annotation, Sync, Task
from hitl.annotation.labels.store import SETTLED, SIMULATED, STUDIO, LabelStore
from hitl.annotation.studio.api import TOKEN_VARIABLE, URL_VARIABLE, Connection, NotFound, server_address
from hitl.annotation.studio.link import PRIVATE, ProjectLink
from hitl.annotation.studio.project import Project
from hitl.annotation.studio.server import PrivateServer
from hitl.core.errors import HitlError

log = logging.getLogger(__name__)


class StudioLabeller:
    """Sends tasks to the project of the run in `folder`, and mirrors its answers into `store`.

    Without `url` or LABEL_STUDIO_URL it uses the private server, which runs until `close`. `annotators` is how many
    people see each task. `new_project` starts another project like the run's last, and goes on following that one.
    A copied run gets one by itself, and follows no other. `moved` says that the run is no copy.
    """

    def __init__(
        self,
        folder: Path,
        store: LabelStore,
        categories: Sequence[str] = CATEGORIES,
        *,
        url: str | None = None,
        port: int | None = None,
        annotators: int | None = None,
        new_project: bool = False,
        moved: bool = False,
    ) -> None:
        if annotators is not None and annotators < 1:
            raise HitlError("--annotators must be at least 1.")
        if port is not None and not 0 < port < 65536:
            raise HitlError("--port must be from 1 to 65535.")
        url = None if url == PRIVATE else url or os.environ.get(URL_VARIABLE)
        if url and port:
            raise HitlError(f"--port is the private server's. Leave out either it, or --url and {URL_VARIABLE}.")
        self.folder, self.store, self.categories = folder, store, categories
        self.url = server_address(url) if url else None
        self.server = None if url else PrivateServer(port=port)
        self._annotators, self._new_project, self._moved = annotators, new_project, moved
        self._project: Project | None = None
        self._source = ""
        self._earlier: dict[str, Project] = {}  # by source
        self._lock = FileLock(folder / ".studio.lock")  # one sync at a time, so a stale one never undoes a fresh one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def address(self) -> str:
        """Where to label."""
        return f"{self._connected().page}?labeling=1"

    def submit(self, tasks: Sequence[Task]) -> None:
        """Send the tasks that the project has never had, unless enough people have answered them elsewhere."""
        with self._lock:
            self.sync()
            last = self.store.syncs()[self._source]
            unwanted = self._answered() | set(last.tasks)
            new = {task.sample_id: task for task in tasks if task.sample_id not in unwanted}
            self._connected().send(list(new.values()))
            if new:
                self.store.remember_sync(self._source, replace(last, tasks=last.tasks | dict.fromkeys(new)))
                log.info("Sent %d tasks to Label Studio.", len(new))

    def collect(self) -> Sequence[Annotation]:
        return self.sync(everything=True)

    def sync(self, everything: bool = False) -> list[Annotation]:
        """Bring the store up to date with the run's projects, and return the answers in the present one."""
        with self._lock:
            project = self._connected()
            for source, earlier in self._earlier.items():
                with suppress(NotFound):
                    self._mirror(source, earlier, everything)
            try:
                return self._mirror(self._source, project, everything)
            except NotFound:
                raise self._deleted() from None

    def waiting_for(self) -> set[str]:
        """The samples that, at the last sync, too few people had answered or skipped."""
        unfinished = {sample for sample, count in self._connected().handled().items() if count < self._people_a_task}
        return unfinished - self._answered() - {""}

    def revive(self) -> None:
        """Start the private server again if it has stopped."""
        if self.server and self._project and self.server.start() != self._project.connection.url:
            self._project.connection.close()
            self._project = None
            log.info("Label Studio has moved to %s", self.address)

    def close(self) -> None:
        if self._project:
            self._project.connection.close()
            self._project = None
        if self.server:
            self.server.stop()

    @property
    def _people_a_task(self) -> int:
        return self._annotators or 1

    def _answered(self) -> set[str]:
        counts = Counter(each.sample_id for source, each in self.store.answers() if source not in (SIMULATED, SETTLED))
        return {sample for sample, count in counts.items() if count >= self._people_a_task}

    def _mirror(self, source: str, project: Project, everything: bool) -> list[Annotation]:
        now, annotations = datetime.now(UTC).isoformat(timespec="seconds"), project.pull(everything)
        changes = self.store.mirror(source, annotations)
        last = self.store.syncs().get(source) or Sync(now, project.page, {}, {})
        tasks = dict.fromkeys(last.tasks) | project.task_numbers()
        self.store.remember_sync(source, Sync(now, project.page, last.people | project.people(), tasks))
        if changes:
            counts = ", ".join(f"{count} {kind}" for kind, count in asdict(changes).items() if count)
            log.info("Answers in Label Studio: %d (%s).", len(annotations), counts)
        return annotations

    def _connected(self) -> Project:
        if self._project is None:
            with self._lock:
                link = self._link()
                if self.server:
                    connection = Connection(self.server.start(), self.server.login.token)
                else:
                    connection = Connection(link.server, os.environ.get(TOKEN_VARIABLE, "").strip())
                connection.check()
                self._earlier = {
                    STUDIO + title: project
                    for title, number, created in link.earlier
                    if (project := Project.made_at(connection, number, created))
                }
                self._project = self._open(connection, link)
                self._source, self._new_project = STUDIO + link.title, False
        return self._project

    def _link(self) -> ProjectLink:
        """The run's link. The token never goes to an address that only the run folder names: folders get shared."""
        server = self.url or PRIVATE
        if self._new_project:
            return self._next_link(server)
        link = ProjectLink.load(self.folder)
        if link is None:
            return ProjectLink.new(server, self.folder)
        if not self._moved and link.is_copy(self.folder):
            log.info(
                "This run is a copy, so it gets a project of its own. It keeps the labels that it was copied with."
            )
            return link.successor(server, self.folder, follow=False)
        if link.project is None and link.server != server:
            return link.successor(server, self.folder, follow=False)
        if link.server == server or self.url:
            return replace(link, server=server)  # a server may have moved; the project is checked when it is opened
        raise HitlError(
            f"This run is being labelled at {link.server}. Give that address in --url or {URL_VARIABLE}, "
            "or add --new-project to `hitl label studio` to go on with the private server."
        )

    def _next_link(self, server: str) -> ProjectLink:
        """To a new project, once the last one has given up its answers and categories."""
        link, own = None, False
        with suppress(HitlError):  # a new project is also the way out of a damaged link, and of a doubtful copy
            link = ProjectLink.load(self.folder)
            own = link is not None and (self._moved or not link.is_copy(self.folder))
        if link is None:
            return ProjectLink.new(server, self.folder)
        if own and link.project is not None and link.server in (server, PRIVATE):
            if self.server:
                self.server.start()  # once, for both projects
            with suppress(Deleted), StudioLabeller(self.folder, self.store, (), url=link.server, moved=True) as last:
                last._lock = self._lock
                last.collect()
        elif own and link.project is not None:
            log.warning("Answers given at %s since the last sync stay there. Export and import them.", link.server)
        return (ProjectLink.load(self.folder) or link).successor(server, self.folder, follow=own)

    def _open(self, connection: Connection, link: ProjectLink) -> Project:
        categories = self.categories
        if link.project is None:
            link.save(self.folder)  # first, so that a kill during creation finds the project again by its title
            used = [category for label in self.store.labels() for category in label.categories]
            categories = list(dict.fromkeys([*link.categories, *categories, *used]))
            project = Project.titled(connection, link.title, categories)
            link = replace(link, project=project.number, created=str(project.details().created_at))
            self._annotators = self._annotators or link.annotators
        elif found := Project.made_at(connection, link.project, link.created):
            project = found
        else:
            raise self._deleted()
        offered, self._annotators = project.configure(categories, self._annotators)
        replace(link, categories=offered, annotators=self._annotators).save(self.folder)
        return project

    def _deleted(self) -> HitlError:
        return Deleted(
            f"This run's project is not on {self.url or 'the private server'}: it was deleted, or is on another "
            f"server. The {len(self.store.labelled_by_people())} labels that people gave are safe in the run. "
            f"To send the other tasks to a new project, run: hitl label studio {self.folder} --new-project"
        )


class Deleted(HitlError):
    """The run's project is not on the server."""
