"""Against a real Label Studio server, put in place by the product's own installer, and a real browser."""

import json
import os
import shutil
import socket
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
from label_studio_sdk import LabelStudio
from playwright.sync_api import sync_playwright

import hitl
from hitl import HitlError
from hitl.annotation.labels.file_labeller import FileLabeller
from hitl.annotation.labels.importing import import_file
from hitl.annotation.labels.records import CATEGORIES, Label, Task
from hitl.annotation.labels.store import Changes, LabelStore
from hitl.annotation.studio import labeller as studio
from hitl.annotation.studio import launch
from hitl.annotation.studio.api import TOKEN_VARIABLE, URL_VARIABLE, server_address
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.annotation.studio.link import ProjectLink
from hitl.annotation.studio.server import PrivateServer
from hitl.cli import app
from hitl.core.tables import read_table
from hitl.envs.render.clips import Clip, Marking

LINES = tuple(Marking(np.array([[0.0, y], [10_000, y]]), y == 2) for y in (-2, 2, 6))
CLIP = Clip(LINES, np.array([[[25 * t, 0, 0, 25, 5, 2], [30 + 20 * t, 4, 0, 20, 5, 2]] for t in range(5)]), 1, "FASTER")
FACTS = {"lane": np.float32(1), "speed": np.float64(25), "gap_ahead": np.inf}


