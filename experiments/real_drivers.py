"""Every figure of docs/real-traffic.md.

python experiments/real_drivers.py reading
python experiments/real_drivers.py speed MOTORWAY_TRACKS
python experiments/real_drivers.py ratings TRACKS RATINGS
python experiments/real_drivers.py forecast FOLDER_OF_CLIPS
python experiments/real_drivers.py motorway RUN     # after: hitl run RUN --scenario MOTORWAY_TRACKS
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from cyclopts import App
from pyarrow import csv
from scipy.stats import bootstrap, spearmanr

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.kernel.state import IDM
from hitl.envs.simulator import WAIT
from hitl.gating.driving import UNGATED, Drive
from hitl.gating.metrics import Tally
from hitl.storage.scenarios import tracks_scenario
from hitl.training.evaluation import make_policy
from hitl.training.forecasts import unseen_real_driving
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.predictor.rated import clip_exposures, fit_ratings

app = App()


@app.command
def reading(rows: int = 10_000_000):
    """Seconds and memory to read a plain table of 10 Hz tracks, in a process of its own."""
    vehicle, tick = np.divmod(np.arange(rows), 500)
    columns = {"time": (vehicle * 5 + tick) / 10, "id": vehicle, "x": (tick * 2.513).round(2), "y": vehicle % 4 * 4.0}
    with TemporaryDirectory() as folder:
        path = Path(folder, "tracks.csv")
        csv.write_csv(pa.table(columns | {"length": np.full(rows, 4.5), "width": np.full(rows, 1.8)}), path)
        script = f"from hitl.envs.recorded.reading import read_tracks; read_tracks({str(path)!r})"
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", script], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = f"{time.perf_counter() - started:.0f} s ({used.ru_utime + used.ru_stime:.0f} s of CPU)"
    print(f"{rows:,} rows: {seconds}, {used.ru_maxrss / 2**20:.1f} GB")


@app.command
def speed(tracks: Path):
    """Decisions a CPU-second, with highway-env's own observation and resets."""
    scenario, rates = tracks_scenario(tracks), []
    stock, ours = scenario.make_stock(), hitl.make_vec(scenario.env_id, 512, scenario.config)
    for env, count, steps in ((stock, 1, 400), (ours, 512, 200)):
        env.reset(seed=0)
        env.action_space.seed(0)
        env.step(env.action_space.sample())
        started = time.process_time()
        for _ in range(steps):
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if count == 1 and (terminated or truncated):
                env.reset()
        rates.append(count * steps / (time.process_time() - started))
    print(f"Stock {rates[0]:,.0f}, compiled {rates[1]:,.0f}: {rates[1] / rates[0]:,.0f} times")


@app.command
def ratings(tracks: Path, ratings: Path):
    """Spearman's correlation of each clip's rating with that expected by a fit on all the others."""
    scenario, given = tracks_scenario(tracks), pd.read_csv(ratings, dtype={"clip": str})
    exposed = clip_exposures(scenario.template.recording, scenario.road, list(given["clip"]))
    exposures, rated = np.array([exposed[clip] for clip in given["clip"]]), given["rating"].to_numpy()
    fits = (fit_ratings(np.delete(exposures, k, axis=0), np.delete(rated, k)) for k in range(len(rated)))
    expected = np.array([fit.rate(exposures[k : k + 1])[0] for k, fit in enumerate(fits)])
    low, high = bootstrap(
        (expected, rated), lambda a, b: spearmanr(a, b)[0], paired=True, n_resamples=2000, rng=0
    ).confidence_interval
    print(f"{len(rated)} clips: {spearmanr(expected, rated)[0]:.3f} ({low:.2f} to {high:.2f})")
    for third in (np.arange(len(rated)) % 3 == k for k in range(3)):
        expected = fit_ratings(exposures[~third], rated[~third]).rate(exposures[third])
        print(f"A third, from the other two: {spearmanr(expected, rated[third])[0]:.2f}")
    print(*fit_ratings(exposures, rated).quality["findings"], sep="\n")


