"""The README's clip: what a blocked action would have led to, then what the gate did instead.

python experiments/readme_clip.py RUN docs/images/gate.webp
"""

import sys
from dataclasses import replace
from pathlib import Path

import hitl
from hitl.envs.render import raster
from hitl.storage.overrides import explained_overrides
from hitl.storage.phases import read_phases

run = hitl.load(sys.argv[1])
override = max(explained_overrides(run, read_phases(run), 6), key=lambda each: each.risk)
blocked = replace(override.predicted, caption=f"Blocked: {override.reason}")
instead = replace(override.happened, caption=f"The gate takes {override.executed} in place of {override.proposed}.")
raster.save([blocked, instead], Path(sys.argv[2]), fps=15, smooth=True)
