"""What sets one group of scenes apart from another, in words. Each clause of the scene descriptions is a hypothesis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hitl.annotation.images.differences.rankers import LEVEL, adjusted_p_values
from hitl.envs.steps import AGENT, GATE, ORACLE, PERSON, Steps
from hitl.storage.phases import Phase
from hitl.storage.run import StoredRun
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.language.descriptions import CLAUSES, NAMES, STATEMENTS, SUBJECTS, true_clauses

SHOWN = 6
MAX_TESTED = 1000  # scenes of a group


@dataclass(frozen=True)
class SceneSet:
    name: str
    true: np.ndarray  # (scenes, CLAUSES)
    units: np.ndarray  # (scenes,): those with the same number, such as one episode's, depend on each other

    @staticmethod
    def joined(name: str, parts: Sequence["SceneSet"]) -> "SceneSet":
        units = [part.units * len(parts) + at for at, part in enumerate(parts)]
        return SceneSet(name, np.concatenate([part.true for part in parts]), np.concatenate(units))

    def independent(self, rng: np.random.Generator) -> np.ndarray:
        """One scene from each unit, at random. Testing them all would count one long event many times."""
        order = rng.permutation(len(self.units))
        firsts = np.unique(self.units[order], return_index=True)[1]
        return self.true[rng.permutation(order[firsts])[:MAX_TESTED]].astype(np.float32)


@dataclass(frozen=True)
class Finding:
    text: str
    target: float  # the share of its scenes of which the text is true
    reference: float
    p_value: float  # adjusted for every hypothesis
    significant: bool


@dataclass(frozen=True)
class Contrast:
    target: str
    reference: str
    sizes: tuple[int, int]
    hypotheses: int
    findings: list[Finding]  # significant ones first, then by the size of the difference

    def in_words(self) -> str:
        sentences = []
        for opening, sign in (("More often", 1), ("Less often", -1)):
            texts = [
                each.text for each in self.findings if each.significant and sign * (each.target - each.reference) > 0
            ]
            if texts:
                sentences.append(f"{opening}: {'; '.join(texts[:3])}.")
        return " ".join(sentences) or "No description of the scenes is significantly more common in either."


def contrast(target: SceneSet, reference: SceneSet, comparisons: int = 1) -> Contrast | None:
    """Test every clause in both directions, allowing for `comparisons` such contrasts. None if a group is empty."""
    if not len(target.true) or not len(reference.true):
        return None
    rng, shares = np.random.default_rng(0), np.array([target.true.mean(axis=0), reference.true.mean(axis=0)])
    ours, theirs = target.independent(rng), reference.independent(rng)
    more, less = adjusted_p_values(np.c_[ours, -ours], np.c_[theirs, -theirs], rng).reshape(2, -1)
    p_values = np.minimum(np.where(shares[0] > shares[1], more, less) * comparisons, 1)
    significant, difference = p_values <= 2 * LEVEL, np.abs(shares[0] - shares[1])
    best: dict[str, Finding] = {}  # clauses on one topic overlap, so only the strongest of them is told
    for at in np.lexsort((-difference, ~significant)):
        if difference[at] > 0:
            text, (mine, other) = STATEMENTS[at], shares[:, at].tolist()
            topic = SUBJECTS[CLAUSES[at].fact].topic or NAMES[CLAUSES[at].fact]
            best.setdefault(topic, Finding(text, mine, other, float(p_values[at]), bool(significant[at])))
    sizes = len(target.true), len(reference.true)
    return Contrast(target.name, reference.name, sizes, 2 * len(CLAUSES) * comparisons, [*best.values()][:SHOWN])


def bad_against_good(run: StoredRun) -> Contrast | None:
    """Labelled samples, as they are just after the judged action. Each was judged by itself, so each is a unit."""
    if (samples := run.samples()) is None:
        return None
    verdicts = {label.sample_id: label.verdict for label in run.labels.deciding_labels()}
    true = true_clauses(samples.facts)
    given = np.array([verdicts.get(sample_id, "") for sample_id in samples.ids])
    bad, good = (SceneSet(kind, true[given == kind], np.flatnonzero(given == kind)) for kind in ("bad", "good"))
    return contrast(bad, good)


def interventions_against_the_rest(phases: list[Phase]) -> list[Contrast]:
    """The scenes in which the gate stepped in, and those in which an oracle or a person did."""
    gated = [phase.steps for phase in phases if phase.kind != "demonstration"]
    if not gated:
        return []

    def decided_by(name: str, first: int, last: int) -> SceneSet:
        actors = [steps.table["actor"][steps.decisions] for steps in gated]
        chosen = [(first <= actor) & (actor <= last) for actor in actors]
        return SceneSet.joined(name, [scene_set(s, s.decisions[mask]) for s, mask in zip(gated, chosen, strict=True)])

    rest = decided_by("the rest", AGENT, AGENT)
    groups = decided_by("overrides", GATE, GATE), decided_by("takeovers", ORACLE, PERSON)
    return [found for group in groups if (found := contrast(group, rest))]


def scene_set(steps: Steps, rows: np.ndarray) -> SceneSet:
    """The scenes in which the decisions in `rows` were made, each with the action proposed."""
    scene = steps.scene[rows]
    true = true_clauses(observed_facts(scene, scene, steps.table["proposed"][rows]))
    return SceneSet("", true, np.searchsorted(steps.bounds[:, 1], rows))