@app.command
def forecast(clips: Path, folds: int = 4):
    """A run is fitted to the other folds of the files, and scores each fold."""
    files, rows = sorted(clips.glob("*.xml*")), []
    for fold in range(folds):
        with TemporaryDirectory() as folder:
            seen, unseen = Path(folder, "seen"), Path(folder, "unseen")
            for number, file in enumerate(files):
                (side := unseen if number % folds == fold else seen).mkdir(exist_ok=True)
                (side / file.name).symlink_to(file.resolve())
            config = {"scenario": {"name": str(seen)}, "labels": {"budget": 0}}
            score = hitl.train(Path(folder, "run"), config=config, until="fit").score(unseen)
        rows += [row | {"fold": fold} for row in score["forecast"]]
        print(f"Fold {fold}: {score['blocked']} of {score['decisions']} decisions blocked, {score['margins']} margins")
    table = pd.DataFrame(rows).set_index("seconds")
    print(table.loc[3.0].round(3))
    weighted = table.drop(columns="fold").mul(table["vehicles"], axis=0).groupby("seconds").sum()
    means = weighted.div(table.groupby("seconds")["vehicles"].sum(), axis=0).drop(columns="vehicles")
    print(means.assign(ratio=means["error"] / means["constant_velocity"]).round(3))


class IdmEgo(CompiledSimulator):
    """highway-env's IDM and MOBIL at the wheel, wanting the speed at which the real driver was met."""

    def step(self, actions):
        cars, starting = self.state.cars, (self.state.worlds["ticks"] == 0) & (actions != WAIT)
        cars["kind"][:, 0] = IDM
        cars["target_speed"][starting, 0] = cars["speed"][starting, 0]
        others = cars[:, 1:]  # MOBIL reads what they want
        others["target_speed"] = np.where(others["yielding"], others["target_speed"], others["speed"])
        return super().step(actions)


def habits(steps):
    before, after = steps.scene[steps.decisions], steps.scene[steps.decisions + 1]
    facts, changes = observed_facts(before, after), (before.ego["lane"] != after.ego["lane"]).sum()
    gaps = facts["time_gap"][facts["time_gap"] < 5]
    return {
        "speed": facts["speed"].mean(),
        "speed sd": facts["speed"].std(),
        "median time gap": np.median(gaps),
        "under 1 s": (facts["time_gap"] < 1).mean(),
        "lane changes a km": 1000 * changes / (after.ego["x"] - before.ego["x"]).sum(),
    }


@app.command
def motorway(run: Path, episodes: int = 2000):
    """Crashes and habits in the stretch of time that the run has kept apart."""
    run = hitl.load(run)
    scenario, table = run.scenario, {"real drivers": habits(unseen_real_driving(run))}
    print("Crashes while learning:", int(run.exploration().table["crashed"].sum()))
    drivers = {
        "agent, gate on": (make_simulator, run.shield("self"), run.agent),
        "agent, gate off": (make_simulator, UNGATED, run.agent),
        "cloning alone": (make_simulator, UNGATED, make_policy(run, "cloned", scenario, 0)),
        "IDM and MOBIL": (IdmEgo, UNGATED, ConstantDriver("IDLE")),
    }
    for name, (simulator, shield, policy) in drivers.items():
        drive, tally = Drive(simulator(scenario, 250), shield, iter(range(episodes))), Tally(250)
        drive.listeners.append(tally)
        steps, figures = drive.follow(policy).finish(), tally.figures()
        low, high = figures["crash_interval"]
        crashes = f"{figures['crashes']}/{episodes} ({low:.2%} to {high:.2%})"
        table[name] = habits(steps) | {"crashes": crashes, "traffic speed": figures["traffic_speed"]}
    print(pd.DataFrame.from_dict(table, orient="index").round(3).to_string())


if __name__ == "__main__":
    app()
