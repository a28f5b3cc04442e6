"""FACTS in plain words. A description is a list of clauses, so a few cached embeddings cover every scene."""

import math
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from hitl.world_model.facts.measures import FACTS
from hitl.world_model.language.encoders import Encoder

NAMES: tuple[str, ...] = FACTS.names or ()


@dataclass(frozen=True)
class Subject:
    """How one fact is spoken of. vocabulary.toml explains the fields."""

    name: str
    unit: str = ""
    kind: Literal["amount", "count", "choice"] = "amount"
    topic: str = ""


@dataclass(frozen=True)
class Rewording:
    """Other words for a clause. vocabulary.toml explains the fields."""

    of: str
    where: dict[str, list[float]] = field(hash=False)
    text: str = ""


@dataclass(frozen=True)
class Clause:
    """Words that are true where `low <= fact < high`. An infinite `high` includes infinity."""

    fact: int  # its place in NAMES
    low: float
    high: float
    text: str
    also: tuple[str, ...]
    quiet: bool
    was: str
    rewordings: tuple[Rewording, ...]

    def words_for(self, facts_row: np.ndarray) -> str:
        """As people read it of one moment, or "" where it would mislead."""
        for rewording in self.rewordings:
            if all(low <= facts_row[fact] < high for fact, (low, high) in rewording.where.items()):
                return rewording.text.format_map(dict(zip(NAMES, facts_row.item(), strict=True)))
        return self.text


def _read_vocabulary() -> tuple[tuple[Subject, ...], tuple[Clause, ...]]:
    tables = tomllib.loads(Path(__file__).with_name("vocabulary.toml").read_text(encoding="utf-8"))
    rewordings = [Rewording(**entry) for table in tables.values() for entry in table.pop("rewordings", ())]
    clauses = tuple(
        Clause(
            NAMES.index(fact),
            entry.get("from", -math.inf),
            entry.get("below", math.inf),
            entry["text"],
            tuple(entry.get("also", ())),
            entry.get("quiet", False),
            entry.get("was", ""),
            tuple(rewording for rewording in rewordings if rewording.of == entry["text"]),
        )
        for fact, table in tables.items()
        for entry in table.pop("clauses")
    )
    return tuple(Subject(**tables.get(fact, {"name": fact.replace("_", " ")})) for fact in NAMES), clauses


SUBJECTS, CLAUSES = _read_vocabulary()
_FACT, _LOW, _HIGH = (np.array([getattr(clause, name) for clause in CLAUSES]) for name in ("fact", "low", "high"))
_SPOKEN = np.array([not clause.quiet for clause in CLAUSES])
_TOPIC = np.array([SUBJECTS[fact].topic or NAMES[fact] for fact in _FACT])
_OUTRANKS = np.triu(_TOPIC[:, None] == _TOPIC, 1).astype(np.float32)  # an earlier clause on the same topic


def as_matrix(facts: np.ndarray) -> np.ndarray:
    """FACTS of any shape as (rows, NAMES) numbers, without a copy where they are contiguous."""
    return np.ascontiguousarray(facts).reshape(-1).view(np.float32).reshape(-1, len(NAMES))


def true_clauses(facts: np.ndarray) -> np.ndarray:
    """(rows, CLAUSES): everything that could be said of each row."""
    values = as_matrix(facts)[:, _FACT]
    return (values >= _LOW) & ((values < _HIGH) | np.isinf(_HIGH))


def said_clauses(facts: np.ndarray) -> np.ndarray:
    """(rows, CLAUSES): what each row's description says."""
    true = true_clauses(facts) & _SPOKEN
    return true & (true @ _OUTRANKS == 0)


def describe(facts_row: np.ndarray) -> str:
    """One sentence about one moment, and its main numbers."""
    said = [CLAUSES[index] for index in np.flatnonzero(said_clauses(facts_row)[0])]
    if facts_row["crashed"]:  # speeds and gaps then describe the wreck, not what led to it
        said = [clause for clause in said if NAMES[clause.fact] in ("command", "place", "off_road", "crashed")]
    clauses = ", ".join(filter(None, (clause.words_for(facts_row) for clause in said)))
    gap = f", {facts_row['gap_ahead']:.0f} m gap ahead" if np.isfinite(facts_row["gap_ahead"]) else ""
    return f"The car {clauses} ({facts_row['speed']:.1f} m/s{gap})."


def embed_clauses(encoder: Encoder) -> np.ndarray:
    """(CLAUSES, d)"""
    return encoder.embed([clause.text for clause in CLAUSES])


def embed_descriptions(facts: np.ndarray, encoder: Encoder) -> np.ndarray:
    """(rows, d) unit vectors: the direction of the sum of each description's clauses."""
    summed = said_clauses(facts) @ embed_clauses(encoder)
    return summed / np.linalg.norm(summed, axis=1, keepdims=True)


# Each of CLAUSES, worded to stand alone.
STATEMENTS = [clause.text.removeprefix("and ").replace("behind it", "behind the car ahead") for clause in CLAUSES]
