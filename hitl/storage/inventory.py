"""The files that a run's gate and agent are made of. Without a list, a run that lost some would look unfinished."""

import logging
from itertools import count
from pathlib import Path

from hitl.core.errors import HitlError
from hitl.storage.folder import Folder, Round, read_json, reading, write_json

log = logging.getLogger(__name__)

WORLD_MODEL = "world_model.json"
GATE_FILES = ("predictor.json", WORLD_MODEL, "fit.json", "round.json")
AGENT_FILES = ("agent.safetensors", "round.json")
CALIBRATION = "calibration.json"
_WRITTEN_AFTER_THE_FIT = ("clone.json", "practised.safetensors", CALIBRATION, "steps.parquet", *AGENT_FILES)


class Inventory:
    """What is listed in inventory.json, and what the files that are there imply."""

    def __init__(self, folder: Folder, own_predictor: bool) -> None:
        self._root, self._path = folder.path, folder.path / "inventory.json"
        self._own_predictor = own_predictor

    def lost(self, *names: str) -> list[Path]:
        """The files with one of `names` that should be there and are not, earliest round first."""
        return sorted(path for path in self._listed() | self._implied() if path.name in names and not path.exists())

    def require(self, *names: str) -> None:
        if lost := self.lost(*names):
            raise HitlError(
                f"{lost[0]} is missing, and without it the run would drive with less than it has learned. "
                f"Restore it from a copy, or train that round and any later one again with: hitl run {self._root}"
            )

    def update(self) -> None:
        """List the files that have been written since."""
        files = {each.file(name) for each in self._rounds() for name in (*GATE_FILES, CALIBRATION)}
        self._write(self._listed() | {path for path in files if path.exists()})

    def rewind(self) -> None:
        """Go back to the start of the first round that has lost something. Its files and later ones are set aside."""
        rounds = self._rounds()
        # The last round's counts are made from its other files.
        remade = {last.file("round.json") for last in rounds[-1:]}
        numbers = [_number(path) for path in self.lost(*GATE_FILES, *AGENT_FILES) if path not in remade]
        listed = self._listed() - remade
        if numbers:
            first = min(numbers)
            log.warning("Round %d has lost files, so training goes on from its start.", first)
            self._set_aside([each for each in rounds if each.number >= first])
            listed = {path for path in listed if _number(path) < first}
        self._write(listed)
        self.update()

    def _set_aside(self, rounds: list[Round]) -> None:
        target = next(path for k in count(1) if not (path := self._root / "set-aside" / str(k)).exists())
        for each in reversed(rounds):
            target.mkdir(parents=True, exist_ok=True)
            each.folder.rename(target / each.folder.name)
            log.warning("What was left of round %d is now in %s.", each.number, target)

    def _write(self, paths: set[Path]) -> None:
        write_json(self._path, sorted(path.relative_to(self._root).as_posix() for path in paths))

    def _listed(self) -> set[Path]:
        if self._path.exists():
            names = read_json(self._path)
            with reading(self._path):
                return {Round(self._root, _number(Path(name))).file(Path(name).name) for name in names}
        # Format 1 has no list, but its summary says how far it got.
        summary = self._root / "summary.json"
        told = read_json(summary) if summary.exists() else {}
        finished = [Round(self._root, number + 1) for number in range(len(told.get("rounds", ())))]
        listed = {each.file(name) for each in finished for name in ("fit.json", "round.json")}
        if finished and (told.get("calibration") or {}).get("latest"):
            listed.add(finished[-1].file(CALIBRATION))
        return listed

    def _implied(self) -> set[Path]:
        rounds, implied = self._rounds(), set()
        for each in rounds:
            fit = each.file("fit.json")
            implied |= {Round(self._root, earlier).file("round.json") for earlier in range(1, each.number)}
            if any(each.file(name).exists() for name in _WRITTEN_AFTER_THE_FIT):
                implied.add(fit)
            if fit.exists() and not self._own_predictor and not read_json(fit).get("own_predictor"):
                implied.add(each.file("predictor.json"))
        finished = [each for each in rounds if each.done]
        return implied | {last.file("agent.safetensors") for last in finished[-1:]}

    def _rounds(self) -> list[Round]:
        """Those that have any file, finished or not."""
        numbers = {_number(path) for path in self._root.glob("rounds/[0-9][0-9][0-9]/[!.]*")}
        return [Round(self._root, number) for number in sorted(numbers)]


def _number(file: Path) -> int:
    return int(file.parent.name)
