"""The stages of a run."""

from typing import Literal

Stage = Literal["demonstrate", "flag", "label", "fit", "clone", "explore", "report"]
