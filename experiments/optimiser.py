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
from hitl.agents.learners import overlapped_ppo
from hitl.agents.learners.protocol import Schedule
from hitl.gating.driving import UNGATED, Drive
from hitl.training.episodes import LearningEpisodes
from hitl.training.learning_reward import learning_reward
from hitl.training.stages.learn import PRACTICE_WORLDS

LEARNERS = {"Muon, overlapped": (True, overlapped_ppo.Muon), "Adam, overlapped": (True, Adam), "Adam": (False, Adam)}


def main(run: Path, steps: int = 1_000_000, episodes: int = 2000):
    loaded = hitl.load(run)
    for name, (overlapped, optimiser) in LEARNERS.items():
        overlapped_ppo.Muon = optimiser
        agent = loaded.load_agent(loaded.path / "rounds" / "001" / "cloned.safetensors")
        drive = Drive(loaded.imagination(PRACTICE_WORLDS), UNGATED, count(), record=False)
        schedule = Schedule(steps, loaded.config.learning.practice_rates, batch=2048, overlapped=overlapped)
        start = time.perf_counter()
        agent.learn(LearningEpisodes(drive, agent, learning_reward(loaded)), schedule)
        seconds = time.perf_counter() - start
        row = loaded.evaluate(episodes=episodes, seed=FIRST_EPISODE, policy=agent, gate="off")
        print(pooled(f"{name}, {seconds:.0f} s", [row]), flush=True)


if __name__ == "__main__":
    run_command(main)
