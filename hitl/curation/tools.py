"""Curating images: which are novel, and how two sets differ, in words."""

import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hitl.annotation.images.differences import benchmark
from hitl.annotation.images.differences.search import DifferenceSearch, compare, compare_facts
from hitl.annotation.images.inputs.patches import annotated_patches, detected_patches
from hitl.annotation.images.inputs.subsets import select
from hitl.annotation.images.models.embedding import Embedded, embed_images
from hitl.annotation.images.models.encoder import ImageEncoder, load_encoder
from hitl.annotation.images.models.generators import Generator, load_generator
from hitl.annotation.images.novelty import explanations
from hitl.annotation.images.novelty import scores as scoring
from hitl.annotation.images.pictures import Images, Picture, gather
from hitl.annotation.images.results import Differences, NovelImage, Novelty
from hitl.annotation.images.vocabulary import Vocabulary
from hitl.core.errors import HitlError, unknown
from hitl.core.progress import progress
from hitl.storage.folder import Folder
from hitl.world_model.defaults import IMAGE_MODEL

METHODS = ("surprise", "clusters")
MAX_TILES = 6

log = logging.getLogger(__name__)


def open_images(images: Images, subset: str, trust: bool = False) -> list[Picture]:
    """The pictures in a folder or a list, or the scenes that 'RUN:SUBSET' names. A bare RUN means its `subset`."""
    if isinstance(images, str | Path):
        folder, _, named = str(images).rpartition(":")
        for path, wanted in ((Path(images), subset), (Path(folder or images), named)):
            if Folder.is_run(path):
                # These load the simulator and the agents, which folders of images do without.
                from hitl.curation.run_scenes import run_scenes
                from hitl.storage.run import StoredRun

                return run_scenes(StoredRun.at(path, trust=trust), wanted)
    return gather(images)


def select_images(
    images: Images,
    *,
    boxes: str | Path | None = None,
    detector: str | None = None,
    red_box: bool = False,
    metadata: str | Path | None = None,
    where: Sequence[str] = (),
) -> list[Picture]:
    """The images, or patches of the objects in them, that meet every condition in `where`.

    Objects come from the annotations at `boxes` or from a transformers `detector`. A condition is 'class=car,van', or
    names a column of the `metadata` table: 'city=Boston', 'speed>10'.
    """
    if boxes and detector:
        raise HitlError("Give --boxes or --detector, not both.")
    if red_box and not (boxes or detector):
        raise HitlError("--red-box marks objects, so it needs --boxes or --detector.")
    pictures = open_images(images, "flagged")
    if boxes:
        pictures = annotated_patches(pictures, Path(boxes), red_box)
    elif detector:
        pictures = detected_patches(pictures, detector, red_box)
    return select(pictures, [where] if isinstance(where, str) else where, Path(metadata) if metadata else None)


def find_novel(
    images: Images,
    *,
    reference: Images | None = None,
    method: str = "surprise",
    threshold: float | None = None,
    tiles: int = 1,
    batch: int = 0,
    generate: int = 0,
    resamples: int = 3,
    generator: str | Generator | None = None,
    model: str | ImageEncoder = IMAGE_MODEL,
    scheduler: str | None = None,
    seed: int = 0,
) -> Novelty:
    """Rank every image by how unlike the others, or the `reference`, it is, and say why.

    `method` 'clusters' is the novelty paper's Algorithm 1, and its `threshold` is in radians. `tiles` also compares
    that many parts across and down. `batch` chooses so many varied images to label. The `generate` most novel images
    are explained by Algorithm 2, with a consensus over `resamples`.
    """
    _check_novelty(method, threshold, tiles, alone=reference is None)
    if min(batch, generate, seed, resamples - 1) < 0:
        raise HitlError("--batch, --generate and --seed must be at least 0, and --resamples at least 1.")
    pictures = open_images(images, "flagged")
    known_pictures = None if reference is None else open_images(reference, "flagged")
    pool = embed_images(pictures, model, scheduler)
    known = None if known_pictures is None else embed_images(known_pictures, model, scheduler)
    vocabulary = Vocabulary(load_encoder(model))
    if method == "clusters":
        scores = scoring.algorithm_1(pool.meaning, threshold)
    else:
        values = _surprise(pool, known, vocabulary, tiles, scheduler)
        scores = scoring.NoveltyScores(
            values, scoring.OUTLIER if threshold is None else threshold, scoring.groups(pool.meaning)
        )
    order = np.argsort(-scores.values, kind="stable")
    ranked, values, clusters = pool.take(order), scores.values[order], scores.clusters[order]
    if _described(pictures, known_pictures or ()):
        reasons = explanations.from_facts(ranked.pictures, known_pictures or pictures)
    else:
        reasons = explanations.from_vocabulary(ranked, known, vocabulary)
        novel = np.flatnonzero(values > scores.threshold)[: explanations.MAX_TURNED].tolist()
        turned = explanations.from_turning(ranked, novel, known, lambda copies: embed_images(copies, model, scheduler))
        reasons = [turned.get(row, reason) for row, reason in enumerate(reasons)]
    rows = [
        NovelImage(picture.name, value, value > scores.threshold, reason, cluster)
        for picture, value, reason, cluster in zip(
            ranked.pictures, values.tolist(), reasons, clusters.tolist(), strict=True
        )
    ]
    chosen = scoring.varied_batch(ranked.meaning, values, batch, known.meaning if known else None)
    skipped = [*pool.skipped, *(known.skipped if known else ())]
    result = Novelty(rows, method, scores.threshold, [rows[row].path for row in chosen], skipped, ranked, known)
    if generate:
        return _with_algorithm_2(result, generate, resamples, load_generator(generator), vocabulary, seed)
    return result


