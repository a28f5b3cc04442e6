"""A run's first driving where nobody has demonstrated: a few episodes by an untrained agent, behind the gate.

Flagging, fitting and practice start from them. They join round 1's exploration, with their crashes and queries.
"""

import logging
from itertools import islice

from hitl.agents.drivers import RandomDriver
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.gating.driving import Drive
from hitl.storage.folder import UNTRAINED, Round
from hitl.storage.run import StoredRun

log = logging.getLogger(__name__)

EPISODES, MOST_DECISIONS = 24, 1200
SHARE_OF_QUERIES = 0.1


def scout(run: StoredRun) -> None:
    config, first = run.config, Round(run.path, 1)
    if run.folder.demonstration_files() or first.file(UNTRAINED).exists() or first.file("fit.json").exists():
        return
    log.info("There are no demonstrations, so the run starts untrained. To add some: hitl drive %s", run.path)
    decisions, purpose = min(config.exploration.steps, MOST_DECISIONS), (config.seed, Purpose.EXPLORATION, 0)
    count = min(EPISODES, max(decisions // 10, 1))
    shield = run.shield(config.gate.mode, run.oracle(SHARE_OF_QUERIES * run.queries_left()))
    drive = Drive(run.simulator(count), shield, islice(seeds.episodes(*purpose), count))
    with progress("Driving untrained", decisions) as advance:
        drive.listeners.append(lambda turn: advance(len(turn.rows)))
        drive.follow(RandomDriver(seeds.derived(*purpose)), decisions).finish().save(first.file(UNTRAINED))
