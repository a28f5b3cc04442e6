"""`hitl novelty` and `hitl diff`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from hitl.cli.output import Json, print_json, print_table
from hitl.cli.run import Switch, Texts
from hitl.core.errors import HitlError

if TYPE_CHECKING:
    from hitl.annotation.images.pictures import Picture

log = logging.getLogger(__name__)


@Parameter(name="*", group="Objects and subsets")
@dataclass(frozen=True)
class Selection:
    boxes: Path | None = None
    """Use patches of the objects in these KITTI, COCO, YOLO or BDD annotations (a file or a folder)."""
    detect: Switch = False
    """Use patches of the objects that a detector finds."""
    detector: str | None = None
    """The transformers detection model; implies --detect. The default is facebook/detr-resnet-50."""
    red_box: Switch = False
    """Outline each object in its patch."""
    metadata: Path | None = None
    """A table with a 'path' column, for conditions on its other columns."""
    where: Texts = None
    """Keep what meets this condition, such as class=car,van or 'speed>10'. Repeat it for several."""
    trust: Switch = False
    """Open a run whose settings name code of its own."""

    def pictures(
        self, source: str, subset: str, conditions: list[str] | None, boxes: Path | None = None
    ) -> "list[Picture]":
        from hitl.annotation.images.inputs.patches import DEFAULT_DETECTOR
        from hitl.curation.tools import open_images, select_images

        return select_images(
            open_images(source, subset, self.trust),
            boxes=boxes or self.boxes,
            detector=self.detector or (DEFAULT_DETECTOR if self.detect else None),
            red_box=self.red_box,
            metadata=self.metadata,
            where=[*(self.where or []), *(conditions or [])],
        )


@Parameter(name="*", group="Models")
@dataclass(frozen=True)
class Models:
    model: str | None = None
    """The open_clip encoder: a repository, a folder or ARCHITECTURE:TAG. The default is timm/ViT-B-16-SigLIP2."""
    generator: str | None = None
    """The vision-language model that writes text. The default is HuggingFaceTB/SmolVLM-500M-Instruct."""
    endpoint: str | None = None
    """Send images to the generator at this OpenAI-compatible address, with the key in HITL_API_KEY."""
    scheduler: str | None = None
    """Embed images on the Dask cluster at this address."""

    def options(self, generating: bool, remedy: str) -> dict[str, Any]:
        from hitl.annotation.images.models.generators import load_generator
        from hitl.world_model.defaults import IMAGE_MODEL

        if (self.generator or self.endpoint) and not generating:
            raise HitlError(f"The generator would not be used. Add {remedy}.")
        generator = load_generator(self.generator, self.endpoint)
        return {"model": self.model or IMAGE_MODEL, "generator": generator, "scheduler": self.scheduler}


_EVERYTHING, _DEFAULT_MODELS = Selection(), Models()


def novelty(
    images: str,
    /,
    *,
    reference: str | None = None,
    reference_boxes: Path | None = None,
    method: Literal["surprise", "clusters"] = "surprise",
    threshold: float | None = None,
    tiles: int = 1,
    batch: int = 0,
    generate: int = 0,
    resamples: int = 3,
    seed: int = 0,
    out: Path = Path("novelty.html"),
    selection: Selection = _EVERYTHING,
    models: Models = _DEFAULT_MODELS,
    json: Json = False,
) -> None:
    """Rank images by novelty and say what is new in each.

    Parameters
    ----------
    images
        A folder of images, a run (its flagged scenes), or RUN:SUBSET as for `hitl diff`.
    reference
        Score against these images instead of against each other.
    reference_boxes
        The reference's annotations, when they are not in --boxes.
    method
        'clusters' is the novelty paper's Algorithm 1.
    threshold
        The score above which an image is novel: standard deviations, or radians for 'clusters'.
    tiles
        Also compare this many tiles across and down, for small objects.
    batch
        Choose this many varied images to label.
    generate
        Explain this many of the most novel images with the generator (Algorithm 2).
    resamples
        Samples of the clusters behind each generated explanation.
    seed
        Seeds those samples.
    out
        The page to write.
    """
    from hitl.curation.tools import find_novel

    _check_page(out)
    result = find_novel(
        selection.pictures(images, "flagged", None),
        reference=None if reference is None else selection.pictures(reference, "flagged", None, reference_boxes),
        method=method,
        threshold=threshold,
        tiles=tiles,
        batch=batch,
        generate=generate,
        resamples=resamples,
        seed=seed,
        **models.options(generate > 0, "--generate N"),
    )
    result.write_html(out)
    log.info("Wrote %s", out)
    if json:
        return print_json(result.to_dict() | {"page": str(out)})
    rows = [(f"{i.score:.2f}", "yes" if i.novel else "", i.path, i.explanation) for i in result.images[:10]]
    title = (
        f"{sum(image.novel for image in result.images)} of {len(result.images)} images are novel; the first {len(rows)}"
    )
    print_table(title, ["Score", "Novel", "Image", "What sets it apart"], rows)
    if result.batch:
        print("To label:", *result.batch, sep="\n")


def diff(
    target: str,
    reference: str,
    /,
    *,
    target_where: Texts = None,
    reference_where: Texts = None,
    reference_boxes: Path | None = None,
    proposer: Literal["vocabulary", "images", "captions", "features", "single-stage"] = "vocabulary",
    ranker: Literal["contrast", "auroc"] = "contrast",
    hypothesis: Texts = None,
    top: int = 10,
    rounds: int = 3,
    sample: int | None = None,
    seed: int = 0,
    out: Path = Path("diff.html"),
    selection: Selection = _EVERYTHING,
    models: Models = _DEFAULT_MODELS,
    json: Json = False,
) -> None:
    """Say in words what is more true of one set of images than of another.

    Parameters
    ----------
    target
        The folder of images to describe, a run (its exploration), or RUN:SUBSET, where SUBSET is flagged, bad, good,
        demonstrations, exploration, takeovers, unassisted or crashes.
    reference
        The folder, run or RUN:SUBSET to compare it with.
    target_where
        Like --where, for the target alone.
    reference_where
        Like --where, for the reference alone.
    reference_boxes
        The reference's annotations, when they are not in --boxes.
    proposer
        Where hypotheses come from. All but 'vocabulary' are the paper's, and use the generator.
    ranker
        'auroc' is the paper's; 'contrast' also finds differences in a few of the images.
    hypothesis
        Test this phrase instead of proposing any. Repeat it for several.
    top
        Hypotheses to report.
    rounds
        Times the generator is asked.
    sample
        Images of each set that it sees each time: 20, or 100 for the single stage.
    seed
        Seeds the samples and the significance test.
    out
        The page to write.
    """
    from hitl.curation.tools import describe_differences

    _check_page(out)
    result = describe_differences(
        selection.pictures(target, "exploration", target_where),
        selection.pictures(reference, "exploration", reference_where, reference_boxes),
        proposer=proposer,
        ranker=ranker,
        hypotheses=hypothesis or (),
        top=top,
        rounds=rounds,
        sample=sample,
        seed=seed,
        **models.options(proposer != "vocabulary", "--proposer images"),
    )
    names = _set_name(target, target_where), _set_name(reference, reference_where)
    result.write_html(out, *names)
    log.info("Wrote %s", out)
    if json:
        return print_json(result.to_dict() | {"page": str(out)})
    rows = [
        (
            h.text,
            f"{h.target_share:.0%} / {h.reference_share:.0%}",
            f"{h.score:.2f}",
            f"{h.p_value:.2g}",
            "yes" if h.significant else "no",
        )
        for h in result.hypotheses
    ]
    columns = ["Hypothesis", "Seen in", "Score", "p", "Significant"]
    print_table(f"More true of {names[0]} than of {names[1]}", columns, rows)


def _set_name(source: str, conditions: list[str] | None) -> str:
    return f"{source} ({', '.join(conditions)})" if conditions else source


def _check_page(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise HitlError(f"--out names the page to write, such as results.html. '{out}' is not one.")
