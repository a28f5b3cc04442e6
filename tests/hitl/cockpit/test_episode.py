import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.cockpit.captions import task_caption
from hitl.cockpit.drawing import road_map
from hitl.cockpit.episode import Episode
from hitl.cockpit.messages import Mark, Unmark
from hitl.cockpit.recordings import Recordings
from hitl.cockpit.session import COUNTDOWN, Session
from hitl.cockpit.wheel import Wheel
from hitl.core.errors import HitlError
from hitl.envs.steps import AGENT, PERSON
from hitl.gating.gates import NO_ANSWER
from hitl.storage.journal import Journal
from hitl.storage.summary import summarise
from hitl.storage.trust_survey import QUESTIONS, trust_by_participant
from hitl.training.labellers import gather_labels
from hitl.training.stages.supervise import corrected_agent


def play(episode, *keys):
    """One decision: press `keys`, and return what was recorded."""
    for key in keys:
        episode.wheel.press(episode.wheel.road.actions.index(key))
    episode.step()
    episode.save(1.0)
    episode.look_ahead()
    return episode.last


def until_asked(run, mode):
    """An episode whose agent only speeds up, at the moment when that becomes risky and something else is not."""
    while True:
        episode = Episode(run, mode, ConstantDriver("FASTER"), 1)
        while episode.outlook:
            if episode.outlook["actor"] == "gate" and min(episode.outlook["risks"]) < 0.25:
                return episode
            play(episode)


@pytest.mark.parametrize("road", ["highway-fast", "intersection", "roundabout"])
def test_a_demonstration_is_on_disk_after_every_step_with_the_keys_pressed(new_run, road):
    run = new_run(scenario={"name": road})
    episode, script = Episode(run, "demonstrate", None, 1), [("FASTER", "SLOWER"), (), ("IDLE",)]
    for count, keys in enumerate(script, 1):
        play(episode, *keys)
        assert len(run.demonstrations().decisions) == count
    table = run.demonstrations().table[:-1]
    assert [run.scenario.road.actions[action] for action in table["executed"]] == ["SLOWER", "IDLE", "IDLE"]
    assert (table["actor"] == PERSON).all()
    replay = Recordings(run).replay(episode.file, 0)
    assert [decision["pressed"] for decision in replay] == ["FASTER SLOWER", "", "IDLE"]
    ends = [replay[0]["vehicles"][0]["path"][-1], replay[1]["vehicles"][0]["path"][0]]
    assert np.allclose(*np.array(ends)[:, :2], atol=0.01)
    json.dumps([road_map(run.scenario), replay, episode.view()], allow_nan=False)


def test_an_unanswered_request_falls_back_and_a_takeover_overrules_the_gate(new_run):
    run = new_run()
    episode = until_asked(run, "intervention")
    assert episode.needs_help and "collision" in episode.outlook["reason"]
    assert play(episode)["actor"] == "gate"
    while not episode.result:
        assert play(episode, "FASTER")["actor"] == "person"
    crashes = int(run.exploration().table["crashed"].sum())
    assert episode.result == "crashed" and summarise(run)["exploration"]["crashes"] == crashes > 0
    kinds = [decision["events"] for decision in Recordings(run).replay(episode.file, 0)]
    assert [kind for events in kinds for kind in events][-3:] == ["override", "takeover", "crash"]


def test_a_takeover_ends_after_three_quiet_seconds(new_run):
    episode = Episode(new_run(scenario={"config": {"vehicles_count": 0}}), "intervention", ConstantDriver("IDLE"), 1)
    for keys in [(), ("SLOWER",), (), (), (), ()]:
        play(episode, *keys)
    assert episode.steps.table["actor"][:-1].tolist() == [AGENT, PERSON, PERSON, PERSON, PERSON, AGENT]


def test_joint_execution_shows_both_proposals_and_keeps_the_one_that_lost(new_run):
    run = new_run()
    episode = until_asked(run, "joint")
    safest = run.scenario.road.actions[np.argmin(episode.outlook["risks"])]
    won = play(episode, safest)
    assert (won["actor"], won["agent"], won["executed"]) == ("person", "FASTER", safest) and "safer" in won["why"]
    episode = Episode(run, "joint", ConstantDriver("SLOWER"), 1)
    while episode.outlook["actor"] == "gate":  # some episodes begin where even slowing down is too risky
        play(episode)
        episode = Episode(run, "joint", ConstantDriver("SLOWER"), 1)
    lost = play(episode, "IDLE")
    assert (lost["actor"], lost["person"], lost["executed"]) == ("agent", "IDLE", "SLOWER")
    assert Recordings(run).replay(episode.file, 0)[0]["person"] == "IDLE"


def test_the_last_key_before_a_decision_counts_once(new_run):
    road = new_run().scenario.road

    @settings(max_examples=30, derandomize=True, deadline=None)
    @given(st.lists(st.integers(0, 4), min_size=1), st.sampled_from(["demonstrate", "intervention", "joint"]))
    def check(keys, mode):
        wheel = Wheel(road, mode)
        for key in keys:
            wheel.press(key)
        assert wheel.answer == keys[-1]
        wheel.decided()
        assert wheel.answer == (NO_ANSWER if mode == "joint" else road.actions.index("IDLE"))

    check()


