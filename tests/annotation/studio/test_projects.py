"""Keeping a run and its project in step: sending, syncing, copying and deleting."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from hitl import HitlError
from hitl.annotation.labels.file_labeller import FileLabeller
from hitl.annotation.labels.importing import import_file
from hitl.annotation.labels.records import CATEGORIES, Label
from hitl.annotation.labels.store import Changes, LabelStore
from hitl.annotation.labels.studio_form import categories_in, label_config
from hitl.annotation.studio.catch_up import catch_up
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.annotation.studio.link import ProjectLink
from hitl.core.tables import read_table

from .parts import (
    TRACK,
    project_of,
    result,
    task_ids,
    tasks,
)


def test_a_project_of_the_last_version_gets_the_new_form_and_a_redesigned_one_keeps_its_own(labeller, sdk, tmp_path):
    def reopened(form):
        sdk.projects.update(project_of(tmp_path), label_config=form)
        with StudioLabeller(tmp_path, labeller.store) as again:
            again.sync()
        return sdk.projects.get(project_of(tmp_path)).label_config

    labeller.submit(tasks(1))
    (view,) = sdk.views.list(project=project_of(tmp_path))
    sdk.views.update(str(view.id), project=project_of(tmp_path), data={"title": "Mine"})
    old = Path(__file__).with_name("label_config-0.2.0.xml").read_text().replace('"other"', '"cut_in"')
    assert reopened(old).strip() == label_config([*CATEGORIES[:3], "cut_in", "other"]).strip()
    assert "tasks:data.clip" in sdk.views.get(str(view.id)).data["hiddenColumns"]["explore"]
    redesigned = reopened(old.replace("Why you see this", "Warum"))
    assert "Warum" in redesigned and categories_in(redesigned)[-1] == "other"


def test_edits_and_deletions_are_followed_and_exports_count_once(labeller, sdk, store, tmp_path, caplog):
    labeller.submit(tasks(5))
    ids = task_ids(sdk, tmp_path)
    first = sdk.annotations.create(ids[0], result=result("good", "other"))
    second = sdk.annotations.create(ids[1], result=result("bad", "other", "out_of_lane"))
    sdk.annotations.create(ids[2], result=result("bad"), was_cancelled=True)
    sdk.annotations.create(ids[3], result=result("perhaps"))
    labeller.sync()
    assert store.labels() == [Label("s3", "bad", ("other", "out_of_lane")), Label("s4", "good")]
    assert "perhaps" in caplog.text
    for kind, name in [("JSON", "a.json"), ("JSON_MIN", "b.json"), ("CSV", "c.csv"), ("TSV", "d.tsv")]:
        chunks = sdk.projects.exports.download_sync(project_of(tmp_path), export_type=kind)
        (tmp_path / name).write_bytes(b"".join(chunks).replace(b"perhaps", b""))
        assert import_file(store, tmp_path / name, [f"s{number}" for number in range(5)]) == Changes()

    sdk.annotations.update(first.id, result=result("bad"))
    labeller.sync()
    assert store.labels()[-1] == Label("s4", "bad")
    sdk.annotations.delete(second.id)
    labeller.sync()
    assert store.labels() == [Label("s4", "bad")]
    sdk.tasks.delete(ids[0])
    assert labeller.sync() == []
    assert [event.change for event in store.history()] == ["added", "added", "edited", "deleted", "deleted"]


def test_sending_again_or_after_a_kill_duplicates_nothing(labeller, sdk, store, tmp_path, monkeypatch):
    monkeypatch.setattr("hitl.annotation.studio.project.BATCH", 4)
    with pytest.raises(KeyboardInterrupt):
        labeller.submit([*tasks(10)[:6], replace(tasks(10)[6], clip=lambda: (_ for _ in ()).throw(KeyboardInterrupt))])
    project, link = project_of(tmp_path), tmp_path / "studio.json"
    sdk.projects.import_tasks(project, request=[{"data": sdk.tasks.get(task_ids(sdk, tmp_path)[0]).data}])
    link.write_text(json.dumps(json.loads(link.read_text()) | {"project": None}))  # as if killed while creating it
    with StudioLabeller(tmp_path, store, (*CATEGORIES, "cut_in")) as again:
        again.submit(tasks(10))
        again.submit(tasks(10))
    sent = [task.data["sample_id"] for task in sdk.tasks.list(project=project).items]
    assert sent == [task.sample_id for task in tasks(10)]
    assert "cut_in" in sdk.projects.get(project).label_config


def test_a_copy_gets_its_own_project_and_a_moved_run_keeps_its_own(sdk, tmp_path):
    def synced(folder, **options):
        store = LabelStore(folder / "labels.sqlite")
        with StudioLabeller(folder, store, **options) as labeller:
            labeller.submit(tasks(3))
        return store.labels()

    original = tmp_path / "original"
    original.mkdir()
    synced(original)
    ids = task_ids(sdk, original)
    first = sdk.annotations.create(ids[0], result=result("good"))
    assert synced(original) == [Label("s2", "good")]
    copy, orphan = (shutil.copytree(original, tmp_path / name) for name in ("copy", "orphan"))
    sdk.annotations.update(first.id, result=result("bad"))
    assert synced(copy) == [Label("s2", "good")]
    assert project_of(copy) != project_of(original)
    assert synced(original.rename(tmp_path / "moved")) == [Label("s2", "bad")]
    with pytest.raises(HitlError, match="may be a copy"):
        synced(orphan)
    assert synced(orphan, moved=True) == [Label("s2", "bad")]


def test_a_link_that_records_no_folder_is_placed_by_its_title(tmp_path):
    for name in ("mine", "copy"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "studio.json").write_text('{"server": "private", "title": "mine (0a1b2c3d)", "project": 1}')
    link = ProjectLink.load(tmp_path / "copy")
    assert link.is_copy(tmp_path / "copy") and not link.is_copy(tmp_path / "mine")
    assert not link.is_copy((tmp_path / "mine").rename(tmp_path / "moved"))


def test_a_deleted_project_loses_no_label(labeller, sdk, store, tmp_path):
    labeller.submit(tasks(3))
    sdk.annotations.create(task_ids(sdk, tmp_path)[0], result=result("good"))
    labeller.collect()
    sdk.projects.delete(project_of(tmp_path))
    for attempt in (labeller, StudioLabeller(tmp_path, store)):
        with pytest.raises(HitlError, match=r"deleted.* 1 labels .* --new-project"):
            attempt.collect()
    with StudioLabeller(tmp_path, store, new_project=True) as fresh:
        fresh.submit(tasks(3))
        fresh.collect()
        assert fresh.waiting_for() == {"s0", "s1"}
    assert store.labels() == [Label("s2", "good")]


def test_a_new_project_keeps_the_categories_and_follows_the_earlier_one(sdk, store, tmp_path):
    with StudioLabeller(tmp_path, store, (*CATEGORIES, "cut_in")) as first:
        first.submit(tasks(3))
    earlier, ids = project_of(tmp_path), task_ids(sdk, tmp_path)
    sdk.projects.update(earlier, label_config=label_config([*CATEGORIES, "cut_in", "added_on_the_page"]))
    sdk.annotations.create(ids[0], result=result("good"))
    with StudioLabeller(tmp_path, store, new_project=True) as second:
        second.submit(tasks(3))
    assert len(task_ids(sdk, tmp_path)) == 2 and project_of(tmp_path) != earlier
    sdk.annotations.create(ids[1], result=result("bad", "cut_in"))
    catch_up(tmp_path, store)
    assert store.labels() == [Label("s1", "bad", ("cut_in",)), Label("s2", "good")]
    sdk.projects.delete(project_of(tmp_path))
    with StudioLabeller(tmp_path, store, new_project=True) as third:
        third.submit(tasks(3))
    offered = categories_in(sdk.projects.get(project_of(tmp_path)).label_config)
    assert offered == [*CATEGORIES, "cut_in", "added_on_the_page"]


def test_a_task_deleted_on_the_page_stays_deleted(labeller, sdk, store, tmp_path):
    labeller.submit(tasks(3))
    sdk.tasks.delete(task_ids(sdk, tmp_path)[0])
    with StudioLabeller(tmp_path, store) as again:
        again.submit(tasks(4))
        again.sync()
        assert again.waiting_for() == {"s0", "s1", "s3"}


def test_task_files_import_into_label_studio_and_spare_a_filled_sheet(sdk, store, tmp_path):
    files = FileLabeller(tmp_path, store)
    files.submit(tasks(2))
    sheet = tmp_path / "to-label.csv"
    sheet.write_text(sheet.read_text(encoding="utf-8").replace('"s1",""', '"s1","bad"'), encoding="utf-8")
    files.submit(tasks(3))
    offered = json.loads((tmp_path / "tasks.json").read_text())
    assert [task["data"]["sample_id"] for task in offered] == ["s1", "s0", "s2"]
    data = offered[0]["data"]
    assert (data["lane"], data["speed"], data["gap_ahead"], data["action"]) == (1, 25, None, "FASTER")
    assert data["track"] == TRACK
    assert (tmp_path / data["clip_file"]).read_text() in data["clip"]
    assert len(read_table(tmp_path / "to-label-from-3.csv").rows) == 1
    import_file(store, sheet, ["s0", "s1", "s2"])
    assert [(answer.sample_id, answer.verdict) for answer in files.collect()] == [("s1", "bad")]
    project = sdk.projects.create(title="By hand", label_config=(tmp_path / "label_config.xml").read_text())
    assert sdk.projects.import_tasks(project.id, request=offered).task_count == 3
