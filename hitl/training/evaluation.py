"""Driving a policy through unseen episodes, with the gate on or off."""

from collections.abc import Callable, Container
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hitl.agents.drivers import ConstantDriver, Policy, RandomDriver
from hitl.agents.observation import Interface
from hitl.agents.speed_range import BelowTrainedSpeeds
from hitl.core.errors import HitlError, unknown
from hitl.core.progress import progress
from hitl.core.user_code import is_plugin, load_class
from hitl.envs import seeds
from hitl.envs.backends import BATCH, Backend, make_simulator, resolve_backend
from hitl.envs.scenario import Scenario
from hitl.envs.simulator import Simulator
from hitl.gating.driving import Drive, Shield
from hitl.gating.gates import Mode, Off
from hitl.gating.metrics import Surprises, Tally
from hitl.storage.plugins import built
from hitl.storage.run import StoredRun
from hitl.storage.scenarios import recording_of, scenario_beside
from hitl.world_model.planning.model import margins_of

MAX_EPISODES = 10_000_000


def evaluate(
    run: StoredRun,
    episodes: int = 1000,
    seed: int = 0,
    gate: Mode | None = None,
    policy: str | Path | Policy = "agent",
    scenario: str | None = None,
    backend: Backend | None = None,
    advance: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Play highway-env's episodes `seed`, `seed + 1`, ... Whatever is not given is as in the run."""
    if advance is None:
        with progress("Evaluating", episodes) as bar:
            return evaluate(run, episodes, seed, gate, policy, scenario, backend, bar)
    if episodes > MAX_EPISODES:
        raise HitlError(f"At most {MAX_EPISODES:,} episodes can be evaluated at once, not {episodes:,}.")
    if backend not in (None, *BATCH):
        raise unknown("back end", str(backend), BATCH)
    seeds.evaluation_episodes(seed, episodes)  # refuses a bad seed or count before anything is built
    where = run.scenario if scenario is None else scenario_beside(run.scenario, scenario)
    used, mode = resolve_backend(where, backend or run.config.scenario.backend), gate or run.config.gate.mode
    count = min(episodes, BATCH[used])
    driver = make_policy(run, policy, where, seed) if isinstance(policy, str | Path) else built("policy", policy)
    if scenario is None and backend is None and run.part("simulator"):
        simulator = run.simulator(count)
    else:
        simulator = make_simulator(where, count, used, observing=getattr(driver, "wants_observations", False))
    name = str(policy) if isinstance(policy, str | Path) else type(policy).__name__
    setting: dict[str, Any] = {"policy": name, "gate": mode, "scenario": scenario or run.config.scenario.name}
    shield = run.shield(mode, familiar=(scenario is None and backend is None) or run.has_driven_in(where))
    setting |= {"backend": used, "margins": margins_of(shield.model)}
    seen = run.seen_seeds()
    played = seeds.evaluation_episodes(seed, episodes, seen)
    setting["first_seed"] = next(played)
    setting["last_seed"] = max(played, default=setting["first_seed"])
    return setting | measure(simulator, shield, driver, episodes, seed, advance, seen)


def measure(
    simulator: Simulator,
    shield: Shield,
    policy: Policy,
    episodes: int,
    seed: int,
    advance: Callable[[float], None],
    seen: Container[int] = (),
) -> dict[str, Any]:
    """The figures of `Tally`. `advance` is told of each finished episode."""
    drive = Drive(simulator, shield, seeds.evaluation_episodes(seed, episodes, seen), record=False)
    if getattr(policy, "wants_observations", False) and hasattr(simulator, "observations"):
        cast(Any, policy).observations = lambda: simulator.observations[drive.rows]
    tally = Tally(len(drive.episodes))
    drive.listeners += [tally, lambda turn: advance(turn.outcome.ended.sum())]
    surprises = Surprises(shield, len(drive.episodes))
    if not isinstance(shield.gate, Off):
        drive.listeners.append(surprises)
    drive.follow(policy)
    return tally.figures() | {"episodes_beyond_margins": surprises.episodes}


def make_policy(run: StoredRun, name: str | Path, scenario: Scenario, seed: int) -> Policy:
    """A policy by name, an SB3 model file, or a researcher's `file.py:Class`."""
    if name in ("agent", "cloned"):
        Interface.of(run.scenario.road).require(scenario.road, scenario.env_id)
        if name == "cloned" and run.folder.untrained_files():
            raise HitlError(f"{run.path} began without demonstrations, so it has no agent that is only cloned.")
        agent = run.agent if name == "agent" else run.load_agent(run.path / "rounds" / "001" / "cloned.safetensors")
        if recording_of(scenario) and run.scenario.road.target_speeds[0] > 0:
            return BelowTrainedSpeeds(agent, replace(scenario.road, rules=run.scenario.road.rules))
        return BelowTrainedSpeeds(agent, run.scenario.road) if "hazards" in scenario.template.config else agent
    simple: dict[str, Policy] = {
        "random": RandomDriver(seed),
        "slower": ConstantDriver("SLOWER"),
        "faster": ConstantDriver("FASTER"),
        "expert": run.oracle().policy,
    }
    if name in simple:
        return simple[str(name)]
    if is_plugin(str(name)):
        return built("policy", load_class(str(name)))
    path = next((path for path in (Path(name), Path(f"{name}.zip")) if path.is_file()), None)
    if path is None:
        raise unknown("policy or model file", str(name), ["agent", "cloned", *simple])
    from hitl.agents.sb3_import import ImportedPolicy

    same_kind = Interface.of(run.scenario.road) == Interface.of(scenario.road)
    return ImportedPolicy(path, scenario, run.latest_agent() if same_kind else None)
