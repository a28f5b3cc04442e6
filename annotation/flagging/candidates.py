"""What could be put to a labeller: actions taken, actions not taken, and actions at the end of imagined detours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hitl.annotation.flagging.detours import detours, first_layer
from hitl.annotation.flagging.samples import CLIP_OBJECTS, POSE, Samples, sample_episode, unknown_facts
from hitl.envs.kernel.state import NONE, POSE_FIELDS, record
from hitl.envs.scene import SIGHT, Scene
from hitl.envs.steps import LEAD_UP, Steps
from hitl.world_model.facts.moments import Moments
from hitl.world_model.facts.texts import texts_within
from hitl.world_model.futures import WorldModel, every_action
from hitl.world_model.risk import TOLERATED

WATCHED = 6000  # decisions that are checked for surprise
RECORDED = 600  # scenes whose every action is predicted
DETOURS, CHASES = 200, 250  # at random, and up to things that are described
OF_EACH_TEXT = 4  # scenes
NEAR = 60.0  # m: surprises further away than this are ignored
AFTERMATH = 1.0  # s of a clip after the judged decision

CANDIDATE = record(
    row="i8",  # of the steps
    moment="i8",  # of `Candidates.scene`
    detour="i8",  # imagined decisions since that row
    action="i8",
    taken="?",
    blocked="?",
    before_a_crash="?",  # taken within two decisions of one, and not foreseen to collide
    collision="f8",
    surprise="f8",  # m
)


@dataclass(frozen=True, eq=False)
class Candidates:
    steps: Steps
    scene: Scene  # the moments in which the actions are judged
    parents: np.ndarray  # (moments,): the moment before an imagined one
    arrivals: np.ndarray  # (moments,): the action that led from there
    table: np.ndarray  # (candidates,) CANDIDATE
    moments: Moments  # that each leads to

    @property
    def facts(self) -> np.ndarray:
        return self.moments.facts

    def samples(self, chosen: np.ndarray, why: list[str], prefix: str, world_model: WorldModel) -> Samples:
        table, road = self.table[chosen], self.scene.road
        plans = np.full((len(table), 1 + round(AFTERMATH / road.period)), road.actions.index("IDLE"))
        plans[:, 0] = table["action"]
        futures: np.ndarray = world_model.forecast(self.scene[table["moment"]], plans) if len(table) else plans
        clips = [self._clip(candidate, future) for candidate, future in zip(table, futures, strict=True)]
        judged_at = np.array([frame for _, frame in clips], int)
        return Samples(
            steps=self._episodes(chosen),
            ids=np.array([self.identify(candidate, prefix) for candidate in table], object),
            rows=table["row"],
            actions=table["action"],
            collision=table["collision"],
            predicted=~table["taken"],
            why=np.array(why, object),
            judged_at=judged_at,
            imagined_from=np.maximum(judged_at - table["detour"], 0),
            poses=np.fromiter((poses for poses, _ in clips), object),
            stored_facts=unknown_facts(len(table)),
        )

    def identify(self, candidate: np.void, prefix: str) -> str:
        detour = f"-detour{candidate['moment']}" if candidate["detour"] else ""
        return f"{prefix}-{candidate['row']}{detour}-{self.scene.road.actions[candidate['action']].lower()}"

    def _episodes(self, chosen: np.ndarray) -> Steps:
        table = self.table[chosen]
        if len(table) == 0:
            return Steps.empty(self.scene.road)
        outcomes = self.moments.scene[chosen]
        episodes = []
        for index, candidate in enumerate(table):
            moment = candidate["moment"]
            imagined = [] if candidate["taken"] else [(candidate["action"], outcomes[index])]
            for _ in range(candidate["detour"]):
                imagined.insert(0, (self.arrivals[moment], self.scene[moment : moment + 1]))
                moment = self.parents[moment]
            episodes.append(sample_episode(self.steps, int(candidate["row"]), imagined))
        return Steps.concatenate(episodes)

    def _clip(self, candidate: np.void, future: np.ndarray) -> tuple[np.ndarray, int]:
        """The poses of a clip, and the frame of the judged decision."""
        row, moment, frames = int(candidate["row"]), int(candidate["moment"]), round(LEAD_UP / self.scene.road.period)
        now, (first, closing) = self.scene[moment], self.steps.episode_of(row)
        seen = now.objects[0, : now.ego["objects"][0]]
        slots = np.argsort(np.hypot(seen["x"] - now.ego["x"], seen["y"] - now.ego["y"]))[:CLIP_OBJECTS]
        ids = seen["id"][slots]
        parts = [self.steps.poses(range(max(first, row - max(frames - candidate["detour"], 0)), row + 1), ids)]
        for _ in range(candidate["detour"]):
            parts.insert(1, self._frame(moment, slots))
            moment = self.parents[moment]
        judged_at = sum(map(len, parts)) - 1
        if candidate["taken"]:
            parts.append(self.steps.poses(range(row + 1, min(closing + 1, row + len(future))), ids))
        else:
            parts.append(np.repeat(parts[-1][-1:], len(future) - 1, axis=0))
            parts[-1][..., :4] = future[1:, np.r_[0, slots + 1]]
        poses = np.full((sum(map(len, parts)), *POSE), np.nan, np.float32)
        poses[:, : 1 + len(slots)] = np.concatenate(parts)
        return poses[max(judged_at - frames, 0) :], min(judged_at, frames)

    def _frame(self, moment: int, slots: np.ndarray) -> np.ndarray:
        ego, objects = self.scene.ego[moment], self.scene.objects[moment, slots]
        return np.column_stack([np.r_[ego[name], objects[name]] for name in POSE_FIELDS])[None]


def samples_of_decision(
    steps: Steps, row: int, actions: Sequence[int], world_model: WorldModel, why: str = "", prefix: str = ""
) -> Samples:
    """One sample for each of `actions` in a recorded decision, whether it was the one taken or not."""
    table, scene = np.zeros(len(actions), CANDIDATE), steps.scene[row]
    table["row"], table["action"] = row, actions
    table["taken"] = table["action"] == steps.table["executed"][row]
    futures, after, *_ = first_layer(scene, table["action"][None], world_model)
    table["collision"] = np.where(table["taken"], steps.table["crashed"][row], futures.collision[0])
    pool = Candidates(steps, scene, np.zeros(1, int), np.zeros(1, int), table, after)
    return pool.samples(np.arange(len(table)), [why] * len(table), prefix, world_model)


def gather_candidates(
    steps: Steps, world_model: WorldModel, random: np.random.Generator, wanted: int, effort: float = 1.0
) -> Candidates:
    """A pool of bounded size, however long the recording: its striking moments, a random share, and detours."""
    rows, surprise = _recorded(steps, world_model, random, max(round(effort * RECORDED), wanted))
    recorded, proposed, executed = steps.scene[rows], steps.table["proposed"][rows], steps.table["executed"][rows]
    offered = _every_action_with(recorded, proposed, executed)
    chasers, targets = _showing_each_text(recorded, round(effort * CHASES), random)
    walkers = np.r_[random.integers(len(rows), size=round(effort * DETOURS)), chasers]
    targets = np.r_[np.full(len(walkers) - len(chasers), NONE), targets]
    layers = [first_layer(recorded, offered, world_model)]
    layers += detours(layers[0], walkers, targets, world_model, random)
    sizes = [len(layer.parents) for layer in layers]
    starts, origins = np.cumsum([0, 0, *sizes]), [rows]
    for layer in layers[1:]:
        origins.append(origins[-1][layer.parents])
    after = Moments.concatenate([layer.after for layer in layers])
    table = np.zeros((sum(sizes), offered.shape[1]), CANDIDATE)
    table["moment"], table["row"] = np.arange(len(table))[:, None], np.concatenate(origins)[:, None]
    table["detour"] = np.repeat(np.arange(len(layers)), sizes)[:, None]
    table["action"] = np.concatenate([layer.futures.actions for layer in layers])
    table["collision"] = np.concatenate([layer.futures.collision for layer in layers])
    taken = np.nonzero(offered == executed[:, None])
    table["blocked"][np.nonzero(offered == proposed[:, None])] = proposed != executed
    table["taken"][taken], table["surprise"][taken] = True, surprise
    table["before_a_crash"][taken] = _crash_is_near(steps, rows) & (table["collision"][taken] <= TOLERATED)
    real, places = Moments.of_steps(steps, rows), np.ravel_multi_index(taken, table.shape)
    after.facts[places], after.scene.ego[places] = real.facts, real.scene.ego
    after.scene.objects[places] = real.scene.objects
    scene = Scene.concatenate([layer.futures.scene for layer in layers])
    parents = np.concatenate([start + layer.parents for start, layer in zip(starts, layers, strict=False)])
    arrivals = np.concatenate([layer.arrivals for layer in layers])
    return Candidates(steps, scene, parents, arrivals, table.ravel(), after)


def _every_action_with(scene: Scene, proposed: np.ndarray, executed: np.ndarray) -> np.ndarray:
    """`every_action`, where a continuous one that is not listed stands in for a listed one like it."""
    actions, rows = every_action(scene), np.arange(len(scene))
    first, second = scene.road.nearest_listed(proposed), scene.road.nearest_listed(executed)
    alike = (first == second) & (proposed != executed)
    spare = (first + 1) % actions.shape[1]
    actions[rows, np.where(alike & (first != proposed), spare, first)] = proposed
    actions[rows, np.where(alike & (first == proposed), spare, second)] = executed
    return actions


def _crash_is_near(steps: Steps, rows: np.ndarray) -> np.ndarray:
    last = steps.bounds[np.searchsorted(steps.bounds[:, 1], rows), 1] - 1
    return steps.table["crashed"][last] & (last - rows <= 2)


def _recorded(
    steps: Steps, world_model: WorldModel, random: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that go into the pool, and the surprise of each."""
    shuffled = random.permutation(steps.decisions)
    rows = shuffled[np.argsort(~_crash_is_near(steps, shuffled), kind="stable")][: max(WATCHED, count)]
    surprise = measure_surprise(steps, rows, world_model)
    striking = np.argsort(-surprise)[: count // 10]
    worded = _showing_each_text(steps.scene[rows], count // 2, random)[0]
    kept = np.union1d(np.r_[striking, worded], np.arange(min(count, len(rows))))
    return rows[kept], surprise[kept]


def _showing_each_text(scene: Scene, most: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows in which each text is in sight and not yet passed, with its slot. No text has two before all have one."""
    rows, slots, codes, _ = texts_within(scene, SIGHT)
    thing = scene.objects[rows, slots]
    to_come = np.flatnonzero((slots == NONE) | (thing["x"] - scene.ego["x"][rows] > 40 - 4 * thing["speed"]))
    shuffled = random.permutation(to_come)
    order = np.argsort(codes[shuffled], kind="stable")
    _, first, counts = np.unique(codes[shuffled][order], return_index=True, return_counts=True)
    rank = np.empty(len(order), int)
    rank[order] = np.arange(len(order)) - np.repeat(first, counts)
    picked = shuffled[np.argsort(rank, kind="stable")][: min(most, (rank < OF_EACH_TEXT).sum())]
    return rows[picked], slots[picked]


def measure_surprise(steps: Steps, rows: np.ndarray, world_model: WorldModel) -> np.ndarray:
    """(rows,) m: how far the worst-predicted nearby vehicle was from where the world model put it a decision later."""
    before, after = steps.scene[rows], steps.scene[rows + 1]
    expected = world_model.forecast(before, steps.table["executed"][rows, None])[:, 1]
    own = np.hypot(expected[:, 0, 0] - after.ego["x"], expected[:, 0, 1] - after.ego["y"])
    distance = np.hypot(before.objects["x"] - before.ego["x"][:, None], before.objects["y"] - before.ego["y"][:, None])
    row, slot = np.nonzero(before.visible & ~before.objects["intangible"] & (distance < NEAR))
    same = (after.objects["id"][row] == before.objects["id"][row, slot, None]) & after.visible[row]
    dx, dy = (after.objects[name][row, same.argmax(axis=1)] - expected[row, 1 + slot, k] for k, name in enumerate("xy"))
    np.maximum.at(own, row, np.where(same.any(axis=1), np.hypot(dx, dy), 0))
    return own
