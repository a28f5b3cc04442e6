import json
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hitl
from hitl.annotation.labels.records import Annotation
from hitl.core.page import percent
from hitl.report.contrasts import SceneSet, contrast
from hitl.report.lessons import lessons_of
from hitl.storage.journal import Journal
from hitl.storage.overrides import explained_overrides
from hitl.storage.phases import read_phases
from hitl.world_model.language.descriptions import CLAUSES
from hitl.world_model.predictor.reasons import Example

MARKUP = "</script><img src=x onerror=alert(1)><b>bold</b>"


def variant(run, path, **changes):
    """A copy of a run that claims other settings."""
    shutil.copytree(run, path)
    manifest = json.loads((path / "run.json").read_text())
    manifest["settings"] |= changes
    (path / "run.json").write_text(json.dumps(manifest))
    return path


def test_the_page_opens_with_each_rule_beside_peoples_words_and_a_clip(own_run, show):
    run = hitl.load(own_run)
    left = {task.sample_id: task.facts["lane"] == 0 for task in run.tasks()[:60]}
    words = [f"Stay out of the left lane {MARKUP}", "Hogging the overtaking lane", "The left lane is for passing"]
    said = {sample: words[place % 3] if bad else "Nothing wrong" for place, (sample, bad) in enumerate(left.items())}
    run.labels.add("file:ann", [Annotation(s, "bad" if left[s] else "good", (), said[s]) for s in left])
    assert lessons_of(run).outdated
    run.advance("fit")
    hitl.report_runs(own_run)
    page = show(own_run / "report.html")
    assert page.locator("h2").first.inner_text() == "What the car was taught"
    rule = page.locator(".lessons article").first
    assert all(text in rule.inner_text() for text in ("Avoid: in the leftmost lane", "In your words", "ann", *words))
    assert "Nothing wrong" not in rule.inner_text() and rule.get_by_label("Driving clip").is_visible()
    assert left[rule.locator("figcaption").inner_text().partition(":")[0]]
    assert "have changed" in page.inner_text("header")  # the rules are new, but the agent and its results are not
    assert "simulated" not in page.inner_text(".lessons") and "have changed" not in page.inner_text(".lessons")


def test_the_page_shows_the_run_and_keeps_peoples_words_as_text(own_run, show):
    run, journal = hitl.load(own_run), Journal(own_run)
    sample = run.tasks()[0].sample_id
    answers = [Annotation(sample, "bad", (MARKUP,), MARKUP, "a", 50), Annotation(sample, "good", (), None, "b", 40)]
    run.labels.add("file", answers)
    session = journal.add("sessions", {"participant": MARKUP})
    journal.add("answers", {"session": session, "question": "I trust it.", "score": 4})
    summary = hitl.report_runs(own_run)
    page = show(own_run / "report.html")
    text = page.inner_text("body")
    for words in ("simulated driver", "people, by file (1)", "compiled back end", "1.5 minutes", "b (file): good"):
        assert words in text
    assert f"{MARKUP}\t1\t4.0" in text and page.locator(".card > .pair figure > svg").count() == 12
    for row in summary["evaluation"]:
        assert f"{row['crashes']}\xa0of\xa0{row['episodes']}\t{percent(row['crash_rate'])}" in text
    figure = json.loads(page.get_attribute("[aria-label^='Crashes so far']", "data-figure"))
    assert figure["data"][-1]["y"][-1] == summary["demonstration"]["crashes"] + summary["exploration"]["crashes"]


def test_an_override_is_explained_by_the_predictor_of_its_round(own_run):
    run = hitl.load(own_run)
    for number, file in enumerate(sorted(own_run.glob("rounds/*/predictor.json")), 1):
        stored = json.loads(file.read_text())
        stored["examples"] = [
            Example(*each)._replace(explanation=f"said in round {number}") for each in stored["examples"]
        ]
        file.write_text(json.dumps(stored))
    quoting = [each for each in explained_overrides(run, read_phases(run), 40) if "said in" in each.reason]
    assert len({each.round for each in quoting}) > 1
    assert all(f"said in round {each.round}" in each.reason and each.proposed != each.executed for each in quoting)


