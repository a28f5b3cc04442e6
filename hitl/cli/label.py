"""`hitl label`: label in Label Studio, and read files of labels."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from hitl.cli.output import Json, print_json, print_table

if TYPE_CHECKING:
    from hitl.annotation.votes import Agreement

app = App(name="label", help="Label a run's flagged samples in Label Studio, or from a file.")


@app.command
def check(file: Path, *, json: Json = False) -> None:
    """Show what a file of labels means, without importing it.

    Parameters
    ----------
    file
        A Label Studio export (JSON, JSON_MIN, CSV or TSV), or a table of sample_id, verdict, category, explanation.
    """
    from hitl.annotation import votes
    from hitl.annotation.label_files import read_annotations

    annotations = read_annotations(file)
    labels, conflicts, agreement = votes.merge(annotations), votes.conflicts(annotations), votes.agreement(annotations)
    if json:
        print_json(
            {
                "labels": [asdict(label) for label in labels],
                "conflicts": conflicts,
                "agreement": agreement and asdict(agreement),
            }
        )
        return
    rows = [(label.sample_id, label.verdict, ", ".join(label.categories), label.explanation or "") for label in labels]
    print_table(f"{len(labels)} labels", ["Sample", "Verdict", "Categories", "Explanation"], rows)
    _print_disagreements(agreement, conflicts)


def _print_disagreements(agreement: "Agreement | None", conflicts: list[str]) -> None:
    if agreement:
        alpha = "" if agreement.alpha is None else f", Krippendorff's alpha {agreement.alpha:.2f}"
        print(f"Agreement: {agreement.observed:.0%}{alpha}. Samples with several answers: {agreement.samples}.")
    if conflicts:
        print(f"Conflicts (the majority decides, and a tie is bad): {', '.join(conflicts)}")
