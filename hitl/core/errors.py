"""The one exception that users are meant to read."""

import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class HitlError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


def unknown(kind: str, name: str, known: Iterable[str]) -> HitlError:
    """The error for a name that is not among `known`, with the nearest spelling."""
    choices = sorted(known)
    close = get_close_matches(name.lower(), choices, n=1)
    advice = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."
    return HitlError(f"Unknown {kind} '{name}'. {advice}")


def missing_extra(extra: str) -> HitlError:
    """The error for a feature whose optional dependencies are not installed."""
    # pip adds the extra to the hitl-drive that this interpreter has, however that was installed.
    command = f'{shlex.quote(sys.executable)} -m pip install "hitl-drive[{extra}]"'
    return HitlError(f"This needs the '{extra}' extra. Install it with: {command}")
