"""The labelling form, and a task in the shape that the form reads."""

import math
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import quoteattr

from hitl.annotation.labels.records import CATEGORIES, Task

_CATEGORY_KEYS = "34567890qwetasdf"

# The explanation box has no hotkey. It follows the clip, which takes the focus, so one Tab reaches it.
# The styles show it last.
_FORM = """\
<View style="display: flex; flex-direction: column; gap: 4px">
  <HyperText name="clip" value="$clip" inline="true" valueType="text" selectionEnabled="false"/>
  <View style="order: 1">
    <TextArea name="explanation" toName="clip" rows="2" maxSubmissions="1" editable="true"
              placeholder="Why? Your words teach the car. Tab leaves this box, then Ctrl+Enter submits."/>
  </View>
  <Text name="summary" value="$summary" selectionEnabled="false"/>
  <View style="opacity: 0.75; font-size: 0.9em">
    <Text name="why_flagged" value="Why you see this: $why_flagged" selectionEnabled="false"/>
  </View>
  <Choices name="verdict" toName="clip" choice="single" showInline="true" required="true"
           requiredMessage="Press 1 for good or 2 for bad.">
    <Choice value="good" hotkey="1"/>
    <Choice value="bad" hotkey="2"/>
  </Choices>
  <Choices name="category" toName="clip" choice="multiple" showInline="true">
{categories}
  </Choices>
</View>
"""


def label_config(categories: Sequence[str] = CATEGORIES) -> str:
    """The form as Label Studio's XML. Keys 1 and 2 give the verdict, and the categories take those that follow."""
    keys = [f' hotkey="{key}"' for key in _CATEGORY_KEYS] + [""] * len(categories)
    choices = [f"    <Choice value={quoteattr(name)}{key}/>" for name, key in zip(categories, keys, strict=False)]
    return _FORM.format(categories="\n".join(choices))


def with_categories(config: str, categories: Sequence[str]) -> str:
    """A form that may have been edited in Label Studio, with any of `categories` that it lacks."""
    form = ElementTree.fromstring(config)
    choices = form.find(".//Choices[@name='category']")
    missing = [name for name in categories if all(choice.get("value") != name for choice in form.iter("Choice"))]
    if choices is None or not missing:
        return config
    choices.extend(ElementTree.Element("Choice", value=name) for name in missing)  # Label Studio picks their keys
    return ElementTree.tostring(form, encoding="unicode")


def task_data(task: Task, drawing: str) -> dict[str, Any]:
    """A task's `data`. It holds the clip's SVG `drawing` itself, so the server needs no shared disk."""
    facts = {name: float(task.facts.get(name, math.nan)) for name in ("lane", "speed", "gap_ahead")}
    known = {name: value if math.isfinite(value) else None for name, value in facts.items()}
    return {
        "sample_id": task.sample_id,
        "action": task.action,
        "summary": task.summary,
        "why_flagged": task.why_flagged,
        "predicted": bool(task.predicted),
        **known,
        "lane": None if known["lane"] is None else round(known["lane"]),
        "clip": f'<div tabindex="-1" autofocus="autofocus" style="outline:none">{drawing}</div>',
    }
