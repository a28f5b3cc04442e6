"""The examples in the README and in docs/ run as written."""

import re
import shutil
import tomllib
from pathlib import Path

import jinja2
import pytest

from hitl.storage.config import described

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(page, language):
    return re.findall(rf"(?<!<!-- not executed -->\n)^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_python_examples_run(page, quick_run, tmp_path, monkeypatch):
    shutil.copytree(quick_run, tmp_path / "runs" / "first")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert "hitl" in names


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_toml_examples_parse_and_links_lead_somewhere(page):
    assert all(tomllib.loads(block) for block in blocks(page, "toml"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_manual_and_the_pages_define_the_same_terms():
    meanings = jinja2.Template((ROOT / "hitl" / "core" / "terms.html").read_text()).module.MEANINGS
    rows = re.findall(r"^\| (.*) \| (.*) \|$", (ROOT / "docs" / "guide" / "terms.md").read_text(), re.M)
    assert dict(rows[1:]) == meanings


def test_every_setting_is_documented():
    reference = (ROOT / "docs" / "configuration.md").read_text()
    assert [name for name in described() if f"`{name}`" not in reference] == []
