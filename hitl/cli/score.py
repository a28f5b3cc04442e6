"""`hitl score`: audit recorded drivers with a run's gate."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hitl.cli.output import Json, print_json, print_table
from hitl.cli.run import RunFolder, Trust

SHOWN = 20  # drivers on the terminal


def score(
    folder: RunFolder,
    tracks: Annotated[Path, Parameter(name="TRACKS")],
    /,
    *,
    out: Path | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Rank recorded drivers by risk, and write a page of their riskiest moments.

    Parameters
    ----------
    tracks
        A table of tracks, an NGSIM table, a CommonRoad file or a folder of them. Any may be gzipped.
    out
        The page; by default RUN/scores/NAME.html.
    """
    from hitl.run import load

    result = load(folder, trust=trust).score(tracks, out)
    if json:
        print_json(result)
        return
    entries = result["clips"]
    rows = [
        (each["clip"], each["ego"], f"{each['risk']:.2f}", f"{each['time']:.1f}", each["decisions"], each["blocked"])
        for each in entries[:SHOWN]
    ]
    title = f"The {len(rows)} riskiest of {len(entries):,} drivers"
    print_table(title, ("Clip", "Driver", "Risk", "At, s", "Decisions", "Blocked"), rows)
    print(
        f"With {result['margins']} margins, the gate blocks {result['blocked']:,} of {result['decisions']:,} decisions."
    )
    print(f"Page: {result['page']}")
