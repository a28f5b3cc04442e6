"""The figures in docs/curation.md. Usage: python experiments/images.py PART [--data FOLDER]

The data folder has a manifest.json of labelled images, novelty pools and set pairs. The 'further' pools and pairs
are made here from its labels and by altering images; they served as a check on defaults chosen with the others.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cyclopts import App
from PIL import Image, ImageFilter

import hitl
from hitl.annotation.images.differences import benchmark
from hitl.annotation.images.models.cache_keys import picture_key
from hitl.annotation.images.models.embedding import _pack, _pack_all, embed_phrases, unit
from hitl.annotation.images.models.encoder import OpenClip, load_encoder
from hitl.annotation.images.novelty import scores as scoring
from hitl.annotation.images.novelty.explanations import NOTHING, from_turning, from_vocabulary
from hitl.annotation.images.pictures import Picture, gather, to_bytes
from hitl.annotation.images.vocabulary import Vocabulary
from hitl.core.cache import Cache
from hitl.curation.tools import _surprise
from hitl.world_model.defaults import IMAGE_MODEL

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "images"
CYCLIST, PEDESTRIAN = ["cyclist", "bicycle"], ["pedestrian", "pedestrians", "people", "walking"]
ALTERATIONS: dict[str, tuple[Callable[[Image.Image], Image.Image], list[str]]] = {
    "blurred": (lambda image: image.filter(ImageFilter.GaussianBlur(4)), ["blurred", "blur"]),
    "grey": (lambda image: image.convert("L"), ["black and white"]),
    "foggy": (lambda image: Image.blend(image, Image.new("RGB", image.size, "silver"), 0.7), ["fog", "hazy"]),
}
ABSENT = [
    *("an elephant", "a rock", "a river", "a kangaroo", "a sailing boat", "a cactus", "a windmill", "a crocodile"),
    *("a birthday cake", "a campfire", "a rocket", "a flamingo", "a bathtub", "an iceberg", "a tractor", "a cow"),
    *("a pumpkin", "a ferris wheel", "a palm tree", "a fire engine"),
]
# Model-labelled from the phrases that came up: what is plainly in no street scene of the pack, and in no lamp.
NOT_IN_STREETS = re.compile(
    "storm|accident|animal|a cow|a fire|smoke|puddle|flooded|in ice|snow|wet surface|toll plaza|garage|skateboard"
    "|rendering|from above|indoors|blank|lying|at night|scooter|a train"
)
NOT_IN_LAMPS = re.compile("blue|white|upside|^(?!.*(light|signal|beacon|photo))")

app = App(result_action="return_value")


@dataclass(frozen=True)
class Pool:
    name: str
    base: list[Any]
    planted: list[Any]
    keywords: list[str]


class Pack:
    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, json.loads((folder / "manifest.json").read_text())

    def paths(self, names: list[str]) -> list[Path]:
        return [self.folder / name for name in names]

    def having(self, **labels: str) -> list[Any]:
        names = [name for name, own in self.manifest["images"].items() if labels.items() <= own.items()]
        return self.paths([names[index] for index in np.random.default_rng(0).permutation(len(names))])

    def altered(self, how: str) -> list[Image.Image]:
        return [ALTERATIONS[how][0](Image.open(path)) for path in self.having(kind="scene", light="day")[:20]]

    def pasted(self, paths: list[Path]) -> list[Image.Image]:
        """Each scene with a traffic light lying on the road, on 1% of its area."""
        scenes = [Image.open(path) for path in paths]
        for scene, light in zip(scenes, self.having(colour="red"), strict=False):
            scene.paste(Image.open(light).resize((28, 60)), (300, 260))
        return scenes

    def pools(self) -> list[Pool]:
        entries = self.manifest["novelty_pools"]
        return [Pool(e["name"], self.paths(e["base"]), self.paths(e["planted"]), e["keywords"]) for e in entries]

    def further_pools(self) -> list[Pool]:
        day, green, cars = (
            self.having(kind="scene", light="day")[20:],
            self.having(colour="green"),
            self.having(kind="car"),
        )
        return [
            *(Pool(f"day+{how}", day, self.altered(how), words) for how, (_, words) in ALTERATIONS.items()),
            Pool("nocyclist+pasted", self.pools()[3].base[10:], self.pasted(self.pools()[3].base[:10]), ["light"]),
            Pool("green+red", green, self.having(colour="red")[:20], ["red"]),
            Pool("green+yellow", green, self.having(colour="yellow")[:20], ["yellow"]),
            Pool("carcrop+cyclist", cars, self.having(kind="cyclist")[:20], CYCLIST),
            Pool("carcrop+pedestrian", cars, self.having(kind="pedestrian")[:20], PEDESTRIAN),
            Pool(
                "cyclistcrop+pedestrian", self.having(kind="cyclist"), self.having(kind="pedestrian")[:20], PEDESTRIAN
            ),
        ]

    def pairs(self) -> list[hitl.SetPair]:
        return [
            hitl.SetPair(
                self.paths(e["target"]),
                self.paths(e["reference"]),
                e["description"],
                e["keywords"],
                self.paths(e["dilution"]),
            )
            for e in self.manifest["set_pairs"]
        ]

    def further_pairs(self) -> list[hitl.SetPair]:
        def pair(name: str, target: list[Any], other: list[Any], keywords: list[str]) -> hitl.SetPair:
            return hitl.SetPair(target[:60], other[:30], name, keywords, other[30:])

        day, cars, walkers = (
            self.having(kind="scene", light="day")[20:],
            self.having(kind="car"),
            self.having(kind="pedestrian"),
        )
        dark = self.manifest["set_pairs"][0]["keywords"]
        return [
            *(pair(how, self.altered(how), day, words) for how, (_, words) in ALTERATIONS.items()),
            pair("cars", cars, walkers, ["car", "cars", "vehicle", "hatchback", "sedan"]),
            pair("pedestrians", walkers, cars, PEDESTRIAN),
            pair("cyclists", self.having(kind="cyclist"), cars, CYCLIST),
            pair("yellow lights", self.having(colour="yellow"), self.having(colour="green"), ["yellow"]),
            pair(
                "pedestrians at dusk",
                self.having(kind="pedestrian", light="dusk"),
                self.having(kind="pedestrian", light="day"),
                dark,
            ),
        ]


@app.command
def novelty(data: Path = DATA, tiles: bool = False, only: str = "", held_out: bool = False) -> None:
    """Plant one image at a time: its median rank, and how often it is flagged and rightly explained.

    The score's views were chosen on every other planted image. `held_out` plants only the rest.
    """
    pack, vocabulary = Pack(data), Vocabulary(load_encoder(IMAGE_MODEL))
    print(
        "pool | rank | flagged | others flagged | explained | Algorithm 1: rank | flagged | others flagged | tiled rank"
    )
    for pool in (pool for pool in pack.pools() + pack.further_pools() if re.search(only, pool.name)):
        base, trials = gather(pool.base), []
        for planted in gather(pool.planted)[1::2] if held_out else gather(pool.planted):
            result = hitl.find_novel([*base, planted])
            rank = [image.path for image in result.images].index(planted.name)
            right = any(word in result.images[rank].explanation for word in pool.keywords)
            flags = np.array([image.novel for image in result.images])
            paper = scoring.algorithm_1(result.embedded.meaning)
            alone = paper.values > paper.threshold
            tiled = np.full(len(flags), np.nan)
            if tiles:
                tiled = _surprise(result.embedded, None, vocabulary, 2, None)
            # Algorithm 1's rank is the size of its novel set at the threshold tuned on the answer.
            ranks = [(values >= values[rank]).sum() for values in (paper.values, tiled)]
            others = [np.delete(flagged, rank).mean() for flagged in (flags, alone)]
            trials.append([rank + 1, ranks[0], ranks[1], flags[rank], others[0], right, alone[rank], others[1]])
        (ours, theirs, with_tiles), rates = np.median(trials, axis=0)[:3], np.mean(trials, axis=0)[3:].round(3)
        print(pool.name, ours, *rates[:3], theirs, *rates[3:], with_tiles or "", sep=" | ", flush=True)


@app.command
def headings(data: Path = DATA) -> None:
    """How often a planted image's explanation names its oddity, has a plainly wrong phrase, or says nothing.

    The check on explanations was chosen on the even images, so the odd ones are the ones to report.
    """
    pack, vocabulary, found = Pack(data), Vocabulary(load_encoder(IMAGE_MODEL)), []
    day = pack.having(kind="scene", light="day")
    turned = Pool("day+turned", day[20:], [Image.open(path).rotate(180) for path in day[:12]], ["upside"])
    for pool in (*pack.pools(), *pack.further_pools(), turned):
        wrong = NOT_IN_LAMPS if pool.name.startswith(("red", "green")) else NOT_IN_STREETS
        texts = from_vocabulary(hitl.embed_images(pool.planted), hitl.embed_images(pool.base), vocabulary)
        for place, text in enumerate(texts):
            phrases = [] if text == NOTHING else text.split("; ")
            right = any(word in phrase for phrase in phrases for word in pool.keywords)
            found.append((place % 2, right, any(map(wrong.search, phrases)), not phrases))
    for half, name in enumerate(("even", "odd")):
        rows = np.array([row[1:] for row in found if row[0] == half])
        print("{}: of {}, {} name the oddity, {} are wrong, {} say nothing".format(name, len(rows), *rows.sum(axis=0)))


@app.command
def turning(data: Path = DATA, first: int = 3, count: int = 4) -> None:
    """What the check for turned images says of those, and of upright odd ones. Its limits came from the first three."""
    said, chosen = {"turned": Counter(), "upright": Counter()}, slice(first, first + count)
    for pool in Pack(data).pools():
        base = hitl.embed_images(pool.base[chosen.stop :])
        turned = [Image.open(path).rotate(90 * (1 + k % 3), expand=True) for k, path in enumerate(pool.base[chosen])]
        for name, images in (("turned", turned), ("upright", pool.planted[chosen])):
            found = from_turning(hitl.embed_images(images), range(count), base, hitl.embed_images)
            said[name].update(found.get(row, "not noticed") for row in range(count))
    print(*said.items(), sep="\n")


@app.command
def bursts(data: Path = DATA, size: int = 3) -> None:
    """Plant an image with those most like it, as neighbouring video frames are: its median rank among the pool's."""
    concepts = Vocabulary(load_encoder(IMAGE_MODEL)).concepts
    for pool in Pack(data).pools():
        images, count, ranks = hitl.embed_images(pool.base + pool.planted), len(pool.base), []
        for likeness in images.meaning[count:] @ images.meaning[count:].T:
            scores = scoring.surprise(images.take(np.r_[:count, count + np.argsort(-likeness)[:size]]), None, concepts)
            ranks.append(1 + (scores[:count] >= scores[count]).sum())
        print(pool.name, np.median(ranks), sep=" | ", flush=True)


