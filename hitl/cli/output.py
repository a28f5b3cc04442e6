"""What commands print: results on stdout, as a table or one JSON document, and progress on stderr."""

import json
import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

Json = Annotated[bool, Parameter(negative="", help="Print one JSON document on stdout.")]


class ProgressLog(logging.Handler):
    """Writes to whatever `sys.stderr` is now, so that lines land above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False), file=sys.__stdout__, flush=True)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose cells are plain text, never markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)
