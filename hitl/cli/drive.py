"""`hitl drive`."""

import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hitl.cli.output import Json, print_json
from hitl.cli.run import Settings, Trust
from hitl.core.errors import HitlError

if TYPE_CHECKING:
    from hitl.cockpit.drive_loop import DriveLoop

log = logging.getLogger(__name__)


def drive(
    folder: Annotated[Path, Parameter(name="RUN")],
    /,
    *,
    port: int = 0,
    browser: bool = True,
    participant: str = "anonymous",
    study: Path | None = None,
    settings: Settings | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Serve the cockpit, a web page in which to demonstrate, supervise, label and replay.

    Parameters
    ----------
    folder
        The run folder. A new one becomes a run that starts from your driving alone.
    port
        On 127.0.0.1; by default any that is free.
    browser
        Open the page, if this machine has a screen.
    participant
        Who drives. The page can change it.
    study
        A TOML file that describes a study. Participants sign in and are led through it, one at a time.
    """
    from hitl.cockpit.loop import Cockpit
    from hitl.cockpit.session import check_participant
    from hitl.cockpit.study_loop import StudyCockpit
    from hitl.run import Run
    from hitl.storage.folder import Folder
    from hitl.storage.journal import ANONYMOUS
    from hitl.storage.opening import open_run
    from hitl.storage.study.design import read_study

    check_participant(participant)
    design = None if study is None else read_study(study)
    new = not Folder.is_run(folder)
    if new and design is not None and any(condition.mode != "manual" for condition in design.conditions):
        raise HitlError(f"A study needs a trained run, and {folder} is none. Train one with: hitl run {folder}")
    # The command that made a run opens it again, so a run without simulated driving keeps that over any preset.
    by_people = new or Folder(folder).config.demonstration.steps == 0
    tables = (settings or Settings()).tables({"demonstration": {"steps": 0}} if by_people else {})
    run = open_run(Run, folder, tables, trust)
    if design is None:
        if new:
            log.info("Started the run %s. Demonstrate in the page, then press Train.", folder)
        return _serve(Cockpit(run, participant), port, browser, json, {})
    from hitl.takeover.study_setup import prepare_study

    with run.folder.exclusive():  # training would give later participants another agent
        setup = prepare_study(run, design)
        results = {"table": str(setup.records.table), "report": str(folder / "report.html")}
        log.info("Results go to %(table)s and %(report)s", results)
        _serve(StudyCockpit(run, setup, "" if participant == ANONYMOUS else participant), port, browser, json, results)


def _serve(cockpit: "DriveLoop", port: int, browser: bool, json: bool, results: dict[str, str]) -> None:
    from hitl.cockpit.server import announce, serving

    signal.signal(signal.SIGTERM, lambda *_: cockpit.stop())
    with suppress(KeyboardInterrupt), serving(cockpit, port) as url:
        announce(url, browser, sys.stdout)
        if json:
            print_json({"url": url} | results)
        cockpit.run()
