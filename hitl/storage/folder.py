"""The run folder: its format, its settings, and where each thing in it lives. See docs/run-format.md."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import pairwise
from numbers import Integral
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout
from safetensors import safe_open

from hitl.annotation.labels.store import LabelStore
from hitl.core.errors import HitlError
from hitl.core.files import write_text
from hitl.storage.config import Config, flattened, merged, parse, read_toml

FORMAT = 2
BUDGET, ROUNDS = "labels.budget", "exploration.rounds"
RAISABLE = (BUDGET, ROUNDS)
GUARDED, COUNTED = "guarded", "guarded/counted"  # what guards recorded, with its scenes and without
UNTRAINED = "untrained.parquet"  # in round 1 of a run without demonstrations: the driving that it starts from
PACKAGES = ("hitl-drive", "highway-env", "gymnasium", "stable-baselines3", "torch", "numba", "numpy", "transformers")


def write_json(path: Path, document: Any) -> None:
    """A file that already says this is left alone, so that a finished run can be reported from a read-only folder."""
    text = json.dumps(document, indent=2, allow_nan=False) + "\n"
    if not path.is_file() or path.read_bytes() != text.encode():
        write_text(path, text)


def read_json(path: Path) -> Any:
    with reading(path):
        return json.loads(path.read_text(encoding="utf-8"))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises over a damaged file into a message that says what to do.

    An error of ours that does not name the file is about something else, and has its own remedy.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, HitlError) and path.name not in str(error):
            raise
        root = error.__context__ if isinstance(error, HitlError) and error.__context__ else error
        cause = (str(root).strip().splitlines() or [type(root).__name__])[0].replace(f" '{path}'", "").rstrip(".")
        raise HitlError(f"{path} is missing or damaged ({cause}). {_remedy(path)}. Labels are not affected.") from error


def _remedy(path: Path) -> str:
    if path.parent.parent.name == "rounds":
        return f"Delete the folder {path.parent} and any later round; `hitl run` makes them again"
    if path.name in ("config.toml", "simulated.parquet", "recorded.parquet", "inventory.json", "summary.json"):
        return "Delete it; `hitl run` makes it again"
    if path.parent.name == "ratings":
        return "Restore it from a copy, or move it out of the run and import its ratings again"
    if path.parent.name in ("demonstrations", "supervision", *COUNTED.split("/")):
        return "Restore it from a copy, or move it out of the run to go on without its episodes"
    return "Restore it from a copy"


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise HitlError(f"Another command is working on {folder}. Wait for it, or stop it.") from None
    try:
        yield
    finally:
        lock.release()


@dataclass(frozen=True)
class Round:
    """The files of one round. Each is written whole or not at all, so a file's presence means its stage is done."""

    root: Path
    number: int  # from 1

    @property
    def folder(self) -> Path:
        return self.root / "rounds" / f"{self.number:03}"

    def file(self, name: str) -> Path:
        return self.folder / name

    @property
    def samples(self) -> Path:
        """Apart from the rest, since labels refer to them and they must outlive a deleted round."""
        return self.root / "samples" / f"{self.number:03}.parquet"

    def early_driving(self) -> list[Path]:
        """What was driven before the round's exploration, whose steps take it in."""
        return [*self.folder.glob(UNTRAINED), *sorted(self.folder.glob("consulted-*.parquet"))]

    @property
    def previous(self) -> "Round":
        return Round(self.root, self.number - 1)

    @property
    def done(self) -> bool:
        return self.file("round.json").exists()