@app.command
def differences(data: Path = DATA) -> None:
    """Acc@1 and Acc@5 by keywords, over the pairs that have enough dilution images."""
    pack, rng = Pack(data), np.random.default_rng(0)
    for name, pairs in (("manifest", pack.pairs()), ("further", pack.further_pairs())):
        for purity, concentration in ((1, 1), (0.5, 1), (1, 0.1), (1, 0.01)):
            usable = [
                p
                for p in pairs
                if benchmark.dilute([[0], [0]], range(len(gather(p.dilution or []))), concentration, rng)
            ]
            settings: dict[str, Any] = {"purity": purity, "concentration": concentration}
            repeats = 1 if purity == concentration else 15
            found = [
                hitl.benchmark_differences(usable, ranker=r, repeats=repeats, **settings) for r in ("contrast", "auroc")
            ]
            print(
                name,
                settings,
                f"{len(usable)} pairs",
                *(f"{a.at_1:.2f} / {a.at_5:.2f}" for a in found),
                sep=" | ",
                flush=True,
            )


@app.command
def significance(data: Path = DATA, splits: int = 50) -> None:
    """How often two random halves of one set, and the true pairs, are reported as different."""
    pack, rng, alarms = Pack(data), np.random.default_rng(0), 0

    def differ(target: Any, reference: Any) -> bool:
        return any(found.significant for found in hitl.describe_differences(target, reference).hypotheses)

    sets = [pack.having(kind=kind) for kind in ("scene", "light", "pedestrian", "car")]
    for paths in sets:
        for _ in range(splits):
            order = rng.permutation(len(paths))[: rng.choice([20, 60, 120, 300])]
            alarms += differ([paths[i] for i in order[::2]], [paths[i] for i in order[1::2]])
    print(f"random halves: {alarms} of {splits * len(sets)}")
    print(f"true pairs: {sum(differ(p.target, p.reference) for p in pack.pairs())} of {len(pack.pairs())}")


