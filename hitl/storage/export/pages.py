"""Every chart and table of a page, as files for a paper. They are read from the page, so they cannot differ from it."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import lxml.html

from hitl.storage.export.page_charts import write_chart
from hitl.storage.export.page_tables import write_table
from hitl.storage.export.tables import write_rows

LONGEST_NAME = 60  # characters


def write_page_files(page: bytes, folder: Path) -> list[Path]:
    """Name each after its heading, and list them with their captions in captions.csv."""
    folder.mkdir(parents=True, exist_ok=True)
    root = lxml.html.document_fromstring(page, lxml.html.HTMLParser(encoding="utf-8", huge_tree=True))
    paths, index, used = [], [], Counter(["captions"])
    for element in root.xpath("//*[@data-figure] | //table"):
        title = _text(element, "(preceding::h2 | preceding::h3)[last()]")
        name = "-".join(re.findall(r"[a-z0-9]+", title.lower()))[:LONGEST_NAME].strip("-") or "untitled"
        used[name] += 1
        stem = folder / (name if used[name] == 1 else f"{name}_{used[name]}")
        if element.tag == "table":
            paths += write_table(element, stem)
        else:
            paths += write_chart(json.loads(element.get("data-figure")), stem)
        index.append({"name": stem.name, "title": title, "caption": _text(element, "../p[@class='note']")})
    write_rows(folder / "captions.csv", index)
    return paths


def _text(element: Any, path: str) -> str:
    return " ".join(word for found in element.xpath(path) for word in found.text_content().split())
