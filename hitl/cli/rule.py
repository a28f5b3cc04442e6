"""`hitl rule`: see what a rule in words matches."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from hitl.cli.output import Json, print_json, print_table
from hitl.cli.run import Trust


def rule(
    words: str,
    /,
    *,
    run: Path | None = None,
    show: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 5,
    clips: Path | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Show how a rule for --avoid is understood, and which scenes it matches.

    Parameters
    ----------
    words
        The rule, such as "tailgating".
    run
        A run whose demonstrations to try it on; by default a short simulated drive.
    show
        How many scenes to list on each side.
    clips
        A folder for an animated SVG of each listed scene.
    """
    from hitl.core.files import write_text
    from hitl.envs.render.svg import svg
    from hitl.run import load
    from hitl.training.rule_preview import preview_rule

    preview = preview_rule(words, load(run, trust=trust) if run else None)
    sides = {"matched": preview.matched[:show], "spared": preview.spared[:show]}
    if clips:
        for side, tasks in sides.items():
            for task in tasks:
                write_text(clips / f"{side}-{task.sample_id}.svg", svg(task.clip()))
    matches, scenes = len(preview.matched), len(preview.matched) + len(preview.spared)
    if json:
        listed = {side: [{"sample_id": t.sample_id, "summary": t.summary} for t in ts] for side, ts in sides.items()}
        counts = {"demonstrated_share": preview.share, "matches": matches, "scenes": scenes}
        print_json({"words": words, "reading": preview.reading, **counts, **listed})
        return
    print(f'"{words}" is read as: {preview.reading}')
    print(f"It matches {matches} of {scenes} varied scenes, and {preview.share:.0%} of demonstrated decisions.\n")
    rows = [(side, task.summary) for side, tasks in sides.items() for task in tasks]
    print_table("Examples", ("", "Scene"), rows)
