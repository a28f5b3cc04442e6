"""`hitl drive`."""

import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hitl.cli.output import Json, print_json
from hitl.cli.run import Settings, Trust


def drive(
    folder: Annotated[Path, Parameter(name="RUN")],
    /,
    *,
    port: int = 0,
    browser: bool = True,
    participant: str = "anonymous",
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
    """
    from hitl.cockpit.loop import Cockpit
    from hitl.cockpit.server import announce, serving
    from hitl.cockpit.session import check_participant
    from hitl.run import Run
    from hitl.storage.folder import Folder
    from hitl.storage.opening import open_run

    check_participant(participant)
    new = not Folder.is_run(folder)
    run = open_run(Run, folder, (settings or Settings()).tables({"demonstration": {"steps": 0}} if new else {}), trust)
    if new:
        logging.getLogger(__name__).info("Started the run %s. Demonstrate in the page, then press Train.", folder)
    cockpit = Cockpit(run, participant)
    signal.signal(signal.SIGTERM, lambda *_: cockpit.stop())
    with suppress(KeyboardInterrupt), serving(cockpit, port) as url:
        announce(url, browser, sys.stdout)
        if json:
            print_json({"url": url})
        cockpit.run()
