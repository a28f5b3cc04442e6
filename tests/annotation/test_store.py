import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl import HitlError
from hitl.annotation.labels import votes
from hitl.annotation.labels.conflicts import open_conflicts, settle
from hitl.annotation.labels.records import Annotation, Label, Sync
from hitl.annotation.labels.store import SIMULATED, Changes, LabelStore

FIRST = Annotation("s1", "bad", ("other",), "too close", "1", 2.0, "2026-01-01T10:00:00", "2026-01-01T10:00:00")
EDITED = replace(FIRST, verdict="good", explanation=None, updated="2026-01-01T11:00:00")


@pytest.fixture
def store(tmp_path):
    return LabelStore(tmp_path / "labels.sqlite")


def test_edits_and_deletions_are_followed_and_remembered(store):
    assert store.mirror("studio", [FIRST]) == Changes(added=1)
    assert not store.mirror("studio", [FIRST])
    assert store.mirror("studio", [EDITED]) == Changes(edited=1)
    assert store.labels() == [Label("s1", "good")]
    assert store.mirror("studio", []) == Changes(deleted=1)
    assert store.labels() == []
    assert [event.change for event in store.history()] == ["added", "edited", "deleted"]
    assert store.history()[0].annotation == FIRST


def test_an_export_of_a_synced_annotation_counts_once_and_never_undoes_an_edit(store):
    store.add("export.csv", [FIRST])
    store.mirror("studio", [FIRST])
    assert (store.agreement(), store.seconds_spent()) == (None, 2)
    store.mirror("studio", [EDITED])
    assert not store.add("export.csv", [FIRST])
    assert store.labels() == [Label("s1", "good")]
    store.mirror("studio", [])
    assert store.labels() == []


def test_first_users_of_two_servers_are_two_people(store):
    store.add("export.json", [FIRST])
    store.add("export.json", [replace(EDITED, key="2026-02-02T10:00:00")])
    assert store.conflicts() == ["s1"]
    assert store.labels() == [Label("s1", "bad", ("other",), "too close")]


def test_a_person_outranks_the_simulated_labeller(store):
    store.add(SIMULATED, [Annotation("s1", "bad", seconds=9), Annotation("s2", "bad")])
    store.mirror("studio", [EDITED])
    assert [label.verdict for label in store.labels()] == ["good", "bad"]
    assert (store.conflicts(), store.seconds_spent()) == ([], 2)
    assert store.sources() == {SIMULATED: 1, "studio": 1}
    assert store.labelled_by_people() == {"s1"}


def test_the_simulated_labels_decide_only_while_no_person_has_labelled(store):
    store.add(SIMULATED, [Annotation("s2", "bad")])
    store.add("mine", [Annotation("s1", "good")])
    assert store.deciding_labels() == [Label("s1", "good")]
    assert store.withdraw(lambda source, annotation: True) == Changes(deleted=1)
    assert store.deciding_labels() == [Label("s2", "bad")]


def test_restoring_undoes_the_last_loss_or_goes_back_to_a_change(store):
    store.add("mine", [Annotation("s1", "bad"), Annotation("s2", "bad")])
    store.add("mine", [Annotation("s1", "good"), Annotation("s3", "good")])
    store.withdraw(lambda source, annotation: annotation.sample_id != "s3")
    assert store.restore() == Changes(added=2)
    assert [label.verdict for label in store.labels()] == ["good", "bad", "good"]
    assert store.restore(before=3) == Changes(edited=1)
    assert [label.verdict for label in store.labels()] == ["bad", "bad", "good"]
    assert store.sources() == {"mine": 3}


def test_an_answer_restored_after_label_studio_deleted_it_outlasts_the_next_sync(store):
    store.add("file:export.json", [FIRST])
    store.mirror("studio:mine", [FIRST])
    store.mirror("studio:mine", [])
    store.restore()
    store.mirror("studio:mine", [])
    assert store.annotations() == [FIRST]


