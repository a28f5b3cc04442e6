"""The labelling form, and a task in the shape that the form reads."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from string import Template, ascii_lowercase
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from hitl.annotation.labels.records import CATEGORIES, Task

# None is a letter, since letters are for explanations.
_CATEGORY_KEYS = [*"34567890", *(f"shift+{digit}" for digit in "1234567890")]
_LETTERS = ",".join(f"{letter},shift+{letter}" for letter in ascii_lowercase)
_CATEGORIES = ".//Choices[@name='category']"
_EARLIER_FORMS = {"ba3c4e8b4670fe3f"}  # the `_fingerprint` of each form that an earlier version made


def label_config(categories: Sequence[str] = CATEGORIES) -> str:
    """The form as Label Studio's XML. Keys 1 and 2 give the verdict, and the categories take those that follow."""
    keys = [f' hotkey="{key}"' for key in _CATEGORY_KEYS] + [""] * len(categories)
    choices = [f"    <Choice value={quoteattr(name)}{key}/>" for name, key in zip(categories, keys, strict=False)]
    form = Template(Path(__file__).with_name("studio_form.xml").read_text(encoding="utf-8"))
    return form.safe_substitute(categories="\n".join(choices), letters=_LETTERS)


def categories_in(config: str) -> list[str]:
    return [choice.get("value", "") for choice in ElementTree.fromstring(config).iterfind(f"{_CATEGORIES}//Choice")]


def brought_up_to_date(config: str, categories: Sequence[str]) -> str:
    """A project's form, with any of `categories` that it lacks. One that was redesigned in Label Studio stays so."""
    present = categories_in(config)
    missing = [name for name in categories if name not in present]
    if _fingerprint(config) in _EARLIER_FORMS or (missing and _fingerprint(config) == _fingerprint(label_config())):
        return label_config([*present, *missing])
    form = ElementTree.fromstring(config)
    if not missing or (choices := form.find(_CATEGORIES)) is None:
        return config
    choices.extend(ElementTree.Element("Choice", value=name) for name in missing)  # Label Studio picks their keys
    return ElementTree.tostring(form, encoding="unicode")


def _fingerprint(config: str) -> str:
    """Of all but the categories and the spacing."""
    form = ElementTree.fromstring(config)
    for choices in form.iterfind(_CATEGORIES):
        del choices[:]
    canonical = ElementTree.canonicalize(ElementTree.tostring(form), strip_text=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]


def task_data(task: Task, drawing: str, place: tuple[int, int]) -> dict[str, Any]:
    """A task's `data`. It holds the clip's SVG `drawing` itself, so the server needs no shared disk.

    `place` is its number, from 1, and how many there are.
    """
    facts = {name: float(task.facts.get(name, math.nan)) for name in ("lane", "speed", "gap_ahead")}
    known = {name: value if math.isfinite(value) else None for name, value in facts.items()}
    heading = f'<div class="place">Task {place[0]} of {place[1]}</div>'
    return {
        "sample_id": task.sample_id,
        "action": task.action,
        "summary": task.summary,
        "why_flagged": task.why_flagged,
        "predicted": bool(task.predicted),
        **known,
        "lane": None if known["lane"] is None else round(known["lane"]),
        "track": task.track,
        "clip": f'<div tabindex="-1" autofocus="autofocus" style="outline:none">{heading}{drawing}</div>',
    }
