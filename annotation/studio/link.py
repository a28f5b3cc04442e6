"""The file that ties a run to its Label Studio project, and tells a moved run from a copy."""

import json
import secrets
import socket
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from hitl.core.errors import HitlError
from hitl.core.files import write_text

PRIVATE = "private"
_NAME = "studio.json"
_TITLE_LENGTH = 36  # of the folder's name within a title


@dataclass(frozen=True)
class ProjectLink:
    """Which project holds a run's tasks. It is kept in the run folder, so it has no credentials."""

    server: str  # an address, or PRIVATE
    title: str
    project: int | None = None
    created: str | None = None  # tells the project from another that a rebuilt server gave the same number
    # What a later project starts with.
    categories: Sequence[str] = ()
    annotators: int | None = None
    earlier: Sequence[tuple[str, int, str | None]] = ()  # the title, number and `created` of the run's other projects
    # Where the run was when it last synced.
    folder: str | None = None
    host: str | None = None
    device: int | None = None
    inode: int | None = None

    @staticmethod
    def new(server: str, folder: Path) -> "ProjectLink":
        return ProjectLink(server, f"{folder.resolve().name[:_TITLE_LENGTH]} ({secrets.token_hex(4)})")

    @staticmethod
    def load(folder: Path) -> "ProjectLink | None":
        path = folder / _NAME
        try:
            return ProjectLink(**json.loads(path.read_text(encoding="utf-8"))) if path.exists() else None
        except (ValueError, TypeError):
            raise HitlError(f"{path} is damaged. Add --new-project to `hitl label studio` to go on.") from None

    def successor(self, server: str, folder: Path, follow: bool) -> "ProjectLink":
        """To a new project like this one. With `follow`, this one's answers go on reaching the run."""
        link = replace(ProjectLink.new(server, folder), categories=self.categories, annotators=self.annotators)
        if not follow or server != self.server:
            return link
        this = [] if self.project is None else [(self.title, self.project, self.created)]
        return replace(link, earlier=[*self.earlier, *this])

    def save(self, folder: Path) -> None:
        status, host = folder.stat(), socket.gethostname()
        here = replace(self, folder=str(folder.resolve()), host=host, device=status.st_dev, inode=status.st_ino)
        write_text(folder / _NAME, json.dumps(asdict(here), indent=2))

    def is_copy(self, folder: Path) -> bool:
        """Whether the project is another folder's. It fails where a copy and a move would look the same."""
        folder, status, same_host = folder.resolve(), folder.stat(), self.host == socket.gethostname()
        # A link that records no folder still has that folder's name in its title.
        home = Path(self.folder) if self.folder else folder.with_name(self.title.rpartition(" (")[0] or folder.name)
        if home.resolve() == folder or (same_host and (self.device, self.inode) == (status.st_dev, status.st_ino)):
            return False
        if (original := ProjectLink.load(home)) and original.title == self.title:
            return True
        # Only a move to another disk gives a folder a new inode.
        if self.folder is None or (same_host and self.device != status.st_dev):
            return False
        raise HitlError(
            f"This run's Label Studio project was last used from {home}, and this may be a copy of that run. "
            f"If the run was moved here, run: hitl label studio {folder} --moved\n"
            f"If it is a copy, give it a project of its own: hitl label studio {folder} --new-project"
        )
