"""Embeds pictures and phrases through the cache, here or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image

from hitl.annotation.images.models.cache_keys import picture_keys
from hitl.annotation.images.models.encoder import ImageEncoder, OpenClip, load_encoder
from hitl.annotation.images.pictures import Images, Picture, Unreadable, gather
from hitl.core.cache import Cache
from hitl.core.cluster import dask_client
from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.world_model.defaults import IMAGE_MODEL

BATCH = 16

log = logging.getLogger(__name__)

Batch = list[tuple[bytes, Picture]]  # with cache keys
Outcomes = list[tuple[bytes, bytes | str]]  # by cache key: the packed vectors, or why there are none


@dataclass(frozen=True)
class Embedded:
    """Pictures and their unit vectors."""

    pictures: Sequence[Picture]
    meaning: np.ndarray  # (n, d), comparable with phrases
    looks: Sequence[np.ndarray]  # each (n, any), comparable with other pictures
    skipped: Sequence[tuple[str, str]] = ()  # the name of each picture left out, and why

    def __len__(self) -> int:
        return len(self.pictures)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Embedded":
        return Embedded([self.pictures[row] for row in rows], self.meaning[rows], [look[rows] for look in self.looks])


def embed_images(images: Images, model: str | ImageEncoder = IMAGE_MODEL, scheduler: str | None = None) -> Embedded:
    """Embed a folder or a list of images. Those that cannot be read are logged, listed in `skipped` and left out.

    With `scheduler`, the address of a Dask cluster, the workers are sent the images' bytes and do the encoding.
    """
    return _embed(gather(images), load_encoder(model), partial(_encode_all, scheduler=scheduler))


def embed_frames(frames: Sequence[Image.Image], model: str | ImageEncoder) -> np.ndarray:
    """A `FrameEncoder`, given the `model`. It shows no progress, as the gate calls it at every decision."""
    embedded = _embed(gather(frames), load_encoder(model), _encode_here)
    return unit(np.c_[embedded.meaning, embedded.looks[0]])


def _embed(
    pictures: Sequence[Picture], encoder: ImageEncoder, encode: Callable[[ImageEncoder, Batch], Iterator[Outcomes]]
) -> Embedded:
    cache, keys = Cache(f"images {encoder.name}"), picture_keys(pictures)
    found: dict[bytes | str, bytes | str | None] = {
        key: cache.get(key) if isinstance(key, bytes) else key for key in keys
    }
    missing = {key: p for key, p in zip(keys, pictures, strict=True) if isinstance(key, bytes) and not found[key]}
    for outcomes in encode(encoder, list(missing.items())):
        cache.put((key, outcome) for key, outcome in outcomes if isinstance(outcome, bytes))
        found.update(outcomes)
    return _assemble(pictures, [found[key] for key in keys])


def embed_phrases(phrases: Sequence[str], encoder: ImageEncoder) -> np.ndarray:
    """Unit vectors (n, d)."""
    cache = Cache(f"phrases {encoder.name}")
    found = {phrase: cache.get(phrase) or b"" for phrase in phrases}
    if missing := [phrase for phrase, packed in found.items() if not packed]:
        with progress("Embedding phrases", len(missing)) as advance:
            for start in range(0, len(missing), BATCH):
                batch = missing[start : start + BATCH]
                found.update(zip(batch, map(_pack, encoder.phrases(batch)), strict=True))
                cache.put((phrase, found[phrase]) for phrase in batch)
                advance(len(batch))
    return unit(np.array([np.frombuffer(found[phrase], np.float16) for phrase in phrases], np.float32))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _pack(vector: np.ndarray) -> bytes:
    if not np.isfinite(vector).all():
        raise HitlError("The encoder gave a vector that is not finite. Its weights may be damaged.")
    return unit(vector).astype(np.float16).tobytes()


def _pack_all(vectors: Sequence[np.ndarray]) -> bytes:
    """Their number and their lengths, and then the vectors."""
    return np.array([len(vectors), *map(len, vectors)], np.uint32).tobytes() + b"".join(map(_pack, vectors))


def _unpack_all(packed: Sequence[bytes]) -> Iterator[np.ndarray]:
    """Each kind of vector, (n, its length), from what `_pack_all` gave for n images."""
    count = int(np.frombuffer(packed[0], np.uint32, 1)[0])
    start = 4 * (1 + count)
    for length in np.frombuffer(packed[0], np.uint32, count, offset=4).tolist():
        yield unit(np.array([np.frombuffer(one, np.float16, length, start) for one in packed], np.float32))
        start += 2 * length


def _encode_all(encoder: ImageEncoder, missing: Batch, scheduler: str | None) -> Iterator[Outcomes]:
    if not missing:
        return
    results = _encode_on(scheduler, encoder, _batches(missing)) if scheduler else _encode_here(encoder, missing)
    with progress("Embedding images", len(missing)) as advance:
        for outcomes in results:
            advance(len(outcomes))
            yield outcomes


def _batches(missing: Batch) -> Iterator[Batch]:
    return (missing[start : start + BATCH] for start in range(0, len(missing), BATCH))


def _encode_here(encoder: ImageEncoder, missing: Batch) -> Iterator[Outcomes]:
    return (_encode(encoder, batch) for batch in _batches(missing))


def _encode(model: str | ImageEncoder, batch: Batch) -> Outcomes:
    images, outcomes = {}, Outcomes()
    for key, picture in batch:
        try:
            images[key] = picture.open()
            images[key].thumbnail((2048, 2048))  # bounds the memory of a batch; encoders look at far less
        except Unreadable as problem:
            outcomes.append((key, str(problem)))
    if images:
        for key, *vectors in zip(images, *load_encoder(model).images(list(images.values())), strict=True):
            outcomes.append((key, _pack_all(vectors)))
    return outcomes


def _encode_on(scheduler: str, encoder: ImageEncoder, batches: Iterator[Batch]) -> Iterator[Outcomes]:
    model = encoder.model if isinstance(encoder, OpenClip) else encoder  # by name, a worker loads it once
    with dask_client(scheduler) as client:
        from distributed import as_completed

        sent = ([(key, replace(picture, source=picture.content())) for key, picture in batch] for batch in batches)
        futures = (client.submit(_encode, model, batch, pure=False) for batch in sent)
        # A few batches wait for each thread, so that the whole folder is never in memory.
        running = as_completed(list(islice(futures, 2 * sum(client.nthreads().values()) + 1)), loop=client.loop)
        for future in running:
            yield future.result()
            running.update(list(islice(futures, 1)))


def _assemble(pictures: Sequence[Picture], outcomes: Sequence[bytes | str | None]) -> Embedded:
    pairs = list(zip(pictures, outcomes, strict=True))
    skipped = [(picture.name, outcome) for picture, outcome in pairs if isinstance(outcome, str)]
    for name, reason in skipped:
        log.warning("Skipped %s: %s.", name, reason)
    packed = [outcome for outcome in outcomes if isinstance(outcome, bytes)]
    if not packed:
        raise HitlError(f"None of the images can be read. The first is {skipped[0][0]}: {skipped[0][1]}.")
    meaning, *looks = _unpack_all(packed)
    return Embedded([picture for picture, outcome in pairs if isinstance(outcome, bytes)], meaning, looks, skipped)
