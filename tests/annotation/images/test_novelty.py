import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.annotation.images import neighbours
from hitl.annotation.images.models.embedding import Embedded, unit
from hitl.annotation.images.novelty import scores as scoring


@pytest.mark.parametrize("options", [{}, {"method": "clusters"}, {"tiles": 2}])
def test_the_odd_image_is_first_flagged_and_explained(encoder, paint, options):
    result = hitl.find_novel(paint("red", 40) + paint("green", 1), model=encoder, **options)
    first, scores = result.images[0], [image.score for image in result.images]
    assert (first.path, first.novel) == ("image 40", True)
    assert "green" in first.explanation
    assert len(scores) == 41
    assert scores == sorted(scores, reverse=True)
    assert sum(image.novel for image in result.images) <= 3


@pytest.mark.parametrize(("different", "copies"), [(1, 3), (3, 1)])
def test_copies_and_near_copies_of_an_odd_image_do_not_hide_it(encoder, paint, different, copies):
    result = hitl.find_novel(paint("red", 30) + paint("green", different) * copies, model=encoder)
    assert {image.path for image in result.images[:3] if image.novel} == {"image 30", "image 31", "image 32"}


def test_a_reference_decides_what_is_usual(encoder, paint):
    result = hitl.find_novel(paint("green", 5) + paint("red", 1), reference=paint("red", 30), model=encoder)
    assert [image.novel for image in result.images] == [True] * 5 + [False]


@pytest.mark.parametrize(("novel", "words"), [(30, "include every novel one"), (110, "100 of the 110 novel")])
def test_the_page_shows_every_novel_image_or_says_that_it_does_not(tmp_path, encoder, paint, novel, words):
    result = hitl.find_novel(paint("green", novel), reference=paint("red", 30), model=encoder)
    result.write_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count('id="rank-') == min(novel, 100)
    assert words in page


def test_a_batch_covers_every_kind(encoder, paint):
    result = hitl.find_novel(paint("red", 10) + paint("green", 10) + paint("blue", 10), batch=3, model=encoder)
    assert {int(path.split()[1]) // 10 for path in result.batch} == {0, 1, 2}


@pytest.mark.parametrize("method", ["surprise", "clusters"])
@pytest.mark.parametrize(("different", "copies"), [(1, 1), (2, 1), (3, 1), (1, 9)])
def test_tiny_pools_have_nothing_novel(tmp_path, encoder, paint, method, different, copies):
    result = hitl.find_novel(paint("red", different) * copies, method=method, batch=99, model=encoder)
    result.write_html(tmp_path / "page.html")
    assert len(set(result.batch)) == different * copies
    assert all(np.isfinite(image.score) and not image.novel for image in result.images)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 30), st.floats(0.05, 2))
def test_algorithm_1_calls_novel_exactly_the_images_left_alone(seed, count, threshold):
    scores = scoring.algorithm_1(unit(np.random.default_rng(seed).normal(size=(count, 4))), threshold)
    assert np.array_equal(scores.values > threshold, np.bincount(scores.clusters)[scores.clusters] == 1)


def test_approximate_neighbours_agree_with_exact_ones(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = unit(rng.normal(size=(1500, 128)) / np.arange(1, 129)).astype(np.float32)
    exact = neighbours.nearest(vectors, None, 1)
    assert np.array_equal(exact[:, 0], (vectors @ vectors.T - 2 * np.eye(1500)).argmax(axis=1))
    pytest.importorskip("faiss")
    monkeypatch.setattr(neighbours, "EXACT_PAIRS", 0)
    assert (neighbours.nearest(vectors, None, 1) == exact).mean() > 0.98
    copies = neighbours.nearest(np.tile(vectors[:100], (12, 1)), None, 3)
    assert (copies % 100 == np.arange(1200)[:, None] % 100).all()
    assert (copies != np.arange(1200)[:, None]).all()


@pytest.mark.parametrize(("answer", "kept"), [("It is green", True), ("It is red", False)])
def test_a_generated_explanation_stands_only_if_the_embeddings_agree(encoder, paint, endpoint, answer, kept):
    endpoint.answer = lambda parts: "A square." if parts[0]["type"] == "image_url" else answer
    images, generator = paint("red", 20) + paint("green", 1), hitl.Endpoint(endpoint.url, "any")
    first = hitl.find_novel(images, generate=1, generator=generator, model=encoder).images[0]
    assert first.generated == (first.explanation == answer) == kept
    assert "green" in first.explanation
    assert sum(parts[0]["type"] == "text" for parts in endpoint.messages) == 3


@pytest.mark.parametrize("options", [{"method": "cluster"}, {"tiles": 0}, {"threshold": float("nan")}, {"batch": -1}])
def test_bad_options_are_refused(encoder, paint, options):
    with pytest.raises(hitl.HitlError, match=next(iter(options))):
        hitl.find_novel(paint("red", 3), model=encoder, **options)


def embedded(meaning, *looks):
    return Embedded([None] * len(meaning), meaning, [unit(look) for look in looks])


def test_each_look_counts_and_one_glaring_concept_is_enough():
    rng = np.random.default_rng(0)
    meaning, first, second = rng.normal(size=(3, 200, 40)) + 3
    meaning[0, 7] += 9
    second[1] = rng.normal(size=40)
    scores = scoring.surprise(embedded(meaning, first, second), None, np.eye(40))
    assert set(np.flatnonzero(scores > scoring.OUTLIER + 1)) == {0, 1}


def test_new_images_like_the_reference_score_as_its_own_do():
    meaning, look = np.random.default_rng(0).normal(size=(2, 400, 150)) + 3
    scores = scoring.surprise(embedded(meaning[100:], look[100:]), embedded(meaning[:100], look[:100]), np.eye(150))
    assert abs(np.median(scores)) < 0.5
    assert (scores > scoring.OUTLIER).mean() < 0.03
