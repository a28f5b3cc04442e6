"""Training from the cockpit: `hitl run` in a process of its own, and what the agent learns between episodes."""

import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hitl.cockpit.process import start_command
from hitl.core.errors import HitlError
from hitl.storage.folder import read_json
from hitl.storage.run import StoredRun

if TYPE_CHECKING:
    from hitl.agents.agent import Agent


class Training:
    """Starts `hitl run` on request. Its output goes to `training.log` in the run."""

    def __init__(self, run_path: Path) -> None:
        self._run_path, self._log = run_path, run_path / "training.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        if self.running:
            return
        self._process = start_command("run", self._run_path, self._log)

    def status(self) -> dict[str, Any] | None:
        if self._process is None:
            return None
        code, said = self._process.poll(), self._log.read_text(encoding="utf-8", errors="replace").splitlines()
        state = (
            "running" if code is None else "failed" if code else read_json(self._run_path / "summary.json")["status"]
        )
        if state == "finished":
            return {"state": state, "line": "The next supervised episode uses the new agent."}
        lines = [line.partition(" ━")[0] for line in said[-3 if state == "unfinished" else -1 :]]  # without the bars
        return {"state": state, "line": " ".join(lines)}

    def stop(self) -> None:
        """A stopped run carries on from its last finished stage."""
        if self._process is not None:
            self._process.terminate()
            self._process.wait()


def taught_agent(run: StoredRun) -> "Agent":
    """The run's latest agent, taught the corrections that no round has taken in yet."""
    from hitl.training.stages.supervise import corrected_agent

    if run.folder.latest_agent() is None:
        raise HitlError("There is no agent to supervise yet. Demonstrate for a while, then press Train.")
    return corrected_agent(run)
