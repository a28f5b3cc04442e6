"""`hitl run`, a verb for each of its stages, and `hitl evaluate`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from hitl.cli.closing import closing_lines
from hitl.cli.output import Json, print_json, print_table
from hitl.core.terminal import plain

if TYPE_CHECKING:
    from hitl.run import Run

Mode = Literal["self", "intervention", "joint", "off"]
Switch = Annotated[bool, Parameter(negative="")]
Texts = Annotated[list[str] | None, Parameter(negative="")]
RunFolder = Annotated[Path, Parameter(name="RUN", help="The run folder.")]
AnyFolder = Annotated[Path, Parameter(name="RUN", help="The run folder, new or existing.")]
Trust = Annotated[bool, Parameter(negative="", help="Run the plug-in code that the run's settings name.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Settings:
    """Settings of a new run. An existing run keeps its own, but its budget and rounds can be raised."""

    preset: str = "default"
    """`default`, or `quick` for a first look."""
    config: Path | None = None
    """A TOML file of settings, laid over the preset."""
    scenario: str | None = None
    """A highway-env id, a named scenario, file.py:Class, or a file or folder of tracks."""
    learner: str | None = None
    """ppo, dqn, sac, ppo-lagrangian, pvp, hg-dagger, thrifty-dagger, or file.py:Class."""
    start_from: str | None = None
    """Another run, or a Stable-Baselines3 file, whose agent this one starts as."""
    mode: Mode | None = None
    """How the gate acts during exploration."""
    oracle: Literal["simulated", "person"] | None = None
    """Who takes over. A person supervises part of each round in the cockpit."""
    labeller: Literal["simulated", "studio", "file"] | None = None
    """Who labels the flagged samples."""
    avoid: Texts = None
    """A rule in words, such as "tailgating". May be repeated."""
    budget: int | None = None
    """Samples flagged for labelling in the whole run."""
    rounds: int | None = None
    """Rounds of exploration in the whole run."""
    seed: int | None = None
    """Seed of everything random."""

    def tables(self, defaults: dict[str, Any] | None = None) -> dict[str, Any]:
        """`defaults` lie over the preset, and under the file and the flags."""
        from hitl.storage.config import merged, preset_settings, read_toml

        flags: dict[str, Any] = {"seed": self.seed, "scenario": {"name": self.scenario}}
        flags["gate"] = {"mode": self.mode, "oracle": self.oracle}
        flags["labels"] = {"labeller": self.labeller, "avoid": self.avoid, "budget": self.budget}
        flags["exploration"] = {"rounds": self.rounds, "algorithm": self.learner}
        flags["learning"] = {"start_from": self.start_from}
        written = read_toml(self.config) if self.config else {}
        given = {name: table for name, table in merged(flags).items() if table != {}}
        return merged(preset_settings(self.preset), defaults or {}, written, given)


def stage_command(until: Any, description: str) -> Callable[..., None]:
    def command(
        folder: AnyFolder,
        /,
        *,
        settings: Settings | None = None,
        trust: Trust = False,
        json: Json = False,
    ) -> None:
        _print_summary(folder, _open(folder, settings, trust).advance(until), json)

    command.__doc__ = description
    return command


def flag(
    folder: AnyFolder,
    /,
    *,
    more: int | None = None,
    settings: Settings | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Continue a run until samples are flagged for labelling.

    Parameters
    ----------
    more
        Raise an existing run's label budget by so many samples, and flag them now.
    """
    if more is not None:
        from hitl.storage.folder import Folder

        Folder(folder)  # a mistyped name must not start a run
    run = _open(folder, settings, trust)
    _print_summary(folder, run.advance("flag") if more is None else run.flag(more), json)


def _open(folder: Path, settings: Settings | None, trust: bool) -> "Run":
    from hitl.storage.config import parse
    from hitl.storage.folder import Folder

    tables = (settings or Settings()).tables()
    if not Folder.is_run(folder):
        parse(tables)  # a typing mistake need not wait for the heavy imports
    from hitl.run import Run
    from hitl.storage.opening import open_run
    from hitl.training.precompile import precompile_meanwhile

    precompile_meanwhile()
    return open_run(Run, folder, tables, trust)


