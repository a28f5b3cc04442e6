"""`export_run`: a run with a fresh report among its parts, or the charts and tables of any page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hitl.core.page import PAGE_SUFFIXES
from hitl.report.page import render_report
from hitl.storage.export.bundle import PARTS, export_page, export_parts
from hitl.storage.folder import Folder
from hitl.storage.phases import read_phases
from hitl.storage.run import StoredRun
from hitl.storage.summary import summarise


def export_run(
    run: StoredRun | Path | str,
    *,
    out: Path | str | None = None,
    only: Sequence[str] = PARTS,
    clips: int = 3,
    clip_format: str = "mp4",
    trust: bool = False,
) -> dict[str, Any]:
    """As `hitl export`. Each part is a folder in `out`, by default RUN/export. A page has only the part `paper`."""
    if not isinstance(run, StoredRun):
        if page := _page_at(Path(run)):
            return export_page(page, out, only)
        run = StoredRun.at(run, trust=trust)
    return export_parts(
        run, lambda: render_report(run, summarise(run), read_phases(run)), out, only, clips, clip_format
    )


def _page_at(path: Path) -> Path | None:
    """The page that `path` is, or that a sweep's or a takeover comparison's folder holds."""
    if Folder.is_run(path):
        return None
    if path.suffix.lower() in PAGE_SUFFIXES:
        return path
    pages = (path / f"{name}.html" for name in ("help", "comparison", "takeover"))
    return next((page for page in pages if page.is_file()), None)
