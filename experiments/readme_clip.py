"""The README's clip: an action that the gate blocks for what a person taught it, then what it does instead.

python experiments/readme_clip.py RUN docs/images/gate.webp     RUN has learned the blind spots
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.annotation.flagging.candidates import samples_of_decision
from hitl.envs.render import raster
from hitl.gating.driving import Drive
from hitl.gating.gates import Assessment

EPISODES = 64  # of evaluation, so with wordings that the run has never met

run, subject = hitl.load(sys.argv[1]), sys.argv[3] if sys.argv[3:] else "kangaroo"
model, predictor = run.world_model(), run.predictor()
drive = Drive(run.simulator(EPISODES), run.shield("self"), iter(range(EPISODES)))
steps = drive.follow(ConstantDriver("FASTER")).finish()
table, names = steps.table, steps.scene.road.actions
for row in np.intersect1d(np.flatnonzero(table["executed"] != table["proposed"]), steps.decisions).tolist():
    _, reason = Assessment(steps.scene[row], model, predictor).explain(0, int(table["proposed"][row]))
    if subject in reason and "explained as" in reason and "Whatever" not in reason:
        break
else:
    sys.exit(f'No action was blocked for "{subject}".')
actions = table["proposed"][row], table["executed"][row]
samples, (proposed, executed) = samples_of_decision(steps, row, actions, model), (names[each] for each in actions)
blocked = replace(samples.clip(0), caption=f"{proposed} is blocked. {reason[reason.index('Here that is') :]}")
instead = replace(samples.clip(1), caption=f"The gate takes {executed} in its place.")
raster.save([blocked, instead], Path(sys.argv[2]), fps=15, smooth=True)
print(reason)
