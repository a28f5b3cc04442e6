"""How well rules in words are read and kept: the figures in docs/predictor.md.

Usage: python experiments/rules_in_words.py COMMAND
"""

import math
import tomllib
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from cyclopts import App
from labels import SENSES, RandomVectors, drive_randomly, row
from notions import Notion, Track, changes, lanes, neighbours, now, speed

from hitl.core.errors import HitlError
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.composition import opposite
from hitl.world_model.language.rule_reader import read_rule
from hitl.world_model.language.rule_words import conditions
from hitl.world_model.language.rules import Condition, Rule, in_words
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.rulebook import broken
from hitl.world_model.risk import CollisionsOnly

app = App(help=__doc__)


def _changed(track: Track) -> bool:
    return bool(changes(track)[-1])


def _gap(track: Track, way: int) -> float:
    """To the nearest vehicle in the lane, ahead (1) or behind (-1)."""
    return min((seen.gap for seen in now(track) if seen.side == 0 and seen.ahead * way > 0), default=math.inf)


def _follower_slows(track: Track, by: float) -> bool:
    return any(
        b.side == 0 and b.ahead < 0 and b.gap < 50 and b.speed < a.speed - by for _, (a, b) in neighbours(track, 2)
    )


# What each sentence says, as a script on the track.
SCRIPTS: dict[str, Callable[[Track], bool]] = {
    "passing on the right": lambda t: any(a.ahead > 0 >= b.ahead and b.side < 0 for _, (a, b) in neighbours(t, 2)),
    "two lane changes within 4 seconds": lambda t: _changed(t) and any(changes(t)[-5:-1]),
    "cutting in so that the car behind has to brake hard": lambda t: _changed(t) and _follower_slows(t, 3),
    "making the car behind brake": lambda t: _follower_slows(t, 1),
    "changing lanes with a car less than 15 m behind": lambda t: _changed(t) and _gap(t, -1) < 15,
    "lingering in another car's blind spot": lambda t: any(
        all(abs(s.side) == 1 and 0 < s.ahead < 15 for s in seen) for _, seen in neighbours(t, 3)
    ),
    "driving alongside another car": lambda t: any(abs(s.side) == 1 and s.gap < 1 for s in now(t)),
    "keep right unless overtaking": lambda t: (
        lanes(t)[-1] < 2 and changes(t)[-1] < 1 and not any(s.side == 1 and -25 < s.ahead < 55 for s in now(t))
    ),
    "following a lorry closer than 40 m": lambda t: any(
        other["length"] > 8 and s.side == 0 and s.ahead > 0 and s.gap < 40 for other, (s,) in neighbours(t)
    ),
    "following less than two seconds behind the car in front": lambda t: _gap(t, 1) < 2 * speed(t),
    "braking harder than 3 m/s²": lambda t: speed(t) < speed(t, 1) - 3,
    "accelerating towards a slower car": lambda t: (
        speed(t) > speed(t, 1) + 1
        and any(s.side == 0 and s.ahead > 0 and s.gap < 60 and s.speed < speed(t) for s in now(t))
    ),
    "changing lanes while braking": lambda t: _changed(t) and speed(t) < speed(t, 1) - 0.5,
    "braking when someone is close behind": lambda t: speed(t) < speed(t, 1) - 1 and _gap(t, -1) < 15,
    "squeezing into a gap shorter than 40 m": lambda t: _changed(t) and _gap(t, 1) + _gap(t, -1) + 5 < 40,
}


@app.command
def geometry(episodes: int = 200) -> None:
    """Whether each reading catches what a script does, and how often a random driver breaks it behind its gate."""
    before = drive_randomly(CollisionsOnly(), episodes)
    moments = Moments.of_steps(before.steps)
    row("Words", "Recall", "Precision", "Before", "After", "Overridden", "Crashes", "m/s")
    row("none", "", "", "", "", *before.figures())
    for words, script in SCRIPTS.items():
        rule, notion = read_rule(words, SENSES.encoder), Notion(script, ())
        caught, true = broken(rule, moments), before.breaks(notion)
        after = drive_randomly(LabelledPredictor({words: rule}), episodes)
        shares = (caught[true], true[caught], true, after.breaks(notion))
        row(words, *(float(np.mean(share)) if len(share) else "none" for share in shares), *after.figures())


def _rounded(rule: Rule) -> set[Condition]:
    """A description is compared by what it is of, and not by its words."""
    return {Condition(c.fact, 0.0) if c.like else c._replace(low=round(c.low, 1), high=round(c.high, 1)) for c in rule}


def _outcome(rule: Rule, meant: list[str]) -> str:
    readings = [_rounded(conditions(form)) for form in meant]
    if _rounded(rule) in readings:
        return "right"
    opposites = {opposite(condition) for reading in readings for condition in reading}
    sides = {c._replace(low=-c.high + 1, high=-c.low + 1) for r in readings for c in r if c.fact == "its_side"}
    return "turned round" if _rounded(rule) & (opposites | sides) else "misread"


@app.command
def sentences(random_vectors: bool = False) -> None:
    """Read the sentences of rules_in_words.toml, and list those that are not read as they were meant."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    encoder = RandomVectors() if random_vectors else SENSES.encoder
    for name, cases in [("sensed", table["sensed"]), ("unsensed", dict.fromkeys(table["unsensed"], ""))]:
        outcomes: Counter[str] = Counter()
        for words, meant in cases.items():
            try:
                rule = read_rule(words, encoder)
                outcome, said = _outcome(rule, meant.split("|")), in_words(rule)
            except HitlError as error:
                outcome, said = "refused", str(error)
            outcomes[outcome] += 1
            if outcome != ("right" if meant else "refused"):
                row(words, outcome, said)
        print(name, dict(outcomes))


if __name__ == "__main__":
    app()
