"""A fitted predictor as JSON, with Python's `Infinity` for an open limit."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hitl.core.errors import HitlError
from hitl.core.files import write_text
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.rules import from_json, in_words
from hitl.world_model.predictor.frames import FrameProbe
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.probe import Probe
from hitl.world_model.predictor.reasons import Example, facts_of
from hitl.world_model.predictor.rulebook import Senses

_RULES, _TEXTS = ("rules", "unsettled"), ("judged", "doubtful")
_STORED = (*_RULES, *_TEXTS, "members", "probe", "probe_share", "avoided", "examples", "quality")


def save_predictor(predictor: LabelledPredictor, path: Path) -> None:
    names = (*_STORED, "frame_probe", "frames_alone") if predictor.frame_probe else _STORED
    write_text(path, json.dumps({name: getattr(predictor, name) for name in names}))


def load_predictor(path: Path, road: Road, senses: Senses) -> LabelledPredictor:
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        predictor = LabelledPredictor(
            members=[[from_json(rule) for rule in member] for member in stored["members"]],
            probe=Probe(*stored["probe"]),
            probe_share=stored["probe_share"],
            avoided={words: from_json(rule) for words, rule in stored["avoided"].items()},
            examples=[Example(*example) for example in stored["examples"]],
            quality=stored["quality"],
            senses=senses,
            frame_probe=FrameProbe(*stored["frame_probe"]) if "frame_probe" in stored else None,
            frames_alone=stored.get("frames_alone", False),
        )
        if "rules" not in stored:
            return _from_format_1(predictor, road)
        rules: dict[str, Any] = {name: [from_json(rule) for rule in stored[name]] for name in _RULES}
        return replace(predictor, **rules, **{name: stored[name] for name in _TEXTS})
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise HitlError(f"Cannot read the predictor in {path}: {error}. Fit it again.") from None


def _from_format_1(predictor: LabelledPredictor, road: Road) -> LabelledPredictor:
    """It kept only the committee. The rules that its report showed are the ones to enforce."""
    known = {in_words(rule): rule for rule in predictor.committee.book.rules}
    shown = dict.fromkeys(each["rule"] for each in predictor.quality["rules"])
    predictor, facts = replace(predictor, rules=[known[words] for words in shown]), facts_of(predictor.examples)
    breaches = predictor.book.breaches(Moments(Scene.empty(road, len(facts)), facts))[:, len(predictor.avoided) :]
    pairs = zip(predictor.examples, breaches, strict=True)
    return replace(predictor, examples=[each._replace(rules=np.flatnonzero(row).tolist()) for each, row in pairs])