def test_a_withdrawal_recorded_under_another_import_is_restored_to_its_owner(store):
    store.add("file:ann", [Annotation("s1", "bad")])
    store.add("file:bob", [Annotation("s1", "bad")], withdraw=lambda source, annotation: True)
    with closing(sqlite3.connect(store.path)) as database, database:
        database.execute("UPDATE history SET source = 'file:bob' WHERE change = 'deleted'")
    store.restore()
    assert store.sources() == {"file:ann": 1, "file:bob": 1}


def test_one_persons_last_answer_counts_in_whichever_project_it_was_given(store):
    later = replace(EDITED, key="2026-01-02T10:00:00", updated="2026-01-02T10:00:00")
    store.mirror("studio:first", [later, FIRST])
    assert (store.labels(), store.agreement()) == ([Label("s1", "good")], None)
    store.mirror("studio:second", [replace(FIRST, key="2026-01-03T10:00:00", updated="2026-01-03T10:00:00")])
    for source in ("studio:first", "studio:second"):
        store.remember_sync(source, Sync("", "", {"1": "ann@example.com"}, {}))
    assert ([label.verdict for label in store.labels()], store.agreement()) == (["bad"], None)


def test_a_sync_undoes_no_withdrawal_until_the_answer_is_edited(store):
    store.mirror("studio:mine", [FIRST])
    store.withdraw(lambda source, annotation: True)
    assert not store.mirror("studio:mine", [FIRST])
    assert store.mirror("studio:mine", [EDITED]) == Changes(added=1)


def test_a_settlement_outranks_the_majority_and_keeps_the_words_of_its_side(store):
    for name, verdict in [("ann", "bad"), ("bob", "bad"), ("eve", "good")]:
        store.add(f"file:{name}", [Annotation("s1", verdict, explanation=f"{name} thinks so")])
    (conflict,) = open_conflicts(store)
    assert conflict.answers[2].in_words() == 'eve: good, "eve thinks so"'
    agreement = store.agreement()
    settle(store, "s1", "good")
    assert store.deciding_labels() == [Label("s1", "good", (), "eve thinks so")]
    assert (open_conflicts(store), store.agreement()) == ([], agreement)
    with pytest.raises(HitlError, match="nothing to settle"):
        settle(store, "s2", "good")


def test_a_bad_batch_adds_nothing(store):
    with pytest.raises(HitlError, match="maybe"):
        store.add("mine", [FIRST, Annotation("s2", "maybe")])
    assert store.labels() == []


def test_a_damaged_file_is_left_alone(store):
    store.path.write_text("not a database, but somebody's notes")
    with pytest.raises(HitlError, match="Cannot use the labels"):
        store.add("mine", [FIRST])
    assert store.path.read_text().endswith("notes")


def test_agreement_on_a_table_worked_by_hand():
    pairs = zip("0100000010", "1110010000", strict=True)
    answers = [Annotation(f"s{i}", "bad" if x == "1" else "good") for i, pair in enumerate(pairs) for x in pair]
    agreement = votes.agreement(answers)
    assert (agreement.samples, agreement.observed) == (10, pytest.approx(0.6))
    assert agreement.alpha == pytest.approx(1 - 19 * 4 / (14 * 6))


def test_processes_write_at_once(store):
    script = (
        "import sys; from hitl.annotation.labels.store import *\n"
        "for i in range(20): LabelStore(sys.argv[1]).add(sys.argv[2], [Annotation(f's{i}', 'bad')])"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, store.path, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert store.sources() == {"a": 20, "b": 20, "c": 20}


ANSWERS = st.builds(
    Annotation, st.sampled_from("abc"), st.sampled_from(["good", "bad"]), annotator=st.sampled_from("12")
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(ANSWERS, unique_by=lambda a: (a.sample_id, a.annotator)), min_size=1, max_size=4))
def test_only_the_last_mirrored_state_counts(tmp_path_factory, states):
    store = LabelStore(tmp_path_factory.mktemp("store") / "labels.sqlite")
    for state in states:
        store.mirror("studio", state)
    assert store.labels() == votes.merge(states[-1])
