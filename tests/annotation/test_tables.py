import csv

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl import HitlError
from hitl.core import tables
from hitl.core.tables import read_table, write_csv


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


@pytest.mark.parametrize("required", [(), ("file_name",)])
@pytest.mark.parametrize(
    "text",
    [
        "file_name,speed,note\na.png,1.5,x\nb.png,2,\n",
        "\ufeffFile Name;Speed;Note\r\na.png;1,5;x\r\nb.png;2;\r\n;;\r\n",
        "Survey, day 2\n\nfile_name\tspeed\tnote\na.png\t1.5\tx\n\nb.png\t2\t\n",
        "Survey,,\nDetails,,Values\nFileName, Speed , NOTE\na.png, 1.5, x\nb.png,2,\nTotal,3.5,\n",
        'sep=,\n# exported today\nfile_name,speed,note,\na.png,"1,5",x,\nb.png,2,,\n',
        "```csv\nfile_name|speed|note\na.png|15e-1|x\nb.png|\uff12|\n```\n",
        ",file_name,speed,note\n0,a.png,1.5,x\n1,b.png,2,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, text, required):
    table = read_table(saved(text), required)
    assert table.columns == ("file_name", "speed", "note")
    assert [row.cells["file_name"] for row in table.rows] == ["a.png", "b.png"]
    assert table.numbers("speed") == [1.5, 2]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("0.8\n1.25\n2\n", "value"),
        ("0,8\n1,250\n\n2\n", "value"),
        ("Study 2, drivers\nSeconds\n0,8\n1,25\n2\n", "seconds"),
        ('seconds\n"0,8"\n"1,25"\n2\n', "seconds"),
    ],
)
def test_one_column_of_numbers(saved, text, column):
    assert read_table(saved(text)).numbers(column) == [0.8, 1.25, 2]


def test_two_columns_of_whole_numbers_are_not_decimals(saved):
    assert read_table(saved("driver,ms\n1,850\n2,920\n")).numbers("ms") == [850, 920]


@pytest.mark.parametrize("spelling", ["1,234.5", "1.234,5", "1\u00a0234,5", "1'234.5"])
def test_grouped_thousands(saved, spelling):
    assert read_table(saved(f"id;x\na;{spelling}\n")).numbers("x") == [1234.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\n\nid;x\na;1,234\n", "row 4: '1,234' .* could be 1.234 or 1234"),
        ("id,x\na,1\nb,fast\n", "row 3: 'fast' .* not a number"),
        ("id,x\na,1e999\n", "not a number"),
        ("id,x\na,1.2.3\n", "not a number"),
        ("id,x\na,1,5\n", "row 2: there are more cells"),
        ("id,x,X\na,1,2\n", "two columns mean 'x'"),
        ("id,y\na,1\n", "no column named 'x'"),
        ('id,x\n"a,1\nb,2\n', "row 2: a quote is never closed"),
        ('id,x,note\na1,1,"close\nb2,2,\nc3,3,by 5"\n', "row 2: a stray quote .* 'b2,2,'"),
        ('id;x;note\na1;1;\nb2;2;"close\nc3;3;by 5"\n', "row 3: a stray quote"),
        ('id,x,note\na1,1,\nb2,2,"close\nc3,3,"far"\n', "row 3: a quote"),
        ("id,x (Ann),x (Bob)\na,1,2\n", "two columns mean 'x'"),
        ("id,x\né,1\n".encode("cp1252"), "CSV UTF-8"),
        ("\n", "empty"),
    ],
)
def test_a_problem_is_named(saved, text, message):
    with pytest.raises(HitlError, match=message):
        read_table(saved(text), ["id", "x"]).numbers("x")


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_limits(saved, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 2)
    with pytest.raises(HitlError, match="Split it"):
        read_table(saved("id\na\nb\nc\n"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("=+-@'\",;\t\n aé1").map(str.strip), min_size=1, max_size=5))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "out.csv"
    write_csv(path, ["number", "text"], [(-1.5, text) for text in texts])
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert not any(text.startswith(tuple("=+-@")) for _, text in csv.reader(file))
    table = read_table(path, ["text"])
    assert [row.cells["text"] for row in table.rows] == texts
    assert set(table.numbers("number")) == {-1.5}


def test_prose_over_several_lines_is_one_cell(saved):
    note = "too close\n2,5 m at most\nreally, bad, sir"
    assert read_table(saved(f'id,x,note\na1,1,"{note}"\n'), ["id", "x"]).rows[0].cells["note"] == note


def test_a_required_column_is_found_among_other_words(saved):
    table = read_table(saved("Name (do not edit),Your speed [m/s]*\na,2\n"), ["id", "speed"], {"name": "id"})
    assert table.rows[0].cells == {"id": "a", "speed": "2"}


def test_a_workbook_reads_as_its_text_does(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    book.active.append(["How to fill this in"])
    sheet = book.create_sheet("Answers")
    for row in (["Survey"], [], ["File name", "Speed"], ["a.png", 1.5], [7, 2], ["NA"]):
        sheet.append(row)
    book.save(path)
    table = read_table(path, ["file_name"])
    assert [(row.number, row.cells["file_name"]) for row in table.rows] == [(4, "a.png"), (5, "7"), (6, "NA")]
    assert table.numbers("speed") == [1.5, 2, None]
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(HitlError, match="several sheets"):
        read_table(path, ["file_name"])
