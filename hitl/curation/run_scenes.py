"""A run's scenes as pictures for the curation tools. Each is drawn on demand and carries its true description."""

import re
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from hitl.annotation.images.pictures import Picture
from hitl.core.errors import HitlError, unknown
from hitl.envs.render.clips import Clip
from hitl.envs.render.raster import frame
from hitl.envs.steps import AGENT, Steps
from hitl.storage.run import StoredRun
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.language.descriptions import CLAUSES, STATEMENTS, true_clauses

LABELLED = ("flagged", "bad", "good")
DECISIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "exploration": lambda table: np.ones(len(table), bool),
    "takeovers": lambda table: table["actor"] != AGENT,
    "unassisted": lambda table: table["actor"] == AGENT,
    "crashes": lambda table: table["crashed"],
}
SUBSETS = (*LABELLED, "demonstrations", *DECISIONS)
MAX_DECISIONS = 1000


class NoScenes(HitlError):
    """The run has none of the scenes that were asked for."""


def run_scenes(run: StoredRun | str | Path, subset: str = "flagged") -> list[Picture]:
    """The moment just after each action in one of `SUBSETS`. Of recorded decisions, at most 1,000 are drawn at random.

    'takeovers' are the decisions of the gate, the oracle or a person during exploration, and 'unassisted' the rest.
    """
    if subset not in SUBSETS:
        raise unknown("subset of a run", subset, SUBSETS)
    run = run if isinstance(run, StoredRun) else StoredRun.at(run)
    if subset in LABELLED:
        pictures = _samples(run, subset)
    elif subset == "demonstrations":
        pictures = _decisions(run.demonstrations(), DECISIONS["exploration"], f"{run.path}#demonstration")
    else:
        pictures = _decisions(run.exploration(), DECISIONS[subset], f"{run.path}#exploration")
    if not pictures:
        raise NoScenes(f"{run.path} has no scenes in '{subset}'. Name another, as in {run.path}:demonstrations.")
    return pictures


def read_hypothesis(words: str) -> frozenset[str]:
    """The statements about a scene that `words` assert together, as in 'changes lane and at high speed'."""
    wordings = {also: statement for clause, statement in zip(CLAUSES, STATEMENTS, strict=True) for also in clause.also}
    known = {_plain(wording): said for wording, said in (wordings | {said: said for said in STATEMENTS}).items()}
    parts = [words] if _plain(words) in known else re.split(r"(?i)[,;]\s*(?:and\s)?|\sand\s", words)
    for part in parts:
        if _plain(part) not in known:
            close = dict.fromkeys(known[wording] for wording in get_close_matches(_plain(part), known, 5, cutoff=0))
            raise HitlError(
                f"'{part.strip()}' is not among the statements that are known to be true or false of a run's scenes. "
                f"The closest are: {'; '.join(close)}. Without --hypothesis, all of them are tried."
            )
    return frozenset(known[_plain(part)] for part in parts)


def _plain(words: str) -> str:
    return re.sub(r"^((the )?(car|ego|agent) )?(is )?", "", " ".join(words.lower().split()).rstrip("."))


def _samples(run: StoredRun, subset: str) -> list[Picture]:
    if (samples := run.samples()) is None:
        return []
    wanted = {label.sample_id for label in run.labels.labels() if label.verdict == subset}
    return [
        Picture(f"{run.path}#{name}", partial(_draw, partial(samples.clip, index)), facts=facts)
        for index, (name, facts) in enumerate(zip(samples.ids, _statements(samples.facts), strict=True))
        if subset == "flagged" or name in wanted
    ]


def _decisions(steps: Steps | None, wanted: Callable[[np.ndarray], np.ndarray], prefix: str) -> list[Picture]:
    if steps is None or not len(rows := steps.decisions[wanted(steps.table[steps.decisions])]):
        return []
    rows = np.random.default_rng(0).permutation(rows)[:MAX_DECISIONS]
    facts = observed_facts(steps.scene[rows], steps.scene[rows + 1], steps.table["executed"][rows])
    return [
        Picture(f"{prefix}-{row}", partial(_draw, partial(steps.clip, row)), facts=said, group=str(episode))
        for row, episode, said in zip(rows.tolist(), steps.table["episode"][rows], _statements(facts), strict=True)
    ]


def _statements(facts: np.ndarray) -> list[frozenset[str]]:
    texts = np.array(STATEMENTS)
    return [frozenset(texts[true].tolist()) for true in true_clauses(facts)]


def _draw(clip: Callable[[], Clip]) -> Image.Image:
    """Without the name of the action, which an encoder would read."""
    return frame(replace(clip(), action="", predicted=False, caption=""), width=448)