STAGES = {
    "run": stage_command("report", "Run the whole loop, or continue it."),
    "demonstrate": stage_command("demonstrate", "Record the simulated driver's demonstrations."),
    "flag": flag,
    "fit": stage_command("fit", "Continue a run until the predictor and the world model are fitted."),
    "clone": stage_command("clone", "Continue a run until the good driving is cloned."),
    "explore": stage_command("explore", "Continue a run through all its rounds of exploration."),
}


def evaluate(
    folder: RunFolder,
    /,
    *,
    episodes: int = 1000,
    seed: int = 0,
    gate: Mode | None = None,
    policy: str = "agent",
    scenario: str | None = None,
    backend: Literal["compiled", "stock"] | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Drive a policy through unseen episodes, with the gate on or off.

    Parameters
    ----------
    episodes
        How many to play.
    seed
        highway-env's seed of the first episode. The others follow it, so seeds 0 and 1 share all but one.
    gate
        The gate's mode; by default the run's.
    policy
        agent, cloned, random, slower, faster, expert, an SB3 model file, or file.py:Class.
    scenario
        Another scenario than the run's, or a file or folder of tracks.
    backend
        The simulator; by default the run's.
    """
    from hitl.run import load

    run = load(folder, trust=trust)
    result = run.evaluate(episodes=episodes, seed=seed, gate=gate, policy=policy, scenario=scenario, backend=backend)
    if json:
        print_json(result)
    else:
        _print_evaluation(f"{result['scenario']}, {result['backend']} back end", [result])


def _print_summary(folder: Path, summary: dict[str, Any], json: bool) -> None:
    if json:
        print_json(summary)
        return
    from hitl.storage.learned_rules import rules_in_words
    from hitl.storage.summary import guarantee_in_words, unlearned_in_words

    shown, explored = summary["demonstration"], summary["exploration"]
    print(f"Demonstration: {shown['steps']:,} decisions, {_crashes(shown)}")
    print(f"Labels: {summary['labels']} of {summary['flagged']} flagged samples, {summary['bad_labels']} bad")
    print(
        f"Exploration: {explored['steps']:,} real decisions, {_crashes(explored)}, "
        f"{explored['oracle_queries']:,} oracle queries; {explored['imagined_steps']:,} imagined decisions"
    )
    print(f"A person's time for that help, as modelled: {summary['person_minutes']['total']:,.1f} minutes")
    if (guarded := summary["guarded"])["steps"]:
        print(f"Of those, recorded by guards: {guarded['steps']:,} decisions, {_crashes(guarded)}")
    for line in rules_in_words(summary["predictor"]):
        print(plain(line))
    if spent := summary["calibration"]:
        print(f"Calibration: {spent['episodes']:,} real episodes, {_crashes(spent)}")
    if spent or summary["mode"] == "intervention":
        print(guarantee_in_words(summary))
    if warning := unlearned_in_words(summary):
        print(warning)
    if summary["evaluation"]:
        _print_evaluation(f"Unseen episodes, {summary['backend']} back end", summary["evaluation"])
        print(*closing_lines(folder, summary), sep="\n")


def _crashes(phase: dict[str, Any]) -> str:
    return "1 crash" if phase["crashes"] == 1 else f"{phase['crashes']:,} crashes"


def _print_evaluation(title: str, rows: list[dict[str, Any]]) -> None:
    from hitl.core.page import span
    from hitl.gating.metrics import evaluation_notes

    cells = [
        (
            row["policy"],
            row["gate"] if row["backend"] == rows[0]["backend"] else f"{row['gate']}, {row['backend']}",
            f"{row['crashes']}/{row['episodes']}",
            span(row["crash_interval"], "%").replace(" to ", "-"),
            f"{row['success_rate']:.0%}",
            f"{row['completion_time']:.1f}" if row["completion_time"] else "",
            f"{row['mean_return']:.1f}",
            f"{row['mean_speed']:.1f}",
            f"{row['override_rate']:.0%}",
        )
        for row in rows
    ]
    print_table(title, ("Driver", "Gate", "Crashes", "95% interval", "Done", "In s", "Return", "m/s", "Gated"), cells)
    print("Done: episodes completed. In s: their mean time. Gated: decisions in which the proposal was replaced.")
    print(*evaluation_notes(rows), sep="\n")
    for row in rows:
        if row["gate"] != "off" and row["crashes"] and "crashes_with_no_safe_action" in row:
            print(
                f"{plain(row['policy'])}, gate {row['gate']}: {row['crashes_with_no_safe_action']} of {row['crashes']} "
                "crashes came when the gate had no safe action left."
            )