@app.command
def presence(data: Path = DATA) -> None:
    """How often things that are in no image, and the true difference, are called significant on small sets."""
    pack, fooled = Pack(data), 0
    scenes = pack.pairs()[2]
    sets = {
        "a street with a cyclist": gather(scenes.target)[::2][:24],
        "a street in daylight": gather(scenes.reference)[::2][:22],
        "a street at dusk": pack.having(kind="scene", light="dusk")[:24],
        "a green traffic light": pack.having(colour="green")[:20],
        "a red traffic light": pack.having(colour="red")[:20],
        "a yellow traffic light": pack.having(colour="yellow")[:16],
        "a cyclist": pack.having(kind="cyclist")[:20],
        "a pedestrian": pack.having(kind="pedestrian")[:20],
    }
    names = list(sets)
    pairs = [(names[a], names[b]) for a, b in ((0, 1), (1, 2), (2, 1), (3, 4), (4, 3), (5, 4), (6, 7), (7, 6))]
    for truth, other in pairs:
        result = hitl.describe_differences(sets[truth], sets[other], hypotheses=[truth, *ABSENT], top=99)
        passed = {found.text for found in result.hypotheses if found.significant}
        fooled += len(passed - {truth})
        print(truth, other, "found" if truth in passed else "missed", sorted(passed - {truth}), sep=" | ", flush=True)
    print(f"absent things: {fooled} of {len(pairs) * len(ABSENT)}")


