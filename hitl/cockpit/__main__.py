"""The cockpit that `hitl run` opens for its oracle. It ends when standard input closes, however the parent ends."""

import signal
import sys
import threading

from hitl.cockpit.loop import Cockpit
from hitl.cockpit.server import announce, serving
from hitl.storage.run import StoredRun


def stop_with_parent(cockpit: Cockpit) -> None:
    sys.stdin.buffer.read()
    cockpit.stop()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to answer
    cockpit = Cockpit(StoredRun.at(sys.argv[1], trust=True))  # the parent has opened the run already
    with serving(cockpit) as url:
        threading.Thread(target=stop_with_parent, args=(cockpit,), daemon=True).start()
        announce(url, browser=True, stream=sys.stderr)
        cockpit.run()
