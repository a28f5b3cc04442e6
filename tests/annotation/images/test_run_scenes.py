import json

import numpy as np
import pytest

import hitl


def test_bad_scenes_are_told_from_good_ones_in_words(quick_run, cli, tmp_path):
    done = cli("diff", f"{quick_run}:bad", f"{quick_run}:good", "--top", 2, "--json", cwd=tmp_path)
    first = json.loads(done.stdout)["hypotheses"][0]
    assert first["significant"]
    assert any(word in first["text"] for word in ("car ahead", "collision", "vehicle", "crashes"))
    assert "data:image/jpeg" in (tmp_path / "diff.html").read_text()


def test_a_hypothesis_about_scenes_is_tested_on_what_is_known_of_them(quick_run):
    sets = hitl.run_scenes(quick_run, "bad"), hitl.run_scenes(quick_run, "good")
    best = hitl.describe_differences(*sets).hypotheses[0]
    given = [f"The car is {best.text.upper()}.", "inside the junction", "braking and in the leftmost lane"]
    found = {h.text: h for h in hitl.describe_differences(*sets, hypotheses=given, model="unused").hypotheses}
    assert found[given[0]].significant
    assert found[given[0]].auroc == best.auroc
    assert found[given[1]].p_value == 1
    assert found[given[2]].paraphrases == ("in the leftmost lane", "slows down")
    with pytest.raises(hitl.HitlError, match="closest are: at high speed"):
        hitl.describe_differences(*sets, hypotheses=["at hihg speed"])


def test_a_run_does_not_differ_from_itself(quick_run):
    assert not hitl.describe_differences(quick_run, quick_run).hypotheses


def test_takeovers_are_apart_from_the_rest(quick_run):
    taken, rest = ({p.name for p in hitl.run_scenes(quick_run, subset)} for subset in ("takeovers", "unassisted"))
    assert taken
    assert not taken & rest


def test_scenes_are_drawn_embedded_and_explained_by_their_rare_facts(quick_run, encoder):
    scenes = hitl.run_scenes(quick_run, "good")[:20]
    assert not np.array_equal(scenes[0].open(), scenes[1].open())
    facts = {scene.name: scene.facts for scene in scenes}
    images = hitl.find_novel(scenes, model=encoder).images
    explained = [image for image in images if "nothing" not in image.explanation]
    assert explained
    assert all(set(image.explanation.split("; ")) <= facts[image.path] for image in explained)


def test_a_misspelt_subset_is_corrected(quick_run):
    with pytest.raises(hitl.HitlError, match="Did you mean 'takeovers'"):
        hitl.find_novel(f"{quick_run}:takeover")