def tasks(count):
    """Most informative first, which is not the order of their ids."""
    return [
        Task(f"s{number}", f"Scene {number} <b>in words</b>", "FASTER", "an unusual gap", False, FACTS, lambda: CLIP)
        for number in reversed(range(count))
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HITL_DATA", str(tmp_path_factory.mktemp("data")))
        patch.delenv(URL_VARIABLE, raising=False)
        patch.setattr(studio, "POLL", 0.1)
        server = PrivateServer()
        server.start()
        yield server
        server.stop()


@pytest.fixture(scope="module")
def personal_token(server):
    """An account may have only one."""
    return LabelStudio(base_url=server.start(), api_key=server.login.token).tokens.create().token


@pytest.fixture
def sdk(server):
    return LabelStudio(base_url=server.start(), api_key=server.login.token)


@pytest.fixture
def store(tmp_path):
    return LabelStore(tmp_path / "labels.sqlite")


@pytest.fixture
def labeller(server, store, tmp_path):
    with StudioLabeller(tmp_path, store) as labeller:
        yield labeller


def eventually(condition, pause=lambda milliseconds: time.sleep(milliseconds / 1000)):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        pause(100)


def project_of(folder):
    return json.loads((folder / "studio.json").read_text())["project"]


def task_ids(sdk, folder):
    return [task.id for task in sdk.tasks.list(project=project_of(folder), include="id", page_size=500).items]


def result(verdict, *categories):
    fields = {"verdict": [verdict], "category": list(categories)}
    return [{"from_name": k, "to_name": "clip", "type": "choices", "value": {"choices": v}} for k, v in fields.items()]


def test_labelling_by_hotkeys_in_a_browser(server, store, tmp_path):
    outside = []
    with StudioLabeller(tmp_path, store, (*CATEGORIES, "cut_in")) as labeller, sync_playwright() as playwright:
        labeller.submit(tasks(5))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        page.set_default_timeout(60_000)
        root = server.start()
        page.route(lambda url: not url.startswith(root), lambda route: (outside.append(route.request), route.abort()))
        page.goto(labeller.address)
        page.fill("#email", server.login.username)
        page.fill("#password", server.login.password)
        page.keyboard.press("Enter")

        def answer(number, *keys):
            page.get_by_text(f"Scene {number} <b>in words</b>").wait_for()
            page.wait_for_timeout(700)  # the form binds its keys just after it appears
            for key in keys:
                page.keyboard.type(key) if " " in key else page.keyboard.press(key)

        answer(4)
        clip = page.get_by_label("Driving clip")
        assert clip.screenshot() != clip.screenshot()
        assert "Judged action: FASTER" in clip.text_content()
        assert page.get_by_text("an unusual gap").is_visible()
        answer(4, "2", "3", "Tab", "much too close", "Tab", "Control+Enter")
        answer(3, "1", "Control+Enter")
        answer(2, "1", "Tab", "plenty of room", "Tab", "Control+Enter")
        answer(1, "2", "7", "Control+Enter")
        answer(0, "2", "Control+Space")
        eventually(lambda: labeller.sync() and not labeller.waiting_for(), page.wait_for_timeout)
    assert store.labels() == [
        Label("s1", "bad", ("cut_in",)),
        Label("s2", "good", (), "plenty of room"),
        Label("s3", "good"),
        Label("s4", "bad", ("collision_risk",), "much too close"),
    ]
    assert store.seconds_spent() > 0
    assert outside == []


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


def test_two_annotators_on_a_team_server_with_a_personal_token(
    server, personal_token, sdk, store, tmp_path, monkeypatch
):
    monkeypatch.setenv(TOKEN_VARIABLE, personal_token)
    with StudioLabeller(tmp_path, store, url=f"{server.start()}/projects/", annotators=2) as team:
        team.submit(tasks(1))
        (task,) = task_ids(sdk, tmp_path)
        sdk.annotations.create(task, result=result("good"))
        team.sync()
        assert team.waiting_for() == {"s0"}
        colleague = sdk.users.create(email="second@example.com", username="second")
        sdk.annotations.create(task, result=result("bad"), completed_by=colleague.id)
        team.follow()
    assert (store.labels(), store.conflicts(), store.agreement().observed) == ([Label("s0", "bad")], ["s0"], 0)
    kept = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(secret.encode() in kept for secret in (personal_token, server.login.token, server.login.password))
    with pytest.raises(HitlError, match="being labelled at http"):
        StudioLabeller(tmp_path, store).collect()


@pytest.mark.parametrize("token", ["not-the-token", "", "two words"])
def test_a_wrong_token_is_said_plainly(server, store, tmp_path, monkeypatch, token):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    with pytest.raises(HitlError, match=TOKEN_VARIABLE) as error:
        StudioLabeller(tmp_path, store, url=server.start()).collect()
    assert "not-the-token" not in str(error.value)


def test_a_server_that_is_down_is_said_plainly(store, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, "token")
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        with pytest.raises(HitlError, match="does not answer"):
            StudioLabeller(tmp_path, store, url=f"http://127.0.0.1:{unserved.getsockname()[1]}").collect()


@pytest.mark.parametrize(
    "url", ["studio.example.com", "ftp://example.com", "https://me:secret@example.com", "http://["]
)
def test_an_unusable_address_is_refused(url):
    with pytest.raises(HitlError, match="address") as error:
        server_address(url)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("mount", ["", "/user/name/proxy/8080", "/projects/12/studio", "/user/account/proxy/80"])
@pytest.mark.parametrize("page", ["", "/", "/projects/", "/projects/3/data?tab=1", "/user/account", "/user/login/"])
def test_an_address_keeps_where_the_server_is_mounted(mount, page):
    assert server_address(f"https://example.com{mount}{page}") == f"https://example.com{mount}"


@pytest.fixture
def proxy(server):
    """Serves Label Studio under a path, with a limit on the size of a request."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            front.paths.append(self.path)
            reply = httpx.Response(413, html="<h1>Request Entity Too Large</h1>")
            if len(body) <= front.limit:
                headers = {
                    name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers
                }
                behind = server.start() + self.path.removeprefix(front.mount)
                reply = httpx.request(self.command, behind, content=body, headers=headers, trust_env=False, timeout=60)
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PATCH = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        front.mount, front.limit, front.paths = "/user/name/proxy/8080", 20_000, []
        threading.Thread(target=front.serve_forever, daemon=True).start()
        yield front
        front.shutdown()


def test_a_proxy_with_a_path_and_a_size_limit(proxy, personal_token, sdk, store, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, personal_token)
    with StudioLabeller(tmp_path, store, url=f"http://127.0.0.1:{proxy.server_port}{proxy.mount}/projects/") as team:
        team.submit(tasks(30))
        sent = [task.data["sample_id"] for task in sdk.tasks.list(project=project_of(tmp_path), page_size=50).items]
        assert sent == [task.sample_id for task in tasks(30)]
        assert sum("/import" in path for path in proxy.paths) > 2
        proxy.limit = 1000
        with pytest.raises(HitlError, match="too large"):
            team.submit(tasks(31))
    assert all(path.startswith(f"{proxy.mount}/api/") for path in proxy.paths)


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
    assert (tmp_path / data["clip_file"]).read_text() in data["clip"]
    assert len(read_table(tmp_path / "to-label-from-3.csv").rows) == 1
    import_file(store, sheet, ["s0", "s1", "s2"])
    assert [(answer.sample_id, answer.verdict) for answer in files.collect()] == [("s1", "bad")]
    project = sdk.projects.create(title="By hand", label_config=(tmp_path / "label_config.xml").read_text())
    assert sdk.projects.import_tasks(project.id, request=offered).task_count == 3


def test_enter_at_a_terminal_ends_the_wait(labeller, monkeypatch):
    labeller.submit(tasks(1))
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "w", buffering=1) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        keys.write("\n")
        labeller.follow()
    assert labeller.waiting_for() == {"s0"}


def test_a_run_waits_for_its_labels_and_the_commands_add_to_them(sdk, tmp_path, capfd):
    def command(*words):
        capfd.readouterr()
        app(["label", *map(str, words), "--json"])
        return json.loads(capfd.readouterr().out)

    folder, config = tmp_path / "run", {"demonstration": {"steps": 200}, "labels": {"labeller": "studio", "budget": 3}}
    samples = [task.sample_id for task in hitl.train(folder, config=config, until="flag").tasks()]
    assert command("studio", folder, "--once")["labels"] == 0
    running = threading.Thread(target=lambda: hitl.train(folder, config=config, until="label"), daemon=True)
    running.start()
    for number, verdict in zip(task_ids(sdk, folder), ["good", "bad", "good"], strict=True):
        running.join(0.5)
        assert running.is_alive()
        sdk.annotations.create(number, result=result(verdict))
    running.join(60)
    assert not running.is_alive()
    assert command("status", folder)["bad"] == 1

    (tmp_path / "second.csv").write_text(f"sample_id,verdict\n{samples[0]},bad\n")
    report = command("import", folder, tmp_path / "second.csv")
    assert (report["added"], report["labels"], report["bad"], report["conflicts"]) == (1, 3, 2, samples[:1])
    assert len(command("status", folder, "--history")["history"]) == 4


def test_the_server_is_private(server):
    url = server.start()
    assert httpx.get(f"{url}/api/projects").status_code == 401
    assert (server.folder / "login.json").stat().st_mode & 0o077 == 0
    assert "Starting development server at http://127.0.0.1:" in (server.folder / "server.log").read_text()


def test_the_server_resolves_loopback_only(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, port: [host])
    launch.stay_offline()
    assert socket.getaddrinfo("127.0.0.1", 80) == ["127.0.0.1"]
    with pytest.raises(OSError, match="does not contact"):
        socket.getaddrinfo("tips.invalid", 443)


def test_a_killed_server_comes_back_with_its_answers_and_never_outlives_its_owner(
    labeller, server, sdk, store, tmp_path
):
    labeller.submit(tasks(2))
    ids, url = task_ids(sdk, tmp_path), server.start()
    sdk.annotations.create(ids[0], result=result("good"))
    labeller.sync()
    sdk.users.reset_token()  # the restart must also put the stored login back
    server.process.kill()
    server.stop()
    waiting = threading.Thread(target=labeller.follow, daemon=True)
    waiting.start()
    eventually(lambda: labeller.server.process)
    assert server.start() == url
    sdk.annotations.create(ids[1], result=result("bad"))
    waiting.join(60)
    assert store.labels() == [Label("s0", "bad"), Label("s1", "good")]
    labeller.server.process.stdin.close()  # as the owner's death does
    assert labeller.server.process.wait(30) == 0
    labeller.server.process.stdin = None
