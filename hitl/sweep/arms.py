"""The runs of a sweep of help: each kind of help that a person gives, at each amount, and none at all."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from hitl.core.errors import HitlError, unknown
from hitl.storage.config import merged, nested
from hitl.sweep.grid import MAX_RUNS, Cell, checked

ARMS = ("control", "demonstrations", "labels", "explanations", "interventions", "joint", "all")
RIVALS = ("pvp", "hg-dagger", "thrifty-dagger")
SEEDS = (0, 1, 2, 3, 4)
DEMONSTRATIONS, LABELS, QUERIES = (300, 1000), (100, 300), (300, 1000)
USUAL = {"scenario": {"name": "blind-spots"}, "evaluation": {"stock_episodes": 0}}  # laid over the preset


@dataclass(frozen=True)
class Help:
    """One arm at one amount: the most that its runs may ask of a person."""

    arm: str
    demonstrations: int = 0  # decisions
    labels: int = 0
    queries: int = 0

    @property
    def name(self) -> str:
        return ",".join([self.arm, *(f"{kind}={n}" for kind, n in asdict(self).items() if kind != "arm" and n)])

    def settings(self) -> dict[str, Any]:
        """By dotted name."""
        mode = "joint" if self.arm == "joint" else "intervention" if self.queries else "self"
        given = {"demonstration.steps": self.demonstrations, "labels.budget": self.labels}
        given |= {"gate.oracle_budget": self.queries}
        fixed: dict[str, Any] = {"gate.mode": mode, "gate.oracle": "simulated"}
        if self.arm == "labels":
            fixed["labels.explained_share"] = 0.0
        if self.arm in RIVALS:  # they have their own way of asking, so a calibrated one would go unused
            fixed |= {"exploration.algorithm": self.arm, "gate.calibration_episodes": 0}
        return given | fixed


@dataclass(frozen=True)
class Plan:
    arms: Sequence[str]
    seeds: Sequence[int]
    demonstrations: Sequence[int]
    labels: Sequence[int]
    queries: Sequence[int]
    common: Mapping[str, Any]  # every run's settings, as tables
    overrides: Mapping[str, Any]  # by dotted name, or ARM:NAME for one arm's runs

    def __post_init__(self) -> None:
        for arm in (*self.arms, *(name.partition(":")[0] for name in self.overrides if ":" in name)):
            if arm not in ARMS + RIVALS:
                raise unknown("arm", arm, ARMS + RIVALS)
        for kind in ("seeds", "demonstrations", "labels", "queries"):
            values = getattr(self, kind)
            if not len(values) or not all(isinstance(value, int) and value >= 0 for value in values):
                raise HitlError(f"The {kind} must be one or more whole numbers from 0, not {list(values)}.")
        for name in self.overrides:
            if name.rpartition(":")[2] in ("seed", *Help("control").settings()):
                raise HitlError(f"The sweep itself sets {name}. Choose the seeds, the arms and the amounts instead.")
        if not (size := len(self.helps()) * len(set(self.seeds))):
            raise HitlError("There is nothing to run: each arm but the control needs an amount above 0.")
        if size > MAX_RUNS:
            raise HitlError(f"That is {size:,} runs, and the limit is {MAX_RUNS:,}. Give fewer seeds or amounts.")

    def helps(self) -> list[Help]:
        """`all` has the first amount of each kind, then the second, and so on. A rival is matched to each of those."""
        kinds = self.demonstrations, self.labels, self.queries
        together = [[each[min(at, len(each) - 1)] for each in kinds] for at in range(max(map(len, kinds)))]
        helps = [Help("demonstrations", demonstrations=n) for n in self.demonstrations]
        helps += [Help(arm, labels=n) for arm in ("labels", "explanations") for n in self.labels]
        helps += [Help(arm, queries=n) for arm in ("interventions", "joint") for n in self.queries]
        helps += [Help(arm, *amounts) for arm in ("all", *RIVALS) for amounts in together]
        wanted = {*self.arms, "all"} if set(self.arms) & set(RIVALS) else set(self.arms)
        helps = [Help("control"), *(each for each in helps if each != Help(each.arm))]
        return list(dict.fromkeys(each for each in helps if each.arm in wanted))

    def cell(self, help: Help, seed: int, given: Help | None = None) -> Cell:
        """The run of `help`, with the amounts `given` if it is a rival's."""
        shared = {name: value for name, value in self.overrides.items() if ":" not in name}
        prefix = f"{help.arm}:"
        own = {name.removeprefix(prefix): value for name, value in self.overrides.items() if name.startswith(prefix)}
        layers = shared, (given or help).settings(), own, {"seed": seed}
        config = checked(merged(self.common, *map(nested, layers)))
        return Cell(f"{help.name},seed={seed}", asdict(help) | {"seed": seed}, config)
