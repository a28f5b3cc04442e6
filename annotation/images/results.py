"""What the two tools return, as records, as JSON and as a page."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hitl.annotation.images.differences.search import Hypothesis
from hitl.annotation.images.models.embedding import Embedded
from hitl.annotation.images.pages import evidence
from hitl.annotation.images.pictures import Picture


@dataclass(frozen=True)
class NovelImage:
    path: str
    score: float
    novel: bool
    explanation: str
    cluster: int
    generated: bool = False  # the explanation is the generator's, not the vocabulary's


@dataclass(frozen=True)
class Novelty:
    images: Sequence[NovelImage]  # every image, most novel first
    method: str
    threshold: float
    batch: Sequence[str]  # paths chosen for labelling
    skipped: Sequence[tuple[str, str]]  # path and reason
    embedded: Embedded = field(repr=False)  # in the order of `images`
    reference: Embedded | None = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "images": [vars(image) for image in self.images],
            "method": self.method,
            "threshold": self.threshold,
            "batch": list(self.batch),
            "skipped": _skipped(self.skipped),
        }

    def write_html(self, path: str | Path) -> None:
        """A page that needs no other file: the most novel images beside their closest matches, and a cluster map."""
        clusters = np.array([image.cluster for image in self.images])
        novel = sum(image.novel for image in self.images)
        shown = evidence.novelty_evidence(self.embedded, self.reference, clusters, self.batch, novel)
        evidence.write(Path(path), "novelty.html", result=self, **shown)


@dataclass(frozen=True)
class Differences:
    hypotheses: Sequence[Hypothesis]  # best first
    tried: int
    skipped: Sequence[tuple[str, str]]  # path and reason
    target: Sequence[Picture] = field(repr=False)
    reference: Sequence[Picture] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "hypotheses": [self._entry(hypothesis) for hypothesis in self.hypotheses],
            "tried": self.tried,
            "target_size": len(self.target),
            "reference_size": len(self.reference),
            "skipped": _skipped(self.skipped),
        }

    def write_html(self, path: str | Path, target: str = "target", reference: str = "reference") -> None:
        """A page that needs no other file, with each hypothesis's best examples from the two named sets."""
        evidence.write(Path(path), "differences.html", result=self, names=(target, reference))

    def _entry(self, hypothesis: Hypothesis) -> dict[str, Any]:
        entry = {name: value for name, value in asdict(hypothesis).items() if not name.endswith("_rows")}
        return entry | {"examples": [self.target[row].name for row in hypothesis.target_rows]}


def _skipped(skipped: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"path": path, "reason": reason} for path, reason in skipped]
