"""What commands print: results on stdout, as a table or one JSON document, and progress on stderr."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from hitl.core.terminal import plain

MAX_ROWS = 500  # of a table on the terminal

Json = Annotated[bool, Parameter(negative="", help="Print one JSON document on stdout.")]


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), file=sys.__stdout__, flush=True)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose cells are plain text, never markup or terminal codes. A long one is cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    heads = [Column(name, overflow="fold") for name in columns]
    table = Table(*heads, title=title, title_justify="left", box=box.SIMPLE_HEAD, padding=(0, 1, 0, 0))
    rows = list(rows)
    for row in rows[:MAX_ROWS]:
        table.add_row(*map(plain, row))
    if len(rows) > MAX_ROWS:
        table.caption = f"The first {MAX_ROWS} of {len(rows):,} rows. --json prints them all."
    Console(markup=False, emoji=False, highlight=False).print(table)
