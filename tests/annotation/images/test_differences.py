import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import hitl
from hitl.annotation.images.differences import benchmark, rankers
from hitl.annotation.images.differences.proposers import statements
from hitl.annotation.images.pictures import Picture


@pytest.mark.parametrize("ranker", ["contrast", "auroc"])
def test_the_difference_is_first_significant_and_said_once(encoder, paint, ranker):
    found = hitl.describe_differences(paint("green", 15), paint("red", 15), ranker=ranker, model=encoder).hypotheses
    assert found[0].significant
    assert found[0].auroc == 1
    assert sum("green" in hypothesis.text.split() for hypothesis in found) <= 1


def test_a_phrase_that_only_fits_one_set_less_badly_is_not_significant(encoder, paint):
    phrases = encoder.phrases
    unlike_both = np.r_[-2, -1, 0, np.zeros(12)]
    encoder.phrases = lambda texts: np.where([["river" in text] for text in texts], unlike_both, phrases(texts))
    sets = paint("green", 15), paint("red", 15)
    green, river = hitl.describe_differences(*sets, hypotheses=["a river", "green"], model=encoder).hypotheses
    assert (green.significant, green.target_share, green.reference_share) == (True, 1, 0)
    assert (river.auroc, river.significant, river.target_share) == (1, False, 0)


def test_a_difference_in_a_few_images_is_found(encoder, paint):
    target = paint("green", 2) + paint("red", 98)
    first = hitl.describe_differences(target, paint("red", 100), model=encoder).hypotheses[0]
    assert "green" in first.text
    assert set(first.target_rows[:2]) == {0, 1}


def test_chance_is_seldom_significant_however_many_hypotheses_are_tried():
    rng = np.random.default_rng(0)
    halves = (np.split(rng.exponential(size=(40, 200)), [12]) for _ in range(100))
    assert sum(rankers.adjusted_p_values(*sets, rng).min() <= rankers.LEVEL for sets in halves) <= 5


@settings(max_examples=20, derandomize=True, deadline=None)
@given(*[st.lists(st.integers(0, 5), min_size=1, max_size=12)] * 2)
def test_auroc_matches_scikit_learn(target, reference):
    expected = roc_auc_score([1] * len(target) + [0] * len(reference), target + reference)
    assert rankers.auroc(np.array(target), np.array(reference)) == pytest.approx(expected)


@pytest.mark.parametrize(("proposer", "shown"), [("images", 12), ("captions", 1), ("single-stage", 12)])
def test_generated_hypotheses_are_ranked_and_tested(encoder, paint, endpoint, monkeypatch, proposer, shown):
    monkeypatch.setenv("HITL_API_KEY", "secret")
    endpoint.answer = lambda parts: "Differences:\n1. A red square\n2. **A green square.**"
    options = {"proposer": proposer, "sample": 6, "generator": hitl.Endpoint(endpoint.url, "any"), "model": encoder}
    found = hitl.describe_differences(paint("green", 20), paint("red", 20), **options).hypotheses
    expected = [("A green square", True), ("A red square", False)]
    assert [(h.text, h.significant) for h in found] == (expected[::-1] if proposer == "single-stage" else expected)
    assert sum(part["type"] == "image_url" for part in endpoint.messages[0]) == shown
    assert {headers["Authorization"] for headers in endpoint.headers} == {"Bearer secret"}


@pytest.mark.parametrize(
    ("status", "proposer", "message"),
    [(401, "images", "HITL_API_KEY"), (200, "images", "proposed nothing"), (200, "features", "local")],
)
def test_an_unhelpful_endpoint_is_explained(encoder, paint, endpoint, status, proposer, message):
    endpoint.answer = lambda parts: "---"
    endpoint.status, generator = status, hitl.Endpoint(endpoint.url, "any")
    with pytest.raises(hitl.HitlError, match=message):
        hitl.describe_differences(
            paint("red", 2), paint("red", 2), proposer=proposer, generator=generator, model=encoder
        )


def test_replies_are_split_into_statements():
    assert statements("Here:\n- a bus\n\n2) 3 cars. It rains!\n---") == ["a bus", "3 cars", "It rains!"]


def test_pages_keep_text_as_text(tmp_path, encoder, paint):
    result = hitl.describe_differences(paint("green", 3), paint("red", 3), hypotheses=["<script>"], model=encoder)
    result.write_html(tmp_path / "page.html", "<b>")
    page = (tmp_path / "page.html").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert page.count("data:image/jpeg") == 6


def scenes(count, *facts, group=""):
    return [Picture("", b"", facts=frozenset(facts), group=group)] * count


def test_facts_that_go_together_are_merged():
    result = hitl.describe_differences(
        scenes(12, "is close", "brakes", "drives") + scenes(8, "drives"), scenes(20, "drives")
    )
    (found,) = result.hypotheses
    assert (found.text, found.paraphrases, found.significant, result.tried) == ("brakes", ("is close",), True, 3)


def test_one_episode_is_one_piece_of_evidence():
    target = scenes(12, "brakes", "drives", group="one episode") + scenes(8, "drives")
    assert not hitl.describe_differences(target, scenes(20, "drives")).hypotheses[0].significant


def test_purity_and_concentration_follow_the_paper():
    rng = np.random.default_rng(0)
    assert [sum(part) for part in benchmark.swap([1] * 40, [0] * 40, 0.5, rng)] == [30, 10]
    assert [sum(part) for part in benchmark.swap([1] * 40, [0] * 40, 0, rng)] == [20, 20]
    first, second = benchmark.dilute([[-1] * 50, [-2] * 3], range(180), 0.1, rng)
    assert (first.count(-1), len(first), second.count(-2), len(second)) == (10, 100, 3, 30)
    assert not set(first) & set(second)
    assert benchmark.dilute([[-1], [-2]], range(180), 0.01, rng) is None


def test_the_benchmark_averages_the_judge(encoder, paint, endpoint):
    pairs = [
        hitl.SetPair(paint("green", 5), paint("red", 5), word, [word], paint("red", 20)) for word in ("green", "x")
    ]
    assert hitl.benchmark_differences(pairs, concentration=0.5, repeats=1, model=encoder).at_1 == 0.5
    endpoint.answer = lambda parts: "Score: 0.5."
    judged = hitl.benchmark_differences(pairs[:1], judge=hitl.Endpoint(endpoint.url, "any"), repeats=1, model=encoder)
    assert (judged.at_1, judged.at_5) == (0.5, 0.5)
