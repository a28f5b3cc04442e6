"""What could be put to a labeller: actions taken, actions not taken, and actions at the end of imagined detours."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hitl.annotation.flagging.samples import CLIP_OBJECTS, POSE, Samples, sample_episode, unknown_facts
from hitl.envs.kernel.state import POSE_FIELDS, record
from hitl.envs.scene import Scene
from hitl.envs.steps import LEAD_UP, Steps
from hitl.world_model.facts.measures import FACTS
from hitl.world_model.facts.moments import Moments
from hitl.world_model.futures import Futures, WorldModel, every_action
from hitl.world_model.planning.next_scene import moments_after, next_scene

WATCHED = 6000  # decisions that are checked for surprise
RECORDED = 600  # scenes whose every action is predicted
DETOURS = 200
DETOUR_SECONDS, MAX_DETOUR = 10.0, 10  # and decisions
OF_EACH_TEXT = 4  # scenes
NEAR = 60.0  # m: surprises and descriptions further away than this are ignored
AFTERMATH = 1.0  # s of a clip after the judged decision

CANDIDATE = record(
    row="i8",  # of the steps
    moment="i8",  # of `Candidates.scene`
    detour="i8",  # imagined decisions since that row
    action="i8",
    taken="?",
    blocked="?",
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
            imagined_from=judged_at - table["detour"],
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
        return poses, judged_at

    def _frame(self, moment: int, slots: np.ndarray) -> np.ndarray:
        ego, objects = self.scene.ego[moment], self.scene.objects[moment, slots]
        return np.column_stack([np.r_[ego[name], objects[name]] for name in POSE_FIELDS])[None]


def _predict(world_model: WorldModel, scene: Scene, actions: np.ndarray) -> Futures:
    return replace(world_model.predict(scene, actions), model=world_model)


def samples_of_decision(
    steps: Steps, row: int, actions: Sequence[int], world_model: WorldModel, why: str = "", prefix: str = ""
) -> Samples:
    """One sample for each of `actions` in a recorded decision, whether it was the one taken or not."""
    table, scene = np.zeros(len(actions), CANDIDATE), steps.scene[row]
    table["row"], table["action"] = row, actions
    table["taken"] = table["action"] == steps.table["executed"][row]
    futures = _predict(world_model, scene, table["action"][None])
    table["collision"] = np.where(table["taken"], steps.table["crashed"][row], futures.collision[0])
    pool = Candidates(steps, scene, np.zeros(1, int), np.zeros(1, int), table, moments_after(futures))
    return pool.samples(np.arange(len(table)), [why] * len(table), prefix, world_model)


def gather_candidates(steps: Steps, world_model: WorldModel, random: np.random.Generator, wanted: int) -> Candidates:
    """A pool of bounded size, however long the recording: its striking moments, a random share, and detours."""
    rows, surprise = _recorded(steps, world_model, random, max(RECORDED, wanted))
    scenes, origins, parents = [steps.scene[rows]], [rows], [np.arange(len(rows))]
    arrivals = [np.zeros(len(rows), int)]
    proposed, executed = steps.table["proposed"][rows], steps.table["executed"][rows]
    offered = _every_action_with(scenes[0], proposed, executed)
    futures = [_predict(world_model, scenes[0], offered)]
    # Drivers keep to their habits, so their own scenes would never ask about the other lanes and speeds.
    walkers, actions = (
        random.integers(len(rows), size=DETOURS),
        random.integers(len(steps.scene.road.actions), size=DETOURS),
    )
    for _ in range(min(round(DETOUR_SECONDS / steps.scene.road.period), MAX_DETOUR)):
        actions = np.where(random.random(len(actions)) < 0.5, actions, random.permutation(actions))
        alive = futures[-1].collision[walkers, actions] < 0.3
        walkers, actions = walkers[alive], actions[alive]
        if len(walkers) == 0:
            break
        parents.append(sum(map(len, scenes[:-1])) + walkers)
        arrivals.append(actions)
        origins.append(origins[-1][walkers])
        scenes.append(next_scene(scenes[-1][walkers], actions, world_model))
        futures.append(_predict(world_model, scenes[-1], every_action(scenes[-1])))
        walkers = np.arange(len(walkers))
    facts = np.concatenate([future.facts for future in futures], dtype=FACTS)
    after = Scene.concatenate([moments_after(future).scene for future in futures])
    table = np.zeros(facts.shape, CANDIDATE)
    table["moment"] = np.arange(len(facts))[:, None]
    table["action"] = np.concatenate([future.actions for future in futures])
    table["row"] = np.concatenate(origins)[:, None]
    table["detour"] = np.repeat(np.arange(len(scenes)), list(map(len, scenes)))[:, None]
    table["collision"] = np.concatenate([future.collision for future in futures])
    taken = np.nonzero(offered == executed[:, None])
    table["blocked"][np.nonzero(offered == proposed[:, None])] = proposed != executed
    table["taken"][taken], table["surprise"][taken] = True, surprise
    real, places = Moments.of_steps(steps, rows), np.ravel_multi_index(taken, facts.shape)
    facts[taken], after.ego[places], after.objects[places] = real.facts, real.scene.ego, real.scene.objects
    moments = Scene.concatenate(scenes), np.concatenate(parents), np.concatenate(arrivals)
    return Candidates(steps, *moments, table.ravel(), Moments(after, facts.ravel()))


def _every_action_with(scene: Scene, proposed: np.ndarray, executed: np.ndarray) -> np.ndarray:
    """`every_action`, where a continuous one that is not listed stands in for a listed one like it."""
    actions, rows = every_action(scene), np.arange(len(scene))
    first, second = scene.road.nearest_listed(proposed), scene.road.nearest_listed(executed)
    alike = (first == second) & (proposed != executed)
    spare = (first + 1) % actions.shape[1]
    actions[rows, np.where(alike & (first != proposed), spare, first)] = proposed
    actions[rows, np.where(alike & (first == proposed), spare, second)] = executed
    return actions


def _recorded(
    steps: Steps, world_model: WorldModel, random: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that go into the pool, and the surprise of each."""
    shuffled = random.permutation(steps.decisions)
    rows = shuffled[np.argsort(~steps.table["crashed"][shuffled], kind="stable")][: max(WATCHED, count)]
    surprise = measure_surprise(steps, rows, world_model)
    striking = np.argsort(-surprise)[: count // 10]
    kept = np.union1d(np.r_[striking, _showing_each_text(steps.scene[rows], count)], np.arange(min(count, len(rows))))
    return rows[kept], surprise[kept]


def _showing_each_text(scene: Scene, most: int) -> np.ndarray:
    """A few rows in which each description is near, and each of the conditions holds, the rarest first."""
    rows, codes, _ = texts_near(scene)
    order = np.argsort(codes, kind="stable")
    _, first, counts = np.unique(codes[order], return_index=True, return_counts=True)
    rank, rows = np.arange(len(order)) - np.repeat(first, counts), rows[order]
    return rows[np.lexsort((rows, np.repeat(counts, counts), rank))][: min(most, (rank < OF_EACH_TEXT).sum())]


def texts_near(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the code and the distance of each description within NEAR, and of the conditions, at distance 0."""
    away = np.hypot(scene.objects["x"] - scene.ego["x"][:, None], scene.objects["y"] - scene.ego["y"][:, None])
    codes = np.column_stack([scene.ego["conditions"], scene.objects["description"] * (scene.visible & (away < NEAR))])
    rows, columns = np.nonzero(codes)
    return rows, codes[rows, columns], np.pad(away, ((0, 0), (1, 0)))[rows, columns]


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
