"""Keeping the run's report up to date with what people do in the cockpit."""

import subprocess
from pathlib import Path

from hitl.cockpit.process import start_command


class ReportUpdates:
    """Runs `hitl report` in a process of its own, one at a time, so that nobody's drive stalls."""

    def __init__(self, run_path: Path) -> None:
        self._run_path, self.page = run_path, run_path / "report.html"
        self._process: subprocess.Popen[bytes] | None = None
        self._wanted = False

    def request(self) -> None:
        self._wanted = True

    def start_if_wanted(self) -> None:
        if self._wanted and (self._process is None or self._process.poll() is not None):
            self._wanted = False
            log = self._run_path / "report.log"
            self._process = start_command("report", self._run_path, log, outlasts_ctrl_c=True)

    def status(self) -> str | None:
        code = 0 if self._process is None else self._process.poll()
        if self._wanted or code is None:
            return "writing"
        return "failed" if code else "ready" if self.page.exists() else None

    def finish(self) -> None:
        while self.status() == "writing":
            self.start_if_wanted()
            assert self._process is not None
            self._process.wait()
