"""A private Label Studio server: installed in the cache, with its database and login in the user's data folder."""

import json
import logging
import os
import secrets
import socket
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import httpx
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from hitl.core.errors import HitlError, require_extra
from hitl.core.files import cache_folder, replacing, write_text

log = logging.getLogger(__name__)

VERSION = "1.23.2"
TOO_NEW = (3, 14)  # the first Python on which that version does not start
START_LIMIT = 600  # s

PRIVATE_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "ALLOWED_HOSTS": "127.0.0.1,localhost",
    "CORS_ALLOW_ALL_ORIGINS": "false",
}
FEATURES = {
    "fflag_fix_all_optic_79_task_count_is_wrong_short": "true",  # count the project's tasks, not those seen so far
    "fflag_feat_all_leap_1081_reviewer_flow_updates": "false",  # it ignores Update when only words were added
}
# Label Studio also reads bare names such as HOST, DEBUG and DJANGO_DB, so it inherits only what Python needs.
_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Login:
    username: str
    password: str = field(repr=False)
    token: str = field(repr=False)


def install() -> Path:
    """The Python of the server's own environment, which the first call creates."""
    base, tag = sys.executable, sys.implementation.cache_tag
    if sys.version_info >= TOO_NEW:
        base, tag = ">=3.11,<{}.{}".format(*TOO_NEW), "older-python"  # uv finds one, or downloads it
    folder = cache_folder().resolve() / f"label-studio-{VERSION}-{tag}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    finished = folder / "installed"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (finished.exists() and python.exists()):
            log.info("Installing Label Studio %s into %s (once, about 750 MB).", VERSION, folder)
            _uv("venv", "--allow-existing", "--python", base, str(folder))
            _uv("pip", "install", "--reinstall", "--python", str(python), f"label-studio=={VERSION}")
            finished.touch()
    return python


def data_folder() -> Path:
    return Path(os.environ.get("HITL_DATA") or user_data_path("hitl-drive")) / "label-studio"


def has_database() -> bool:
    return (data_folder() / "label_studio.sqlite3").exists()


class PrivateServer:
    """One server for all of a user's runs. The first process that needs it runs it, and others share it meanwhile.

    `port` defaults to the one used last time, and otherwise to any that is free. If the server is already up on
    another, a second one serves the same database.
    """

    def __init__(self, port: int | None = None) -> None:
        self.folder = data_folder()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.login = self._login()
        self.process: subprocess.Popen[bytes] | None = None
        self._wanted_port = port
        self._own_port: int | None = None  # of `process`
        self._lock = FileLock(self.folder / "server.lock", thread_local=False)

    def start(self) -> str:
        """The server's address, once it answers. Call again to bring it back after it has stopped."""
        if self.process and self.process.poll() is not None:
            self.stop()
        deadline = time.monotonic() + START_LIMIT
        while time.monotonic() < deadline:
            if self.process is None and self._take_charge():
                try:
                    self.process = self._launch()
                finally:
                    if self.process is None:
                        self._lock.release()
            if self.process and self.process.poll() is not None:
                break
            port = self._own_port if self.process else self._last_port()
            if port and _answers(url := f"http://127.0.0.1:{port}"):
                if self._wanted_port in (None, port):
                    return url
                self.process = self._serve(install(), self._available_port(), f"server-{self._wanted_port}.log")
            time.sleep(0.2)
        self.stop()
        raise HitlError(f"Label Studio did not start. Its own account is in {self.folder / 'server.log'}.")

    def stop(self) -> None:
        """Stop the server if this process runs it. Every submitted answer is already in its database."""
        if self.process:
            self.process.terminate()
            self.process.communicate()
            self.process = None
            self._lock.release()

    def _take_charge(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def _launch(self) -> subprocess.Popen[bytes]:
        last_port = self._last_port()
        (self.folder / "port").unlink(missing_ok=True)  # until it is known, so that no one tries a stranger's port
        python = install()
        port = self._available_port(last_port)
        write_text(self.folder / "port", str(port))
        return self._serve(python, port, "server.log")

    def _available_port(self, preferred: int | None = None) -> int:
        port = _free_port(self._wanted_port or preferred or 0)
        if port is None and self._wanted_port:
            raise HitlError(f"Port {self._wanted_port} is not available. Choose another with --port.")
        return port or self._available_port()

    def _serve(self, python: Path, port: int, log_name: str) -> subprocess.Popen[bytes]:
        self._own_port = port
        log.info("Starting Label Studio.")
        settings = PRIVATE_SETTINGS | {
            "BASE_DATA_DIR": str(self.folder.resolve()),
            "USERNAME": self.login.username,
            "PASSWORD": self.login.password,
            "USER_TOKEN": self.login.token,
        }
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= {f"LABEL_STUDIO_{name}": value for name, value in settings.items()} | FEATURES
        command = [str(python), "-I", "-u", str(Path(__file__).with_name("launch.py")), "start", "--no-browser"]
        command += ["--internal-host", "127.0.0.1", "--port", str(port), "--enable-legacy-api-token"]
        with (self.folder / log_name).open("wb") as output:
            # A session of its own keeps it alive through Ctrl+C, for the last sync.
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def _last_port(self) -> int | None:
        try:
            return int((self.folder / "port").read_text())
        except FileNotFoundError:
            return None

    def _login(self) -> Login:
        path = self.folder / "login.json"
        with FileLock(self.folder / "login.lock"):
            login = Login("labeller@example.com", secrets.token_hex(8), secrets.token_hex(20))
            _keep_secret(path, json.dumps(asdict(login)))
            # A key of Label Studio's own making may begin with $. It is then misread, and each start signs people out.
            _keep_secret(self.folder / ".env", f"SECRET_KEY={secrets.token_hex(32)}\n")
        return Login(**json.loads(path.read_text()))


def _keep_secret(path: Path, text: str) -> None:
    """Write a file that only its owner can read, unless it exists."""
    if not path.exists():
        with replacing(path) as partial:
            partial.touch(mode=0o600)
            partial.write_text(text)


def _uv(*arguments: str) -> None:
    require_extra("studio", "Installing Label Studio", "uv")
    from uv import find_uv_bin

    done = subprocess.run([find_uv_bin(), "--quiet", "--no-cache", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise HitlError(
            f"Label Studio could not be installed:\n{done.stderr.strip()[-600:]}\n"
            "Check the network (UV_DEFAULT_INDEX names a package mirror), or use a running server with --url."
        )


def _free_port(port: int) -> int | None:
    """`port` if it can be served on, or for 0 one that can."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError):
        return None


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", timeout=5, trust_env=False).is_success
    except httpx.TransportError:
        return False
