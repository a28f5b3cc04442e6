"""`Run`, `load`, `train` and the sweeps: the public face, which joins packages that do not import each other."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import gymnasium as gym
from gymnasium.vector import VectorEnv

from hitl.agents.drivers import Policy
from hitl.agents.observation import Interface
from hitl.cockpit.process import start_cockpit
from hitl.envs.backends import Backend
from hitl.gating.gates import Mode
from hitl.gating.vector_wrappers import VectorGuard, VectorObserve
from hitl.storage.config import flattened, given_tables, merged, preset_settings
from hitl.storage.guarded_driving import GuardedDriving
from hitl.storage.run import StoredRun
from hitl.sweep.arms import ARMS, DEMONSTRATIONS, LABELS, QUERIES, SEEDS, USUAL, Plan
from hitl.training.precompile import precompile_meanwhile
from hitl.training.stages import Stage
from hitl.wrappers import GuardedByRun, ObservedByRun

Envs = TypeVar("Envs", gym.Env, VectorEnv)


class Run(StoredRun):
    """Made by `hitl.load` and `hitl.train`. Its methods import what is slow to load when they are first called."""

    def guard(self, env: Envs, mode: Mode = "self", *, reasons: bool | None = None, record: bool = False) -> Envs:
        """Wrap a highway-env environment, or `make_vec`'s, so that any agent's actions pass the gate.

        Spaces are unchanged. `reasons` in words are given for one environment, and on request for a batch.
        With `record`, the driving is kept in the run as exploration.
        """
        if isinstance(env, VectorEnv):
            return VectorGuard(env, self.shields(mode), bool(reasons), GuardedDriving(self) if record else None)
        return GuardedByRun(env, str(self.path.resolve()), mode, self._trust, self._given, reasons is not False, record)

    def observe(self, env: Envs) -> Envs:
        """Wrap a highway-env environment, or `make_vec`'s, so that it gives the observation that `agent` takes."""
        if isinstance(env, VectorEnv):
            return VectorObserve(env, Interface.of(self.scenario.road), self.latest_agent())
        return ObservedByRun(env, str(self.path.resolve()), self._trust, self._given)

    def flag(self, more: int) -> dict[str, Any]:
        """As `hitl flag --more`: raise the label budget by `more`, flag that many samples, and return the summary."""
        self.folder.add_to_budget(more)
        return self.advance("flag")

    def evaluate(
        self,
        *,
        episodes: int = 1000,
        seed: int = 0,
        gate: Mode | None = None,
        policy: str | Path | Policy = "agent",
        scenario: str | None = None,
        backend: Backend | None = None,
    ) -> dict[str, Any]:
        """As `hitl evaluate`. docs/metrics.md defines the keys."""
        from hitl.training.evaluation import evaluate

        return evaluate(self, episodes, seed, gate, policy, scenario, backend)

    def score(self, tracks: Path | str, out: Path | str | None = None) -> dict[str, Any]:
        """As `hitl score`. docs/real-traffic.md defines the keys."""
        from hitl.audit.page import audit

        return audit(self, tracks, out)

    def forecast_radii(self) -> dict[float, float]:
        """By seconds ahead: the metres around `world_model().forecast` that hold 90% of the run's recorded drivers."""
        from hitl.training.forecasts import forecast_radii

        return forecast_radii(self)

    def takeover(self, out: Path | str | None = None, **settings: Any) -> dict[str, Any]:
        """As `hitl takeover`, with the settings of its TOML file as keywords."""
        from hitl.takeover.output import takeover

        return takeover(self, out, settings)

    def calibrate(self, miss_rate: float | None = None, episodes: int | None = None) -> dict[str, Any]:
        """As `hitl calibrate`."""
        from hitl.training.guarantee import calibrate_gate

        return calibrate_gate(self, miss_rate, episodes)

    def advance(self, until: Stage = "report") -> dict[str, Any]:
        """Do whatever is still to do, up to the next `until` stage, and return the summary."""
        from hitl.training.pipeline import advance

        return advance(self, until, _write_report, start_cockpit)


def _write_report(run: StoredRun, summary: dict[str, Any]) -> None:
    from hitl.report.page import write_report

    write_report(run, summary)


def load(path: Path | str, *, trust: bool = False, **parts: Any) -> Run:
    """Open a run. None of its code runs unless you `trust` it. `parts`, such as `gate=MyGate()`, replace its own."""
    return Run.at(path, trust=trust, **parts)


def train(
    path: Path | str,
    *,
    preset: str | None = None,
    config: Path | str | Mapping[str, Any] | None = None,
    until: Stage = "report",
    trust: bool = False,
    **parts: Any,
) -> Run:
    """As `hitl run`. `config` is a TOML file or its tables; `parts`, such as `gate=MyGate()`, replace ours."""
    from hitl.storage.opening import open_run

    precompile_meanwhile()
    run = open_run(Run, Path(path), merged(preset_settings(preset or "default"), given_tables(config)), trust, parts)
    run.advance(until)
    return run


def run_sweep(
    path: Path | str, *, out: Path | str | None = None, workers: int | None = None, scheduler: Any = None
) -> dict[str, Any]:
    """As `hitl sweep`. Runs already in `out`, by default runs/<the file's name>, are kept; the others are made.

    `scheduler` is an address, or a Dask cluster object, which brings its credentials along.
    """
    from hitl.report.comparison import compare_runs
    from hitl.sweep.schedule import Workers, sweep

    return sweep(path, out, Workers(train, workers, scheduler), compare_runs)


def sweep_help(
    out: Path | str = "runs/help",
    *,
    arms: Sequence[str] = ARMS,
    seeds: Sequence[int] = SEEDS,
    demonstrations: Sequence[int] = DEMONSTRATIONS,
    labels: Sequence[int] = LABELS,
    queries: Sequence[int] = QUERIES,
    scenario: str | None = None,
    preset: str = "default",
    config: Path | str | Mapping[str, Any] | None = None,
    overrides: Mapping[str, Any] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
) -> dict[str, Any]:
    """As `hitl sweep-help`. `overrides` are its `--set`: values by dotted name, or by ARM:NAME for one arm."""
    from hitl.report.help import compare_help
    from hitl.sweep import help
    from hitl.sweep.schedule import Workers

    common = merged(preset_settings(preset), USUAL, given_tables(config), {"scenario": {"name": scenario}})
    plan = Plan(arms, seeds, demonstrations, labels, queries, common, flattened(overrides or {}))
    return help.sweep_help(plan, out, Workers(train, workers, scheduler), compare_help)
