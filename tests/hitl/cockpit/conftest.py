import json
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect

import hitl
from hitl.cockpit.drive_loop import DriveLoop
from hitl.cockpit.loop import Cockpit
from hitl.cockpit.server import serving
from hitl.storage.config import parse
from hitl.storage.folder import Folder

PATIENCE = 240  # s; only ever reached by a failing test
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HARDWARE = """
window.pad = { buttons: Array.from({ length: 16 }, () => ({ pressed: false })), axes: [0, 0] };
navigator.getGamepads = () => [window.pad];
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (when) { window.sounded = true; start.call(this, when); };
"""


class Tab:
    """A scripted stand-in for the page, on a real WebSocket."""

    def __init__(self, socket):
        self.socket, self._left = socket, None

    def say(self, kind, **fields):
        self.socket.send(json.dumps({"type": kind, **fields}))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition(state := json.loads(self.socket.recv(deadline - time.monotonic()))):
            pass
        return state

    def drive(self, decisions):
        """Play at top speed until the session has made so many decisions."""
        self.until(lambda state: state["episode"])
        self.say("speed", speed=4)
        self.say("resume")
        while (state := self.until(lambda state: state["episode"]))["tally"]["decisions"] < decisions:
            if state["episode"]["result"] and state["episode"]["id"] != self._left:
                self._left = state["episode"]["id"]
                self.say("next")
        return state


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 900, "height": 600}) as context:
        errors = []
        context.set_default_timeout(1000 * PATIENCE)
        context.add_init_script(HARDWARE)
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
        assert not errors


@pytest.fixture
def open_tab():
    def call(url, name="", **options):
        address = url.replace("http", "ws", 1).replace("/?", "/ws?") + f"&tab={name}"
        return Tab(stack.enter_context(connect(address, max_queue=None, proxy=None, open_timeout=PATIENCE, **options)))

    with ExitStack() as stack:
        yield call


@pytest.fixture
def new_run(tmp_path):
    """A run that has nothing but settings."""

    def call(**settings):
        return hitl.load(Folder.create(tmp_path / "new", parse({"demonstration": {"steps": 0}, **settings})).path)

    return call


@pytest.fixture
def serve():
    """Serve a cockpit, or a run's, in this process, and return its URL."""

    @contextmanager
    def running(cockpit):
        thread = threading.Thread(target=cockpit.run)
        with serving(cockpit) as url:
            thread.start()
            yield url
            cockpit.stop()
            thread.join()

    with ExitStack() as stack:
        yield lambda what: stack.enter_context(running(what if isinstance(what, DriveLoop) else Cockpit(what, "P01")))


@pytest.fixture
def launch():
    """Start a `hitl` command, and return it with the first cockpit URL that it prints."""

    def call(*arguments):
        command = [Path(sys.executable).with_name("hitl"), *map(str, arguments)]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        stack.callback(process.terminate)
        said = ""
        while not (found := re.search(r"Cockpit: (\S+)", said)):
            said += (line := process.stdout.readline().decode())
            assert line, said
        return process, found[1]

    with ExitStack() as stack:
        yield call


@pytest.fixture
def tiny_settings(tmp_path):
    """A settings file for the least training there can be. Threshold 0 makes every proposal a request."""
    path = tmp_path / "tiny.toml"
    path.write_text(
        "labels.budget = 12\nworld_model.updates = 0\ngate = { threshold = 0, person_steps = 3 }\n"
        "exploration = { steps = 32, environments = 2, imagined_steps = 0, rounds = 1 }\n"
        "evaluation = { episodes = 1, stock_episodes = 0 }\n"
    )
    return path