class Folder:
    """An existing run folder."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._read()

    def _read(self) -> None:
        if not self.is_run(self.path):
            state = "is not a run folder: it has no run.json" if self.path.exists() else "does not exist"
            raise HitlError(f"{self.path} {state}. Start a run with: hitl run NEW_FOLDER")
        self.manifest = read_json(self.path / "run.json")
        stored = self.manifest.get("format") if isinstance(self.manifest, dict) else None
        if not isinstance(stored, int) or "settings" not in self.manifest:
            raise HitlError(f"{self.path} is not a run folder: its run.json belongs to something else.")
        if stored > FORMAT:
            raise HitlError(f"{self.path} has format {stored}, and this version reads {FORMAT}. Upgrade hitl-drive.")
        try:
            self.config = parse(self.manifest["settings"])
        except HitlError as error:
            raise HitlError(
                f"This version cannot read the settings in {self.path / 'run.json'}. {error} "
                "If a newer version made the run, upgrade hitl-drive."
            ) from None

    @staticmethod
    def is_run(path: Path) -> bool:
        return (path / "run.json").is_file()

    @staticmethod
    def create(path: Path, config: Config) -> "Folder":
        """Start a run. If another command has just done so, its run is returned only with the very same settings."""
        taken = path.exists() and (not path.is_dir() or any(path.glob("[!.]*")))
        if taken and not Folder.is_run(path):
            raise HitlError(f"{path} is not a run folder, and it is not empty. Choose a new or an empty folder.")
        with exclusive(path):
            if not Folder.is_run(path):
                versions = {name: version(name) for name in PACKAGES}
                write_json(path / "run.json", {"format": FORMAT, "versions": versions, "settings": config.settings()})
        folder = Folder(path)
        if folder.config.settings() != config.settings():
            raise HitlError(f"Another command has just started {path} with other settings. Name a new folder.")
        folder.require_same({})
        return folder

    def mark_upgraded(self) -> None:
        """From here on, versions that know only an earlier format keep out."""
        self.manifest = self.manifest | {"format": FORMAT}
        write_json(self.path / "run.json", self.manifest)

    def require_same(self, settings: Mapping[str, Any], may_raise: bool = False) -> dict[str, int]:
        """Refuse settings, given now or edited into config.toml, that differ from the run's.

        Values from before a raise count as the same. With `may_raise`, higher ones in RAISABLE are returned.
        """
        stored, copy = self.config.settings(), self.path / "config.toml"
        raised: dict[str, int] = {}
        if not copy.exists():
            write_text(copy, tomli_w.dumps(stored))
        with reading(copy):
            copied = read_toml(copy)
        for source, given in ((f" in {copy}", copied), ("", settings)):
            was, now = flattened(stored), flattened(parse(merged(stored, given)).settings())
            changed = [name for name in now if was.get(name) != now[name] and now[name] not in self._earlier(name)]
            raised |= {name: now[name] for name in changed if may_raise and name in RAISABLE and now[name] > was[name]}
            changes = [f"{n} is {was.get(n)!r}, not {now[n]!r}" for n in changed if raised.get(n) != now[n]]
            if changes:
                raise HitlError(
                    f"{self.path} was started with other settings: {'; '.join(changes)}{source}. Leave them as they "
                    f"were to continue it, or name a new folder. Only {' and '.join(RAISABLE)} can be raised."
                )
        return raised

    def raise_to(self, values: Mapping[str, int]) -> None:
        """Raise settings that are RAISABLE."""
        with self.exclusive():
            self._read()
            self._raise(values)

    def add_to_budget(self, more: int) -> None:
        """The same request, made again after it was stopped, adds nothing."""
        if not isinstance(more, Integral) or more < 1:
            raise HitlError(f"The number of samples to flag must be a whole number from 1, not {more!r}.")
        with self.exclusive():
            self._read()
            if any(size == more and not path.exists() for path, size in self.extra_batches().items()):
                return
            wanted = self.require_same({}, may_raise=True)
            self._raise(wanted | {BUDGET: wanted.get(BUDGET, self.config.labels.budget) + int(more)})

    def _raise(self, values: Mapping[str, int]) -> None:
        was = flattened(self.config.settings())
        values = {name: value for name, value in values.items() if value > was[name]}
        begun = Round(self.path, len(self.rounds()) + 1)
        if ROUNDS in values and any(begun.file(name).exists() for name in ("practised.safetensors", "steps.parquet")):
            raise HitlError(
                f"Round {begun.number} of {self.path} is half played, and {ROUNDS} sets its length. Leave that at "
                f"{was[ROUNDS]} until `hitl explore {self.path}` has finished it."
            )
        settings = self._config_with(values).settings()
        earlier = self.manifest.get("raised_from", {}) | {name: [*self._earlier(name), was[name]] for name in values}
        write_json(self.path / "run.json", self.manifest | {"settings": settings, "raised_from": earlier})
        self._read()
        write_text(self.path / "config.toml", tomli_w.dumps(settings))

    def _earlier(self, name: str) -> list[int]:
        return self.manifest.get("raised_from", {}).get(name, [])

    def _config_with(self, values: Mapping[str, int]) -> Config:
        settings = self.config.settings()
        for name, value in values.items():
            section, key = name.split(".")
            settings[section][key] = value
        return parse(settings)

    def first_config(self) -> Config:
        """The settings before any was raised. They say how much each round flags."""
        return self._config_with({name: earlier[0] for name in RAISABLE if (earlier := self._earlier(name))})

    def extra_batches(self) -> dict[Path, int]:
        """For each raise of the label budget: the file of its samples, flagged yet or not, and their number."""
        budgets = pairwise([*self._earlier(BUDGET), self.config.labels.budget])
        return {self.path / "samples" / f"more-{k:03}.parquet": now - was for k, (was, now) in enumerate(budgets, 1)}

    @property
    def labels(self) -> LabelStore:
        return LabelStore(self.path / "labels.sqlite")

    def exclusive(self) -> AbstractContextManager[None]:
        """Keep other training commands out. Labelling and evaluation need no lock."""
        return exclusive(self.path)

    def rounds(self) -> list[Round]:
        """The finished rounds."""
        finished: list[Round] = []
        while (candidate := Round(self.path, len(finished) + 1)).done:
            finished.append(candidate)
        return finished

    def latest(self, *names: str, up_to: int | None = None) -> Path | None:
        """The newest file with one of `names`, the round in progress included. Earlier names win within a round."""
        numbers = range(up_to or len(self.rounds()) + 1, 0, -1)
        return next((p for n in numbers for name in names if (p := Round(self.path, n).file(name)).exists()), None)

    def latest_agent(self) -> Path | None:
        return self.latest(*(f"{stage}.safetensors" for stage in ("agent", "supervised", "practised", "cloned")))

    def check_weights(self) -> None:
        """Name a damaged network at once: a finished run would otherwise be reported as whole."""
        if path := self.latest_agent():
            with reading(path):
                safe_open(path, "numpy")

    def explored_files(self) -> list[Path]:
        """The finished rounds' driving, and the next one's so far."""
        finished = self.rounds()
        return [each.file("steps.parquet") for each in finished] + Round(self.path, len(finished) + 1).early_driving()

    def untrained_files(self) -> list[Path]:
        return list(Round(self.path, 1).folder.glob(UNTRAINED))

    def supervision_files(self) -> list[Path]:
        """The episodes that the agent drove in the cockpit."""
        return self._parquet_files("supervision")

    def guarded_files(self) -> list[Path]:
        """The episodes that other learners drove behind the run's guard."""
        return self._parquet_files(GUARDED)

    def counted_files(self) -> list[Path]:
        """More of those, whose scenes were not kept."""
        return self._parquet_files(COUNTED)

    def demonstration_files(self) -> list[Path]:
        return self._parquet_files("demonstrations")

    def discarded_files(self) -> list[Path]:
        """The episodes that people discarded in the cockpit. Nothing learns from them."""
        return sorted((self.path / "discarded").glob("*/[!.]*.parquet"), key=lambda path: path.name)

    def driving_files(self) -> list[Path]:
        """All recorded driving, that of unfinished rounds included."""
        return [
            *self.demonstration_files(),
            *sorted(self.path.glob("rounds/*/steps.parquet")),
            *self.supervision_files(),
            *self.guarded_files(),
        ]

    def sample_files(self) -> list[Path]:
        return self._parquet_files("samples")

    def _parquet_files(self, subfolder: str) -> list[Path]:
        """Without the hidden ones, which are still being written."""
        return sorted((self.path / subfolder).glob("[!.]*.parquet"))
