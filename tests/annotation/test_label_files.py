import json
import shutil
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl import HitlError
from hitl.annotation.labels import votes
from hitl.annotation.labels.importing import import_file
from hitl.annotation.labels.readers import read_answers
from hitl.annotation.labels.records import Annotation, Label
from hitl.annotation.labels.store import Changes, LabelStore
from hitl.cli import app
from hitl.core.tables import read_table

SHARED = Path(__file__).parents[3] / "shared/data/label-studio"
EXPORTS = ["export.json", "export_default.json", "export_min.json", "export.csv", "export.tsv", "api_tasks_page.json"]
needs_exports = pytest.mark.skipif(not SHARED.exists(), reason="the real exports are not beside the repository")
SAMPLES = ["s1", "s2", "s3"]


@pytest.fixture
def store(tmp_path):
    return LabelStore(tmp_path / "labels.sqlite")


@pytest.fixture
def saved(tmp_path):
    def save(text, name="labels.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@needs_exports
@pytest.mark.parametrize("name", EXPORTS)
def test_real_exports_give_what_was_entered(name):
    entered = json.loads((SHARED / "expected.json").read_text(encoding="utf-8"))["samples"]
    expected = {
        (sample, answer["verdict"], tuple(answer["categories"] * (answer["verdict"] == "bad")), answer["explanation"])
        for sample, case in entered.items()
        for answer in case["annotations"]
        if not answer["skipped"]
    }
    annotations = read_answers(SHARED / name).annotations
    assert {(a.sample_id, a.verdict, a.categories, a.explanation) for a in annotations} == expected
    assert votes.conflicts(annotations) == ["s0010"]


@needs_exports
def test_every_export_of_one_project_is_the_same_answers(store):
    samples = [f"s{number:04}" for number in range(15)]
    changes = [import_file(store, SHARED / name, samples) for name in EXPORTS]
    assert changes == [Changes(added=10)] + 5 * [Changes()]


def test_check_prints_one_label_a_sample(saved):
    path = saved(
        "My labels;;;\n\nSample ID;Verdict;Categories;Explanation\n"
        "s2; BAD. ;Collision risk, out-of-lane;zu nah\n;;;\ns1;Good;other;\ns3;;;\ns2;good;;fine\n"
    )
    done = subprocess.run([sys.executable, "-m", "hitl", "label", "check", path, "--json"], capture_output=True)
    document = json.loads(done.stdout)
    assert document["conflicts"] == ["s2"]
    assert document["labels"] == [
        {"sample_id": "s1", "verdict": "good", "categories": [], "explanation": None},
        {"sample_id": "s2", "verdict": "bad", "categories": ["collision_risk", "out_of_lane"], "explanation": "zu nah"},
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "sample_id,verdict\ns1,good\n\ns2,godo\n", "row 4: Unknown verdict 'godo'. Did you mean 'good'"),
        ("a.csv", "sample_id,verdict\ns1,good\ns9,bad\n", "row 3: This run has no sample 's9'"),
        ("a.csv", "sample_id,verdict\ns1,good\n,bad\n", "row 3: There is a verdict but no sample_id"),
        ("a.csv", "sample_id,verdict,explanation\ns1,bad," + "x" * 10_001, "row 2: The explanation is longer"),
        ("a.csv", "sample_id,verdict\ns1,\n", "holds no verdicts"),
        ("a.csv", "sample_id,opinion\ns1,good\n", "no column named 'verdict'"),
        ("a.json", '[{"sample_id": "s1", "verdict": "good"}, {"sample_id": "s2", "verdict": "?"}]', "row 2 of the"),
        ("a.json", '[{"data": {"image": "cat.png"}}]', "not a Label Studio task"),
        ("a.json", '[{"sample_id": "s1", "verd', "not valid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.csv", 'sample_id,verdict,why\ns1,bad,"close\ns2,good\ns3,bad,by 5"\n', "row 2: a stray quote"),
        ("a.xlsx", "PK", "workbook"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_and_imports_nothing(store, saved, name, text, message):
    with pytest.raises(HitlError, match=message):
        import_file(store, saved(text, name), SAMPLES)
    assert store.history() == []


def test_a_corrected_table_replaces_its_own_answers_only(store, saved):
    import_file(store, saved("sample_id,verdict\ns1,good\ns1,bad\nS2,bad\n"), SAMPLES)
    assert store.conflicts() == ["s1"]
    assert import_file(store, saved("sample_id,verdict\ns1,good\n"), SAMPLES) == Changes(deleted=1)
    assert store.labels() == [Label("s1", "good"), Label("s2", "bad")]
    other = saved("sample_id,verdict\ns2,good\n", "other.csv")
    import_file(store, other, SAMPLES)
    assert store.conflicts() == ["s2"]
    import_file(store, other, SAMPLES, replace_earlier=True)
    assert store.labels() == [Label("s2", "good")]


def test_two_sheets_of_one_name_are_two_people(store, saved):
    import_file(store, saved("sample_id,verdict\ns1,bad\ns2,bad\n", "ann/to-label.csv"), SAMPLES)
    import_file(store, saved("sample_id,verdict\ns1,good\ns2,\n", "bob/to-label.csv"), SAMPLES)
    assert store.sources() == {"file:to-label.csv": 2, "file:bob/to-label.csv": 1}
    assert import_file(store, saved("sample_id,verdict\ns1,bad\n", "bob/to-label.csv"), SAMPLES) == Changes(edited=1)


def test_a_source_with_no_file_on_record_loses_nothing(store, saved):
    store.add("file:labels.csv", [Annotation("s1", "bad")])
    assert import_file(store, saved("sample_id,verdict\ns1,good\n", "bob/labels.csv"), SAMPLES) == Changes(added=1)
    assert import_file(store, saved("sample_id,verdict\ns1,bad\ns2,bad\n"), SAMPLES) == Changes(added=1)


def test_another_share_of_a_sheet_saved_over_the_first_is_refused(store, saved):
    import_file(store, saved("sample_id,verdict\ns1,bad\ns2,bad\ns3,\n"), SAMPLES)
    with pytest.raises(HitlError, match="another person's sheet"):
        import_file(store, saved("sample_id,verdict\ns1,\ns2,\ns3,good\n"), SAMPLES)
    assert len(store.labels()) == 2


def test_replacing_and_clearing_withdraw_one_persons_answers_down_to_the_last(store, saved):
    for name in ("ann", "bob"):
        import_file(store, saved("sample_id,verdict\ns1,bad\ns2,bad\n"), SAMPLES, annotator=name)
    import_file(store, saved("sample_id,verdict\ns1,bad\n"), SAMPLES, annotator="bob", replace_earlier=True)
    assert store.sources() == {"file:ann": 2, "file:bob": 1}
    assert import_file(store, saved("sample_id,verdict\nS1,\n"), SAMPLES, annotator="bob") == Changes(deleted=1)
    import_file(store, saved("sample_id,verdict\n"), SAMPLES, annotator="ann", replace_earlier=True)
    assert store.labels() == []


@pytest.mark.parametrize(
    "header",
    [
        ["sample_id", "verdict", "Category (if bad)", "Explanation (optional)", "why_flagged"],
        ["Sample (do not edit)", "Your verdict: good/bad", "Categories*", "Why? - optional", "Why flagged"],
        ["Sample ID", "Verdict [good or bad]", "If bad, category", "Notes", "summary"],
    ],
)
def test_a_workbook_with_decorated_headings(tmp_path, header):
    book = openpyxl.Workbook()
    book.active.append(header)
    book.active.append(["s1", "Bad", "other", "too close", "an unusual gap"])
    book.save(tmp_path / "sheet.xlsx")
    assert read_answers(tmp_path / "sheet.xlsx").annotations == [Annotation("s1", "bad", ("other",), "too close")]


def test_target_storage_files_alone_and_as_a_folder(saved, tmp_path):
    for number, name in enumerate(["1", "2.json", "3"], 1):
        answer = {
            "id": number,
            "completed_by": {"id": 7},
            "was_cancelled": number == 3,
            "result": [{"from_name": "verdict", "value": {"choices": ["bad"]}}],
            "task": {"id": number, "data": {"sample_id": f"s{number}"}},
        }
        saved(json.dumps(answer), f"storage/{name}")
    expected = [Annotation(sample, "bad", annotator="7") for sample in ("s1", "s2")]
    assert read_answers(tmp_path / "storage/1").annotations == expected[:1]
    assert read_answers(tmp_path / "storage").annotations == expected


def test_new_categories_and_unfinished_rows_are_pointed_out(saved, caplog):
    path = saved("sample_id,verdict,category\ns1,bad,Tail gating\ns2,,other\n")
    assert [annotation.categories for annotation in read_answers(path).annotations] == [("tail_gating",)]
    assert "tail_gating" in caplog.text and "row 3" in caplog.text


KEYS = st.sampled_from(
    ["data", "annotations", "result", "value", "from_name", "sample_id", "verdict", "choices", "task"]
)
JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["good", "verdict", '["']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(JSON)
def test_any_json_is_read_or_refused_plainly(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(document))
    try:
        assert all(annotation.verdict == "good" for annotation in read_answers(path).annotations)
    except HitlError as error:
        assert "any.json" in str(error)


@pytest.mark.parametrize("exported", [False, True])
def test_a_named_persons_second_row_replaces_their_first(store, saved, exported):
    rows = ["sample_id,verdict,annotator,annotation_id,created_at,updated_at"]
    for number, (verdict, person) in enumerate([("bad", "1"), ("good", "2"), ("good", "1")], 1):
        time = f"2026-01-0{number}T10:00:00" if exported else ""
        rows.append(f"s1,{verdict},{person},{number},{time},{time}")
        import_file(store, saved("\n".join(rows)), SAMPLES)
    assert (store.labels(), store.conflicts(), store.agreement().observed) == ([Label("s1", "good")], [], 1)


def test_a_finished_run_gets_its_sheet_and_clips_and_keeps_a_filled_sheet(own_run):
    sheet = own_run / "to-label.csv"
    app(["label", "sheet", str(own_run)])
    blank, rows = sheet.read_bytes(), read_table(sheet).rows
    assert [row.cells["sample_id"] for row in rows] == [task.sample_id for task in hitl.load(own_run).tasks()]
    sheet.write_text("half filled in")
    shutil.rmtree(own_run / "clips")
    app(["label", "sheet", str(own_run)])
    assert sheet.read_text() == "half filled in"
    assert all((own_run / row.cells["clip_file"]).read_text().startswith("<svg") for row in rows)
    sheet.unlink()
    app(["label", "sheet", str(own_run)])
    assert sheet.read_bytes() == blank
