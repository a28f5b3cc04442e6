"""Whether Muon and the overlapped update pay for themselves: python experiments/optimiser.py RUN

Each learner practises from the run's cloned agent, and is then evaluated with the gate off. Use an idle machine.
"""

import time
from itertools import count
from pathlib import Path

from cyclopts import run as run_command
from headline import FIRST_EPISODE, pooled
from torch.optim import Adam

import hitl
from hitl.agents import overlapped_ppo
from hitl.agents.algorithms import Schedule
from hitl.agents.learners.reinforcement import reinforce
from hitl.gating.driving import UNGATED, Drive
from hitl.training.stages.learn import PRACTICE_RATES, PRACTICE_WORLDS, learning_reward

LEARNERS = {"Muon, overlapped": (True, overlapped_ppo.Muon), "Adam, overlapped": (True, Adam), "Adam": (False, Adam)}


def main(run: Path, steps: int = 1_000_000, episodes: int = 2000):
    loaded = hitl.load(run)
    for name, (overlapped, optimiser) in LEARNERS.items():
        overlapped_ppo.Muon = optimiser
        agent = loaded.load_agent(loaded.path / "rounds" / "001" / "cloned.safetensors")
        drive = Drive(loaded.imagination(PRACTICE_WORLDS), UNGATED, count(), record=False)
        start, schedule = time.perf_counter(), Schedule(steps, PRACTICE_RATES, batch=2048, overlapped=overlapped)
        reinforce(agent, drive, learning_reward(loaded), schedule, seed=0)
        seconds = time.perf_counter() - start
        row = loaded.evaluate(episodes=episodes, seed=FIRST_EPISODE, policy=agent, gate="off")
        print(pooled(f"{name}, {seconds:.0f} s", [row]), flush=True)


if __name__ == "__main__":
    run_command(main)
