"""The one exception that users are meant to read."""

import os
import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class HitlError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


def unknown(kind: str, name: str, known: Iterable[str]) -> HitlError:
    """The error for a name that is not among `known`, with the nearest spelling."""
    choices = sorted(known)
    close = get_close_matches(name.lower(), choices, n=1)
    advice = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."
    return HitlError(f"Unknown {kind} '{name}'. {advice}")


def missing_extra(extra: str, feature: str = "This") -> HitlError:
    """The error for a feature whose optional dependencies are not installed."""
    # pip adds the extra to the hitl-drive that this interpreter has, however that was installed.
    python = sys.executable if os.name == "nt" else shlex.quote(sys.executable)  # Windows' shells share no quoting
    command = f'{python} -m pip install "hitl-drive[{extra}]"'
    return HitlError(f"{feature} needs the '{extra}' extra. Install it with: {command}")


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Refuse at once if any of the extra's `modules` is absent, without importing them."""
    if not all(map(find_spec, modules)):
        raise missing_extra(extra, feature)
