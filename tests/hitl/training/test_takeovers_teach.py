"""A takeover trains the predictor with no label, and the gate stops asking about what it has been shown."""

import json
import shutil

import numpy as np
import pytest

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.steps import AGENT, ORACLE, PERSON, STEP, Steps
from hitl.gating.asking import Answered
from hitl.gating.driving import Drive, Shield
from hitl.gating.gates import Intervention, Oracle
from hitl.training.learning_reward import DOUBLING, RisingCharge
from hitl.training.takeover_evidence import evidence_in
from hitl.world_model.facts.moments import Moments
from hitl.world_model.risk import CollisionsOnly

IDLE, FASTER, SLOWER = 1, 3, 4
CONFIG = {
    "demonstration": {"steps": 300},
    "labels": {"budget": 0},
    "world_model": {"updates": 0},
    "gate": {"mode": "joint", "oracle_budget": 400, "calibration_episodes": 0},
    "exploration": {"steps": 512, "imagined_steps": 0, "rounds": 1, "environments": 8},
}


class DislikesSpeed:
    """A simulated person who lets the agent drive, but never over 25 m/s."""

    def act(self, scene):
        return np.where(scene.ego["speed"] > 27, SLOWER, IDLE)

    def takes_over(self, scene, proposed):
        return (proposed != self.act(scene)) & (scene.ego["speed"] + 5 * (proposed == FASTER) > 27)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    return hitl.train(tmp_path_factory.mktemp("taught"), config=CONFIG, until="explore", oracle=DislikesSpeed())


def test_takeovers_alone_teach_the_gate(taught):
    shown = taught.demonstrations()
    moments = Moments.of_steps(shown)
    objects = taught.predictor().disapproval(moments) >= 0.5
    would = DislikesSpeed().takes_over(shown.scene[shown.decisions], shown.table["executed"][shown.decisions])
    assert objects[would].mean() > 0.9 and objects[moments.facts["speed"] < 24].mean() < 0.05
    table = taught.exploration().table
    assert 0 < table["objected"].sum() < table["asked"].sum() <= 400
    assert (table["actor"][table["objected"]] == ORACLE).all()
    assert (
        json.loads((taught.path / "summary.json").read_text())["exploration"]["oracle_queries"] == table["asked"].sum()
    )


def test_a_run_stopped_between_consultations_ends_the_same(taught, tmp_path):
    again = shutil.copytree(taught.path, tmp_path / "run") / "rounds/001"
    last = sorted(again.glob("consulted-*"))[-1]
    for name in ("round.json", "agent.safetensors", "steps.parquet", "../../inventory.json"):
        (again / name).unlink()
    fit = json.loads((again / "fit.json").read_text())
    (again / "fit.json").write_text(json.dumps(fit | {"consulted": int(last.stem[-1]) - 1}))
    hitl.train(tmp_path / "run", until="explore", oracle=DislikesSpeed())
    for name in ("predictor.json", "agent.safetensors"):
        assert (again / name).read_bytes() == (taught.path / "rounds/001" / name).read_bytes()


def test_in_the_cockpit_a_takeover_counts_against_the_moment_before_and_being_left_alone_a_little_for():
    table = np.zeros(6, STEP)
    table["proposed"], table["executed"] = FASTER, (FASTER, FASTER, SLOWER, SLOWER, FASTER, -1)
    table["actor"] = AGENT, AGENT, PERSON, PERSON, AGENT, AGENT
    steps = Steps(Scene.empty(Scenario("highway-fast-v0").road, 6), table)
    alone, before, takeover, held, after, closing = evidence_in(steps, np.ones(6, bool), by_own_judgement=False)
    assert takeover > held > before > closing == 0 > alone == after > -takeover / 2


def test_the_oracle_is_spared_what_they_have_answered(taught):
    def asked(answered, seeds):
        gate = Intervention(0.25, Oracle(ConstantDriver("SLOWER")), answered=answered)
        drive = Drive(taught.simulator(16), Shield(taught.physics, CollisionsOnly(), gate), iter(seeds))
        return drive.follow(ConstantDriver("FASTER")).finish()

    first = asked(Answered(), range(32))
    later = asked(Answered.within(first), range(32, 64))
    assert later.table["asked"].sum() < first.table["asked"].sum() / 3
    assert (later.table["risk"] >= 0.25).sum() > 3 * later.table["asked"].sum() and not later.table["crashed"].any()


def test_the_charge_for_a_rule_rises_only_while_it_is_broken():
    charge, always, seldom = RisingCharge(1, 6), np.ones(DOUBLING, bool), np.arange(DOUBLING) == 0
    charged = [charge.on(np.c_[each, seldom[::-1]], always) for each in (seldom, always, always, always, seldom)]
    assert [each[0].round(1) for each in charged] == [1, 2, 4, 6, 3]
    assert charged[-1][-1] == 1  # the other rule's has not risen with it


def test_a_breach_that_could_not_be_helped_costs_the_least_and_raises_nothing():
    charge, broken, every = RisingCharge(1, 24), np.ones((DOUBLING, 1)), np.ones(DOUBLING, bool)
    assert charge.on(broken, every)[0] == 2
    assert charge.on(broken, ~every)[0] == 1 and charge.highest == 2
