"""The cockpit that `hitl run` opens for its oracle. It ends when standard input closes, however the parent ends."""

import signal
import sys

from hitl.cockpit.loop import Cockpit
from hitl.cockpit.server import announce, serving
from hitl.core.parent import when_parent_ends
from hitl.storage.run import StoredRun

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to answer
    cockpit = Cockpit(StoredRun.at(sys.argv[1], trust=True))  # the parent has opened the run already
    with serving(cockpit) as url:
        when_parent_ends(cockpit.stop)
        announce(url, browser=True, stream=sys.stderr)
        cockpit.run()
