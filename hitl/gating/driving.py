"""The gated step. Training, evaluation, the Gymnasium wrapper and the cockpit all drive through it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.scene import Scene
from hitl.envs.simulator import WAIT, Outcome, Simulator
from hitl.envs.steps import Recorder, Steps
from hitl.gating.gates import Assessment, Decision, Gate, Off
from hitl.world_model.futures import WorldModel
from hitl.world_model.learned.calibration import exceeds_margins
from hitl.world_model.planning.model import PhysicsModel, margins_of
from hitl.world_model.risk import AnomalyPredictor, CollisionsOnly


@dataclass(frozen=True)
class Shield:
    """A world model, a predictor and a gate: scene and proposal in, decision out."""

    model: WorldModel
    predictor: AnomalyPredictor
    gate: Gate

    def decide(self, scene: Scene, proposed: np.ndarray) -> tuple[Decision, Assessment]:
        risks = Assessment(scene, self.model, self.predictor)
        decision = self.gate.decide(risks, scene.road.checked(proposed, len(scene)))
        scene.road.checked(decision.executed, len(scene))
        return decision, risks

    def loses_trust(self, scene: Scene) -> np.ndarray:
        """(batch,): whether the traffic has just done what earned margins do not allow for."""
        if isinstance(self.model, PhysicsModel) and margins_of(self.model) == "earned":
            return exceeds_margins(scene, self.model.margins)
        return np.zeros(len(scene), bool)


UNGATED = Shield(PhysicsModel(), CollisionsOnly(), Off())


@dataclass(frozen=True)
class Transition:
    """One decision of the episodes that were running, each array (running,)."""

    rows: np.ndarray  # their places in the batch
    before: Scene
    proposed: np.ndarray
    decision: Decision
    risks: Assessment
    outcome: Outcome
    after: Scene

    def columns(self) -> dict[str, np.ndarray]:
        """The fields of STEP that it fills."""
        outcome, risks = self.outcome, self.risks
        scores = {"risk": risks.so_far(self.proposed), "executed_risk": risks.so_far(self.decision.executed)}
        results = {"reward": outcome.reward, "crashed": outcome.crashed, "ended": outcome.ended}
        choices = {"proposed": self.proposed, **vars(self.decision)}
        return {**choices, **scores, **results, "success": outcome.success & outcome.ended}


class Drive:
    """A batch of episodes behind a shield. One that ends makes way for the next seed, while there are any."""

    def __init__(self, simulator: Simulator, shield: Shield, seeds: Iterator[int], record: bool = True) -> None:
        self.shield = shield
        self.recorder = Recorder() if record else None
        self.listeners: list[Callable[[Transition], object]] = []
        self._simulator, self._seeds = simulator, seeds
        self.episodes = np.full(len(simulator.scene), WAIT)  # the seed of each row; WAIT where none is running
        self.rows: np.ndarray  # those that are running,
        self.scene: Scene  # and their present moment
        self._restart(np.arange(len(self.episodes)))

    def step(self, proposed: np.ndarray) -> Transition:
        """Gate and play one proposal for each moment of `scene`."""
        rows, before = self.rows, self.scene
        proposed = before.road.checked(proposed, len(rows))
        decision, risks = self.shield.decide(before, proposed)
        actions = np.full(len(self.episodes), WAIT)
        actions[rows] = decision.executed
        outcome = Outcome(**{name: values[rows] for name, values in vars(self._simulator.step(actions)).items()})
        self.scene = self._running()
        turn = Transition(rows, before, proposed, decision, risks, outcome, self.scene)
        if self.recorder is not None:
            self.recorder.add(before, {"episode": self.episodes[rows], **turn.columns()})
            self.recorder.close(turn.after[outcome.ended], self.episodes[rows[outcome.ended]])
        if outcome.ended.any():
            self._restart(rows[outcome.ended])
        for listener in self.listeners:
            listener(turn)
        return turn

    def follow(self, policy: Policy, decisions: float = np.inf) -> "Drive":
        """Let `policy` propose until the seeds run out, or one more step would pass `decisions`."""
        while 0 < len(self.rows) <= decisions:
            decisions -= len(self.step(policy.act(self.scene)).rows)
        return self

    def finish(self) -> Steps:
        """What has been recorded, as if the drive stopped here. It may still go on."""
        assert self.recorder is not None
        recorder, begun = self.recorder.copy(), self.scene.ego["time"] > 0
        recorder.close(self.scene[begun], self.episodes[self.rows][begun])
        return recorder.steps()

    def _restart(self, rows: np.ndarray) -> None:
        seeds = dict(zip(rows.tolist(), self._seeds, strict=False))
        self.episodes[rows] = WAIT
        self.episodes[list(seeds)] = list(seeds.values())
        if seeds:
            self._simulator.reset(seeds)
        self.rows = np.flatnonzero(self.episodes != WAIT)
        self.scene = self._running()

    def _running(self) -> Scene:
        scene = self._simulator.scene
        return scene if len(self.rows) == len(scene) else scene[self.rows]
