"""A run's report."""

from pathlib import Path
from typing import Any

from jinja2 import Template

from hitl.envs.files import write_text
from hitl.run import Run


def write_report(run: Run, summary: dict[str, Any]) -> Path:
    path = run.path / "report.html"
    write_text(path, Template("<pre>{{ summary | tojson(2) }}</pre>", autoescape=True).render(summary=summary))
    return path