@app.command
def proposers(
    data: Path = DATA, generator: str | None = None, rounds: int = 3, sample: int = 20, every: int = 1
) -> None:
    """The paper's proposers with its ranker, on every so many pairs."""
    for proposer in ("vocabulary", "images", "captions", "features", "single-stage"):
        options = {"proposer": proposer, "generator": generator, "rounds": rounds, "sample": sample, "ranker": "auroc"}
        print(proposer, hitl.benchmark_differences(Pack(data).pairs()[::every], repeats=1, **options), flush=True)


@app.command
def speed(data: Path = DATA, count: int = 48) -> None:
    """Images a CPU-second from files, beside stock open_clip in fp32, and the cosine between the two."""
    import open_clip
    import torch

    paths, ours = Pack(data).having()[:count], OpenClip()
    stock, preprocess = open_clip.create_model_from_pretrained(f"local-dir:{ours.folder}")
    with tempfile.TemporaryDirectory() as os.environ["HITL_CACHE"], torch.inference_mode():
        hitl.embed_images([Image.new("RGB", (8, 8))], ours)
        start = time.process_time()
        quick = hitl.embed_images(paths, ours).meaning
        middle = time.process_time()
        batches = torch.stack([preprocess(Image.open(path)) for path in paths]).split(16)
        exact = unit(torch.cat([stock.eval().encode_image(batch) for batch in batches]).numpy())
    print(f"ours {count / (middle - start):.1f}/s, stock {count / (time.process_time() - middle):.1f}/s")
    print(f"lowest cosine {(quick * exact).sum(axis=1).min():.5f}")


@app.command
def scale(data: Path = DATA, count: int = 100_000) -> None:
    """Time `hitl novelty` on small files whose cached vectors are noisy blends of real ones, one of them planted."""
    pack, rng, encoder = Pack(data), np.random.default_rng(0), load_encoder(IMAGE_MODEL)
    real, planted = hitl.embed_images(pack.having(source="camvid")), hitl.embed_images(pack.having(kind="light")[:1])
    subsets = np.array_split(real.meaning, 8)  # the blends may show other subjects than the whole
    texts = list({phrase.text for subset in (real.meaning, *subsets) for phrase in Vocabulary(encoder).about(subset)})
    phrases = [(text.encode(), _pack(v)) for text, v in zip(texts, embed_phrases(texts, encoder), strict=True)]

    def packed(index: int) -> bytes:
        source, rows = (real, rng.integers(len(real), size=2)) if index else (planted, [0, 0])
        parts = (source.meaning, *source.looks)
        return _pack_all([[0.8, 0.2] @ part[rows] + rng.normal(0, 0.005, part.shape[1]) for part in parts])

    with tempfile.TemporaryDirectory() as folder:
        os.environ["HITL_CACHE"] = folder
        for index in range(count):
            Path(folder, f"{index}.png").write_bytes(to_bytes(Image.frombytes("L", (2, 2), index.to_bytes(4)), "PNG"))
        keys = (picture_key(Picture("", Path(folder, f"{index}.png"))) for index in range(count))
        Cache(f"images {encoder.name}").put((key, packed(index)) for index, key in enumerate(keys))
        Cache(f"phrases {encoder.name}").put(phrases)
        command = [sys.executable, "-m", "hitl", "novelty", folder, "--json", "--out", f"{folder}/page.html"]
        first = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["images"][0]
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{used.ru_utime + used.ru_stime:.0f} CPU-s, {used.ru_maxrss / 2**20:.1f} GB; first: {Path(first['path']).name}"
    )


if __name__ == "__main__":
    app()
