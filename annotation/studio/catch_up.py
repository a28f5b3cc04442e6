"""Pulling the answers that people gave while no command of the run was syncing."""

import logging
import os
from pathlib import Path

from hitl.annotation.labels.store import LabelStore
from hitl.annotation.studio.link import PRIVATE, ProjectLink
from hitl.core.errors import HitlError

log = logging.getLogger(__name__)


def catch_up(folder: Path, store: LabelStore) -> None:
    """Sync once, if the run has a project of its own. Where that is out of reach, say so and go on."""
    try:
        link = ProjectLink.load(folder)
        if link and link.project is not None and not link.is_copy(folder):
            _sync(folder, store, link)
    except (HitlError, OSError) as error:
        last = max((sync.at for sync in store.syncs().values()), default="the last sync")
        log.warning("Any answers given in Label Studio since %s are missing. %s", last, error)


def _sync(folder: Path, store: LabelStore, link: ProjectLink) -> None:
    from hitl.annotation.studio.api import TOKEN_VARIABLE, URL_VARIABLE  # the SDK is slow to import
    from hitl.annotation.studio.labeller import StudioLabeller
    from hitl.annotation.studio.server import has_database

    private = link.server == PRIVATE
    if private and not has_database():
        raise HitlError("The private server that holds the run's project is not on this machine.")
    if not private and not os.environ.get(URL_VARIABLE):
        raise HitlError(f"To sync with {link.server}, put that in {URL_VARIABLE} and a token in {TOKEN_VARIABLE}.")
    with StudioLabeller(folder, store, (), url=PRIVATE if private else None) as studio:
        studio.sync()