def test_the_agent_learns_from_takeovers(own_run):
    run = hitl.load(own_run)
    episode = Episode(run, "intervention", run.agent, 1)
    while not episode.result and episode.count < 8:
        play(episode, "SLOWER")

    def liking(agent):
        seen = agent.network.obs_to_tensor(agent.observe(episode.steps.scene[episode.steps.decisions]))[0]
        return agent.learner.preferences(seen).log_softmax(dim=1)[:, run.scenario.road.actions.index("SLOWER")].mean()

    assert liking(corrected_agent(run)) > liking(run.agent)


def test_a_mark_is_a_label_on_its_own_sample_and_is_no_answer_to_the_flagged_ones(new_run):
    run = new_run(labels={"labeller": "file"})
    episode, recordings = Episode(run, "demonstrate", None, 1), Recordings(run)
    play(episode, "FASTER")
    mark = Mark(type="mark", file=episode.file, row=0)
    for each in (mark, mark.model_copy(update={"explanation": "too fast", "category": "other"}), mark):
        recordings.mark(each, "P01")
    (label,), (task,) = run.labels.labels(), run.tasks()
    assert (label.verdict, label.categories, label.explanation) == ("bad", ("other",), "too fast")
    assert (task.sample_id, task.action, len(task.clip().poses)) == (label.sample_id, "FASTER", 2)
    assert not recordings.unmark(Unmark(type="unmark", file=episode.file), "P02")
    for unmarker, moment in ((recordings, {}), (Recordings(run), {"file": episode.file, "row": 0})):
        assert unmarker.unmark(Unmark(type="unmark", **moment), "P01") and run.labels.labels() == []
        assert run.labels.restore() and run.labels.labels() == [label]
    flagged = run.samples()
    flagged.ids[0] = "r1-0-faster"
    flagged.save(run.path / "samples" / "001.parquet")
    assert not gather_labels(run)
    for wrong in ({"file": "../run.json"}, {"row": 1}, {"category": "nonsense"}):
        with pytest.raises(HitlError):
            recordings.mark(mark.model_copy(update=wrong), "P01")


@pytest.mark.parametrize(
    ("road", "words"),
    [
        ("merge", "Get past the merging traffic, to the pale stretch of road, within 40 s."),
        ("roundabout", "Cross the roundabout, to the pale stretch of road, within 11 s."),
        ("exit", "Take the exit on the right, to the pale stretch of road, within 18 s."),
    ],
)
def test_each_road_names_its_goal_and_its_time_limit(new_run, road, words):
    assert task_caption(new_run(scenario={"name": road}).scenario) == words


def test_a_stored_journal_is_listed_whole_and_what_was_learned_cannot_be_discarded(tmp_path):
    stored_run = Path(__file__).parents[1] / "storage/stored_runs/format-1-people"
    run = hitl.load(shutil.copytree(stored_run, tmp_path / "old"))
    recordings, stored = Recordings(run), (run.path / "cockpit.sqlite").read_bytes()
    (shown,), (supervised,) = (recordings.episodes(f"{verb} by people") for verb in ("Demonstrated", "Supervised"))
    assert (shown["name"], supervised["name"], supervised["decisions"]) == ("Episode 1", "Episode 2", 9)
    assert [mark["row"] for mark in recordings.marks(shown["file"], shown["participant"])] == [8]
    for file in (shown["file"], supervised["file"], "demonstrations/simulated.parquet"):
        with pytest.raises(HitlError, match=r"already been trained|from the cockpit"):
            recordings.discard(file)
    assert (run.path / "cockpit.sqlite").read_bytes() == stored


def test_trust_is_summed_up_by_participant(new_run):
    run = new_run()
    assert trust_by_participant(run.path) == []
    journal = Journal(run.path)
    assert Session(journal, "Never drove").id
    for seconds, score in ((0.5, 2), (1.5, 5)):
        session = Session(journal, "P01")
        episode = Episode(run, "intervention", ConstantDriver("IDLE"), session.id)
        for waited, timed in ((seconds, True), (0.1, False), (COUNTDOWN, True)):  # answered, paused, too late
            session.ask(episode, "why").timed = timed
            session.wait(waited)
            session.take_over(episode, 1.0, 0.0)
        session.answer({QUESTIONS[0]: score, QUESTIONS[1]: None})
    expected = {"sessions": 2, "unasked_takeovers": 2, "requests": 6, "mean_reaction_time": 1.0}
    assert trust_by_participant(run.path) == [{"participant": "P01", "scores": {QUESTIONS[0]: 3.5}, **expected}]
    lines = (run.path / "reaction_times.csv").read_text().splitlines()
    assert [line.split(",")[:2] for line in lines] == [["seconds", "participant"], ["0.500", "P01"], ["1.500", "P01"]]
    session.rename("P02")
    lines = (run.path / "reaction_times.csv").read_text().splitlines()
    assert [line.split(",")[:2] for line in lines[1:]] == [["0.500", "P01"], ["1.500", "P02"]]
    assert [each["mean_reaction_time"] for each in trust_by_participant(run.path)] == [0.5, 1.5]
    assert Session(journal, "p02").participant == "P02"
    with pytest.raises(HitlError, match="participant's name"):
        Session(journal, "=1+1")