def describe_differences(
    target: Images,
    reference: Images,
    *,
    proposer: str = "vocabulary",
    ranker: str = "contrast",
    hypotheses: Sequence[str] = (),
    top: int = 10,
    rounds: int = 3,
    sample: int | None = None,
    generator: str | Generator | None = None,
    model: str | ImageEncoder = IMAGE_MODEL,
    scheduler: str | None = None,
    seed: int = 0,
) -> Differences:
    """The `top` things that are more true of `target` than of `reference`, each with a test of significance.

    `proposer` is 'vocabulary', or one of the paper's: 'images', 'captions', 'features' or 'single-stage'. Those show
    the `generator` `sample` images of each set in each of `rounds`. Your own `hypotheses` replace the proposer.
    `ranker` is 'contrast' or the paper's 'auroc'. For two sets of a run's scenes the vocabulary is that of their true
    descriptions, `hypotheses` must be among those, and no model is loaded.
    """
    search = DifferenceSearch(proposer, ranker, hypotheses, top, rounds, sample, seed)
    sets = open_images(target, "exploration"), open_images(reference, "exploration")
    if (proposer == "vocabulary" or hypotheses) and _described(*sets):
        from hitl.curation.run_scenes import read_hypothesis

        given = {words: read_hypothesis(words) for words in hypotheses}
        return Differences(*compare_facts(*sets, search, given), [], *sets)
    first, second = (embed_images(pictures, model, scheduler) for pictures in sets)
    found, tried = compare(first, second, Vocabulary(load_encoder(model)), load_generator(generator), search)
    return Differences(found, tried, [*first.skipped, *second.skipped], first.pictures, second.pictures)


def benchmark_differences(
    pairs: Iterable[benchmark.SetPair],
    *,
    purity: float = 1.0,
    concentration: float = 1.0,
    repeats: int = 3,
    judge: str | Generator | None = None,
    seed: int = 0,
    **options: Any,
) -> benchmark.Accuracy:
    """Acc@1 and Acc@5 of `describe_differences(**options)` by the set-difference paper's protocol.

    A `judge` model scores each hypothesis 0, 0.5 or 1. Without one, the pairs' keywords decide.
    """

    def describe(target: list[Picture], reference: list[Picture]) -> list[str]:
        return [found.text for found in describe_differences(target, reference, seed=seed, **options).hypotheses]

    scorer = benchmark.keyword_judge if judge is None else benchmark.model_judge(load_generator(judge))
    settings: dict[str, Any] = {"purity": purity, "concentration": concentration, "repeats": repeats, "seed": seed}
    return benchmark.accuracy(pairs, describe, scorer, **settings)


def _described(*sets: Sequence[Picture]) -> bool:
    return all(picture.facts for pictures in sets for picture in pictures)


def _check_novelty(method: str, threshold: float | None, tiles: int, alone: bool) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if threshold is not None and not 0 <= threshold < math.inf:
        raise HitlError("--threshold must be a number, at least 0.")
    if not 1 <= tiles <= MAX_TILES:
        raise HitlError(f"--tiles must be from 1 to {MAX_TILES}.")
    if method == "clusters" and (tiles > 1 or not alone):
        raise HitlError("The clusters method takes neither --reference nor --tiles. Use the default method for those.")


def _surprise(
    pool: Embedded, known: Embedded | None, vocabulary: Vocabulary, tiles: int, scheduler: str | None
) -> np.ndarray:
    """With tiles, half the score is theirs. Each is compared with the tiles at the same place in the other images."""

    def at(place: int, images: Embedded) -> Embedded:
        return embed_images([p.tiles(tiles)[place] for p in images.pictures], vocabulary.encoder, scheduler)

    whole = scoring.surprise(pool, known, vocabulary.concepts)
    if tiles == 1:
        return whole
    places = range(tiles**2)
    parts = [scoring.surprise(at(k, pool), at(k, known) if known else None, vocabulary.concepts) for k in places]
    return (whole + np.mean(parts, axis=0)) / 2


def _with_algorithm_2(
    result: Novelty, count: int, resamples: int, generator: Generator, vocabulary: Vocabulary, seed: int
) -> Novelty:
    rng, rows, pool = np.random.default_rng(seed), list(result.images), result.reference or result.embedded
    clusters = scoring.groups(pool.meaning) if result.reference else np.array([row.cluster for row in rows])
    ordinary = np.ones(len(pool), bool) if result.reference else np.array([not row.novel for row in rows])
    with progress("Explaining", min(count, len(rows))) as advance:
        for rank, picture in enumerate(result.embedded.pictures[:count]):
            others = ordinary & np.array([other is not picture for other in pool.pictures])
            members = explanations.largest_clusters(pool.pictures, clusters, others)
            answers = [explanations.algorithm_2(picture, members, generator, rng) for _ in range(resamples)]
            if agreed := explanations.consensus(answers, result.embedded.meaning[rank], pool.meaning, vocabulary):
                rows[rank] = replace(rows[rank], explanation=agreed, generated=True)
            else:
                log.info(
                    "The embeddings bear out nothing generated for %s, so the vocabulary explains it.", picture.name
                )
            advance(1)
    return replace(result, images=rows)