def test_tensorboard_reads_the_logs_and_resuming_leaves_them_the_same(own_run):
    summary = hitl.report_runs(own_run)
    file = own_run / "tensorboard" / "events.out.tfevents.hitl"
    unbroken, events = file.read_bytes(), EventAccumulator(str(file.parent)).Reload()
    last = events.Scalars("exploration/crashes")[-1]
    assert (last.step, last.value) == (summary["exploration"]["steps"], summary["exploration"]["crashes"])
    assert sum(event.value for event in events.Scalars("round/overrides")) == summary["exploration"]["overrides"]
    shutil.move(own_run / "rounds" / "002", own_run / "later")
    assert hitl.report_runs(own_run)["status"] == "unfinished" and file.read_bytes() != unbroken
    shutil.move(own_run / "later", own_run / "rounds" / "002")
    hitl.train(own_run)
    assert file.read_bytes() == unbroken
    for live in file.parent.glob("*.00?.*"):  # runs of format 1 have none
        live.unlink()
    hitl.report_runs(own_run)
    remade = EventAccumulator(str(file.parent)).Reload().Scalars("exploration/crashes")[-1]
    assert (remade.step, remade.value) == (last.step, last.value)


def test_a_run_with_only_demonstrations_has_a_report(own_run):
    for folder in ("rounds", "samples"):
        shutil.rmtree(own_run / folder)
    (own_run / "labels.sqlite").unlink()
    hitl.report_runs(own_run)
    assert "has not been evaluated yet" in (own_run / "report.html").read_text(encoding="utf-8")


def test_runs_are_compared_in_groups_of_seeds(quick_run, tmp_path, show):
    runs = tmp_path / "runs"
    for seed, earned in enumerate((20.0, 30.0)):
        file = max(variant(quick_run, runs / f"a{seed}", seed=seed).glob("rounds/*/evaluation.json"))
        stored = json.loads(file.read_text())
        stored["evaluation"][0] |= {"mean_return": earned, "crash_rate": 0.0}
        file.write_text(json.dumps(stored))
    variant(quick_run, runs / "b", labels={"categories": [MARKUP]})
    shutil.rmtree(variant(quick_run, runs / "c", seed=5) / "rounds")
    result = hitl.report_runs(runs, runs / "a0", out=tmp_path / "page.html")
    pair, single = (group["measures"] for group in result["groups"])
    assert pair["gate_on_mean_return"] == {"mean": 25.0, "interval": [20.0, 30.0]}
    assert pair["gate_on_crash_rate"]["widest_interval"][1] > 0 and single["gate_on_mean_return"]["interval"] is None
    assert result["unfinished"] == [str(runs / "c")]
    assert not any(finding["significant"] for finding in result["differences"][0]["findings"])
    assert MARKUP in show(tmp_path / "page.html").inner_text("body")


def test_a_page_never_replaces_another_kind_of_file(own_run):
    with pytest.raises(hitl.HitlError, match=r"ends in \.html"):
        hitl.report_runs(own_run, out=own_run / "labels.sqlite")


def episodes(rng, count, shift=0.0):
    """SceneSet that hardly change within an episode, which fools a test that takes them as independent."""
    chance = np.full(len(CLAUSES), 0.3)
    chance[0] += shift
    return SceneSet("", np.repeat(rng.random((count, len(CLAUSES))) < chance, 20, axis=0), np.repeat(range(count), 20))


def test_a_real_difference_is_named_and_chance_ones_are_not():
    rng = np.random.default_rng(0)
    assert contrast(episodes(rng, 60, 0.5), episodes(rng, 60)).in_words() == f"More often: {CLAUSES[0].text}."
    assert contrast(episodes(rng, 60), episodes(rng, 60, 0.5)).in_words() == f"Less often: {CLAUSES[0].text}."
    alarms = [contrast(episodes(rng, 15), episodes(rng, 40)).findings[0].significant for _ in range(100)]
    assert sum(alarms) <= 10


def test_rounding_hides_no_rare_event():
    assert [percent(value) for value in (0, 0.0002, 0.25, 0.9999)] == ["0.0%", "0.02%", "25.0%", "99.99%"]
