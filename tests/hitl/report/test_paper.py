import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
import yaml

import hitl
from hitl.core.charts import Series, chart
from hitl.core.page import render_page
from hitl.storage.export.latex import escaped, tabular
from hitl.storage.export.pages import write_page_files

ROOT = Path(__file__).parents[3]


def test_a_runs_export_has_every_chart_and_table_of_its_report(own_run):
    summary = hitl.report_runs(own_run)
    page = (own_run / "report.html").read_text(encoding="utf-8").partition("</main>")[0]
    (own_run / "report.html").unlink()  # the export does not rely on a page that may be stale
    files = [Path(name) for name in hitl.export_run(own_run, only="paper")["paper"]]
    pdf, svg, csv, tex = ([f for f in files if f.suffix == suffix] for suffix in (".pdf", ".svg", ".csv", ".tex"))
    assert len(pdf) == len(svg) == page.count('class="chart"') and len(csv) == len(tex) == page.count("<table")
    assert all(file.read_bytes().startswith(b"%PDF") for file in pdf) and all(map(ElementTree.parse, svg))
    table = pd.read_csv(files[0].with_name("unseen-episodes.csv"))
    highs = [row["crash_interval"][1] for row in summary["evaluation"]]
    assert table["Crash rate high"].tolist() == pytest.approx(highs, abs=5e-4)


def test_a_users_words_stay_text_in_every_format(tmp_path):
    name = r"_$x$ & <b> 50% \input{a}"
    drawn = chart([Series(name, [0, 1], [1, 2]), Series("other", [0, 1], [0, 0], "points", [[0, 1]] * 2)], "x", "y")
    rows = (
        "<tr><td>=1+1</td><td>-1,234.5</td></tr><tr><td>[a] 5% \\input{a}</td><td>2.5%<small>1% to 4%</small></td></tr>"
    )
    page = f"<h3>../a</h3>{drawn}<table><tr><th>a_b</th><th>n</th></tr>{rows}</table>".encode()
    _, svg, csv, tex = files = write_page_files(page, tmp_path / "first")
    assert name in "".join(ElementTree.parse(svg).getroot().itertext()) and svg.parent == tmp_path / "first"
    table = pd.read_csv(csv)
    assert (table["a_b"][0], table["n"].tolist(), table["n high"][1]) == ("'=1+1", [-1234.5, 0.025], 0.04)
    assert (
        r"{[a] 5\% \textbackslash{}input\{a\}} & 2.5\% (1\% to 4\%) \\" in tex.read_text()
        and r"a\_b" in tex.read_text()
    )
    again = write_page_files(page, tmp_path / "second")
    assert [file.read_bytes() for file in files] == [file.read_bytes() for file in again]


def test_latex_gets_no_character_that_would_stop_it_or_change():
    assert (
        escaped("[a] --gate \u2265 5 m/s\u00b2\x7f \u904b")
        == "{[a] -{}-gate $\\geq$ 5 m/s\u00b2 \\hitlchar{\u904b}{904B}}"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_wide_table_of_any_characters_compiles_and_fits(tmp_path):
    texts = ["[a]", "*a", *("".join(map(chr, range(first, first + 32))) for first in range(0, 0x480, 32)), "\U0001f697"]
    (tmp_path / "table.tex").write_text(tabular(["[a]"] * 9, [[text] * 9 for text in texts], [True] * 9), "utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\usepackage[T1]{fontenc}"
        r"\begin{document}\input{table}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout, done.stdout[-2000:]


def test_what_is_no_page_of_ours_is_refused(tmp_path):
    (tmp_path / "other.html").write_text("<table></table>")
    (tmp_path / "ours.html").write_text(render_page("core/base.html"), encoding="utf-8")
    for name, only, words in (
        ("other", "paper", "not a page"),
        ("none", "paper", "no page"),
        ("ours", "agent", "only"),
    ):
        with pytest.raises(hitl.HitlError, match=words):
            hitl.export_run(tmp_path / f"{name}.html", only=only)


def test_the_citation_file_has_this_version_and_the_three_papers():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text(encoding="utf-8"))
    assert f'\nversion = "{citation["version"]}"' in (ROOT / "pyproject.toml").read_text()
    people = [who.get("family-names") for each in (citation, *citation["references"]) for who in each["authors"]]
    assert len(citation["references"]) == 3 and list(filter(None, people)) == ["Greer", "Trivedi"]
