"""Labelling in Label Studio, on a private server or a team's."""

import itertools
import logging
import os
import select
import sys
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

from filelock import FileLock

from hitl.annotation.labels.records import CATEGORIES, Annotation, Task
from hitl.annotation.labels.store import STUDIO, LabelStore
from hitl.annotation.studio.api import TOKEN_VARIABLE, URL_VARIABLE, Connection, NotFound, Unreachable, server_address
from hitl.annotation.studio.link import PRIVATE, ProjectLink
from hitl.annotation.studio.project import Project
from hitl.annotation.studio.server import PrivateServer
from hitl.core.errors import HitlError

log = logging.getLogger(__name__)

POLL = 2.0  # s between syncs


class StudioLabeller:
    """Sends tasks to the project of the run in `folder`, and mirrors its answers into `store`.

    Without `url` or LABEL_STUDIO_URL it uses the private server, which runs until `close`. `annotators` is how many
    people see each task. `new_project` leaves the run's project as it is and starts another, as a copied run
    does by itself. `moved` says that the run is no copy.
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
        url = url or os.environ.get(URL_VARIABLE)
        self.folder, self.store, self.categories = folder, store, categories
        self.url = server_address(url) if url else None
        self.server = None if url else PrivateServer(port=port)
        self._annotators, self._new_project, self._moved = annotators, new_project, moved
        self._project: Project | None = None
        self._source = ""
        self._lock = FileLock(folder / ".studio.lock")  # one sync at a time, so a stale one never undoes a fresh one

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def address(self) -> str:
        """Where to label."""
        return self._connected().address

    def submit(self, tasks: Sequence[Task]) -> None:
        """Send the tasks that the project lacks. With one annotator, those answered elsewhere are left out."""
        with self._lock:
            self.sync()
            answered = self.store.labelled_by_people() if self._annotators == 1 else set()
            if sent := self._connected().send([task for task in tasks if task.sample_id not in answered]):
                log.info("Sent %d tasks to Label Studio.", sent)

    def collect(self) -> Sequence[Annotation]:
        return self.sync(everything=True)

    def sync(self, everything: bool = False) -> list[Annotation]:
        """Bring the store up to date with the project, and return the project's answers."""
        with self._lock:
            try:
                annotations = self._connected().pull(everything)
            except NotFound:
                if self._project is None:
                    raise
                raise self._deleted() from None
            changes = self.store.mirror(self._source, annotations)
        if changes:
            counts = ", ".join(f"{count} {kind}" for kind, count in asdict(changes).items() if count)
            log.info("Answers in Label Studio: %d (%s).", len(annotations), counts)
        return annotations

    def waiting_for(self) -> Collection[str]:
        """The samples that, at the last sync, too few people had answered or skipped."""
        handled = self._connected().handled()
        answered = self.store.labelled_by_people() if self._annotators == 1 else set()
        return {sample for sample, count in handled.items() if count < (self._annotators or 1)} - answered - {""}

    def follow(self, until_done: bool = True) -> None:
        """Say where to label, and sync until every task is handled or, without `until_done`, until Ctrl+C.

        A private server that stops is started again, and a team's is waited for. At a terminal, Enter ends the wait.
        """
        self._keep_syncing()
        if until_done and not self.waiting_for():
            return
        self._announce(until_done)
        try:
            while not until_done or self.waiting_for():
                if _pause(interruptible=until_done):
                    return
                self._keep_syncing()
        except KeyboardInterrupt:
            with suppress(Unreachable):
                self.collect()
            raise

    def close(self) -> None:
        if self._project:
            self._project.connection.close()
            self._project = None
        if self.server:
            self.server.stop()

    def _announce(self, until_done: bool) -> None:
        log.info("\n%d tasks are waiting. Label them at %s", len(self.waiting_for()), self.address)
        if self.server:
            log.info("  Email:    %s\n  Password: %s", self.server.login.username, self.server.login.password)
        log.info("  Keys:     1 good, 2 bad, 3 onwards the category, Tab the explanation, Ctrl+Enter submit")
        ending = "The run carries on when every task is answered or skipped." if until_done else "Ctrl+C ends."
        if until_done and _at_a_terminal():
            ending += " Press Enter here to carry on sooner."
        log.info("Answers are saved in the run as they arrive. %s\n", ending)

    def _keep_syncing(self) -> None:
        """Sync once, however long the server is away."""
        for attempt in itertools.count():
            try:
                self.sync()
                return
            except Unreachable as error:
                if not attempt:
                    log.warning("%s Still trying; Ctrl+C stops.", error)
                self._revive()
                time.sleep(POLL)

    def _revive(self) -> None:
        if self.server and self._project and self.server.start() != self._project.connection.url:
            self._project.connection.close()
            self._project = None
            log.info("Label Studio has moved to %s", self.address)

    def _connected(self) -> Project:
        if self._project is None:
            with self._lock:
                link = self._link()
                if self.server:
                    connection = Connection(self.server.start(), self.server.login.token)
                else:
                    connection = Connection(link.server, os.environ.get(TOKEN_VARIABLE, "").strip())
                project = self._open(connection, link)
                self._annotators = project.configure(self.categories, self._annotators)
                self._project, self._source, self._new_project = project, STUDIO + link.title, False
        return self._project

    def _link(self) -> ProjectLink:
        """The run's link. The token never goes to an address that only the run folder names: folders get shared."""
        server = self.url or PRIVATE
        link = None if self._new_project else ProjectLink.load(self.folder)
        if link and not self._moved and link.is_copy(self.folder):
            log.info(
                "This run is a copy, so it gets a project of its own. It keeps the labels that it was copied with."
            )
            link = None
        if link is None or (link.project is None and link.server != server):
            return ProjectLink.new(server, self.folder)
        if link.server == server or self.url:
            return replace(link, server=server)  # a server may have moved; the project is checked when it is opened
        raise HitlError(
            f"This run is being labelled at {link.server}. Give that address in --url or {URL_VARIABLE}, "
            "or add --new-project to `hitl label studio` to go on with the private server."
        )

    def _open(self, connection: Connection, link: ProjectLink) -> Project:
        connection.check()
        if link.project is None:
            link.save(self.folder)  # first, so that a kill during creation finds the project again by its title
            project = Project.titled(connection, link.title, self.categories)
            replace(link, project=project.number, created=str(project.details().created_at)).save(self.folder)
            return project
        project = Project(connection, link.project)
        with suppress(NotFound):
            if str(project.details().created_at) == link.created:
                link.save(self.folder)
                return project
        raise self._deleted()

    def _deleted(self) -> HitlError:
        return HitlError(
            f"This run's project is not on {self.url or 'the private server'}: it was deleted, or is on another "
            f"server. The {len(self.store.labelled_by_people())} labels that people gave are safe in the run. "
            f"To send the other tasks to a new project, run: hitl label studio {self.folder} --new-project"
        )


def _at_a_terminal() -> bool:
    return os.name == "posix" and sys.stdin is not None and sys.stdin.isatty()


def _pause(interruptible: bool) -> bool:
    """Wait until the next sync is due. True means that the user pressed Enter instead."""
    if not (interruptible and _at_a_terminal()):
        time.sleep(POLL)
        return False
    return bool(select.select([sys.stdin], [], [], POLL)[0] and sys.stdin.readline())
