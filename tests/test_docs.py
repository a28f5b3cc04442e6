"""The examples in the README and in docs/ run as written."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest

from hitl.storage.config import described

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?<!<!-- not executed -->\n)^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_run(page, quick_run, tmp_path, monkeypatch):
    shutil.copytree(quick_run, tmp_path / "runs" / "first")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    assert "hitl" in names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_toml_examples_parse_and_links_lead_somewhere(page):
    assert all(tomllib.loads(block) for block in blocks(page, "toml"))
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_setting_is_documented():
    reference = (ROOT / "docs" / "configuration.md").read_text()
    assert [name for name in described() if f"`{name}`" not in reference] == []
