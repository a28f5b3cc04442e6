"""Against a real Label Studio server, put in place by the product's own installer, and a real browser."""

import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import numpy as np
import pytest
import trustme
from label_studio_sdk import LabelStudio
from playwright.sync_api import expect, sync_playwright

import hitl
from hitl import HitlError
from hitl.annotation.labels.file_labeller import FileLabeller
from hitl.annotation.labels.importing import import_file
from hitl.annotation.labels.records import CATEGORIES, Label, Task
from hitl.annotation.labels.store import Changes, LabelStore
from hitl.annotation.labels.studio_form import categories_in, label_config
from hitl.annotation.studio import launch, session
from hitl.annotation.studio.api import TOKEN_VARIABLE, URL_VARIABLE, server_address
from hitl.annotation.studio.catch_up import catch_up
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.annotation.studio.link import ProjectLink
from hitl.annotation.studio.server import PRIVATE_SETTINGS, PrivateServer, install
from hitl.cli import app
from hitl.core.tables import read_table
from hitl.envs.render.clips import Clip, Marking

LINES = tuple(Marking(np.array([[0.0, y], [10_000, y]]), y == 2) for y in (-2, 2, 6))
CLIP = Clip(LINES, np.array([[[25 * t, 0, 0, 25, 5, 2], [30 + 20 * t, 4, 0, 20, 5, 2]] for t in range(5)]), 1, "FASTER")
CLIP = replace(CLIP, descriptions=np.full((5, 2), ["", "a <b>lorry</b> for $5"], object), conditions=("туман",) * 5)
TRACK = {"period": 1.0, "ego": [[0.0, 0.0, 25.0]], "others": [{"description": "a deer", "poses": [None]}]}
FACTS = {"lane": np.float32(1), "speed": np.float64(25), "gap_ahead": np.inf}


def tasks(count):
    """Most informative first, which is not the order of their ids."""
    return [
        Task(
            f"s{number}",
            f"Scene {number} <b>in words</b>",
            "FASTER",
            "an unusual gap",
            False,
            FACTS,
            lambda: CLIP,
            TRACK,
        )
        for number in reversed(range(count))
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HITL_DATA", str(tmp_path_factory.mktemp("data")))
        patch.delenv(URL_VARIABLE, raising=False)
        patch.setattr(session, "POLL", 0.1)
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


def command(capfd, *words):
    capfd.readouterr()
    app(["label", *map(str, words), "--json"])
    return json.loads(capfd.readouterr().out)


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def signed_in(browser, root, login):
    """A page that may ask for nothing from another host than `root`'s."""
    outside, origin = [], str(httpx.URL(root).join("/"))
    with browser.new_context(ignore_https_errors=True, viewport={"width": 1400, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(30_000)
        page.route(lambda url: not url.startswith(origin), lambda route: (outside.append(route.request), route.abort()))
        page.goto(f"{root}/user/login/?next={httpx.URL(root).path.rstrip('/')}/version/")
        page.fill("#email", login.username)
        page.fill("#password", login.password)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        yield page
    assert outside == []


@pytest.fixture(scope="module")
def page(browser, server):
    with signed_in(browser, server.start(), server.login) as page:
        yield page


def press(page, *keys):
    for key in keys:
        page.keyboard.type(key) if " " in key else page.keyboard.press(key)


def answer(page, number, *keys):
    page.locator(".lsf-editor").get_by_text(f"Scene {number} <b>in words</b>").wait_for()
    page.wait_for_timeout(500)  # the form binds its keys just after it appears
    press(page, *keys)


def stored(page, labeller, *labels):
    eventually(lambda: labeller.sync() and set(labels) <= set(labeller.store.labels()), page.wait_for_timeout)


def test_labelling_by_hotkeys_in_a_browser(page, store, tmp_path):
    with StudioLabeller(tmp_path, store, (*CATEGORIES, "cut_in")) as labeller:
        labeller.submit(tasks(7))
        page.goto(labeller.address)
        answer(page, 6)
        clip = page.get_by_label("Driving clip")
        assert clip.screenshot() != clip.screenshot()
        assert "Judged action: FASTER" in clip.text_content()
        assert "a <b>lorry</b> for $5" in clip.text_content() and "Conditions: туман" in clip.text_content()
        assert clip.locator("line > animate").count() == 4
        assert page.get_by_text("an unusual gap").is_visible()
        expect(page.locator(".lsf-current-task__task-count")).to_have_text("1 of 7")
        press(page, "3", "Control+Enter")
        page.get_by_role("button", name="OK").click()
        press(page, "2", "Tab", "gap under 10 m", "Tab", "Control+Enter")
        answer(page, 5)
        page.get_by_text("Instructions", exact=True).click()
        page.get_by_text("Judge the action named above the clip").wait_for()
        press(page, "Escape", "2", "Tab", "10 m is too close", "Control+Enter")
        answer(page, 4, "2", "3", "Tab", "much too close", "Tab", "Control+Enter")
        answer(page, 3)
        expect(page.locator(".lsf-current-task__task-count")).to_have_text("4 of 7")
        press(page, "1", "Control+Enter")
        answer(page, 2, "1", "Tab", "plenty of room", "Tab", "Control+Enter")
        answer(page, 1, "2", "Gap under 10 m", "Control+Enter", "Tab", "Tab", "7", "Control+Enter")
        answer(page, 0, "2", "Control+Space")
        eventually(lambda: labeller.sync() and not labeller.waiting_for(), page.wait_for_timeout)
    assert store.labels() == [
        Label("s1", "bad", ("cut_in",)),
        Label("s2", "good", (), "plenty of room"),
        Label("s3", "good"),
        Label("s4", "bad", ("collision_risk",), "much too close"),
        Label("s5", "bad", (), "10 m is too close"),
        Label("s6", "bad", ("collision_risk",), "gap under 10 m"),
    ]
    assert store.seconds_spent() > 0


def test_an_answered_task_is_found_in_the_list_and_explained_or_reworded(page, labeller, sdk, store, tmp_path):
    labeller.submit(tasks(2))
    first, second = task_ids(sdk, tmp_path)
    words = {"from_name": "explanation", "to_name": "clip", "type": "textarea", "value": {"text": ["fine"]}}
    sdk.annotations.create(first, result=result("bad"))
    sdk.annotations.create(second, result=[*result("good"), words])
    labeller.sync()
    (sync,) = store.syncs().values()
    page.goto(sync.page)
    page.get_by_text("Scene 1 <b>in words</b>").wait_for()
    assert "<div" not in page.inner_text("body")
    page.goto(sync.link_to("s1"))
    answer(page, 1, "Tab", "only 12 m", "Tab", "Control+Enter")
    stored(page, labeller, Label("s1", "bad", (), "only 12 m"))
    page.wait_for_load_state("networkidle")
    page.get_by_text("s0", exact=True).hover()
    page.wait_for_timeout(500)  # the list ignores a click while it reloads after an update
    page.get_by_text("s0", exact=True).click()
    answer(page, 0, "2", "Tab", "Control+a", "gap under 10 m", "Tab", "Control+Enter")
    stored(page, labeller, Label("s0", "bad", (), "gap under 10 m"))
    assert "<div" not in page.inner_text("body")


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
        session.wait_for(team, ["s0"])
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


MOUNT = "/user/name/proxy/8080"
STOCK = """
import runpy, sys
launch = runpy.run_path(sys.argv.pop(1))
launch["exit_with_parent"]()
launch["stay_offline"]()
from label_studio import server
server.main()
"""


@pytest.fixture
def proxy(server):
    """Serves Label Studio under a path, with a limit on the size of a request. `serve` starts it."""

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            front.paths.append(self.path)
            reply = httpx.Response(413 if self.path.startswith(MOUNT) else 404, html="<h1>Refused</h1>")
            if len(body) <= front.limit and self.path.startswith(MOUNT):
                behind = front.behind + self.path.removeprefix(MOUNT)
                request = httpx.Request(self.command, behind, content=body, headers=self.headers.items())
                reply = client.send(request)
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.multi_items():
                if name in ("content-type", "location", "set-cookie"):
                    self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = do_PATCH = do_DELETE = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front, httpx.Client(trust_env=False, timeout=60) as client:
        front.behind, front.limit, front.paths = server.start(), 20_000, []
        front.handle_error = lambda *request: None  # a browser hangs up on a certificate before it accepts it
        front.serve = threading.Thread(target=front.serve_forever, daemon=True).start
        yield front
        front.shutdown()


def test_a_proxy_with_a_path_and_a_size_limit(proxy, personal_token, sdk, store, tmp_path, monkeypatch):
    proxy.serve()
    monkeypatch.setenv(TOKEN_VARIABLE, personal_token)
    with StudioLabeller(tmp_path, store, url=f"http://127.0.0.1:{proxy.server_port}{MOUNT}/projects/") as team:
        team.submit(tasks(30))
        sent = [task.data["sample_id"] for task in sdk.tasks.list(project=project_of(tmp_path), page_size=50).items]
        assert sent == [task.sample_id for task in tasks(30)]
        assert sum("/import" in path for path in proxy.paths) > 2
        proxy.limit = 1000
        with pytest.raises(HitlError, match="too large"):
            team.submit(tasks(31))
    assert all(path.startswith(f"{MOUNT}/api/") for path in proxy.paths)


@pytest.fixture
def team_address(server, proxy, tmp_path):
    """Of Label Studio as it ships, on the same database, behind https with an authority of the team's own."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
    origin, port = f"https://127.0.0.1:{proxy.server_port}", unused_port()
    proxy.behind = f"http://127.0.0.1:{port}"
    proxy.serve()
    settings = PRIVATE_SETTINGS | {
        "BASE_DATA_DIR": server.folder,
        "HOST": origin + MOUNT,
        "CSRF_TRUSTED_ORIGINS": origin,
    }
    environment = {"HOME": tmp_path} | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    start = ["start", "--no-browser", "--internal-host", "127.0.0.1", "--port", str(port)]
    words = [install(), "-I", "-c", STOCK, launch.__file__, *start]
    with subprocess.Popen(words, env=environment, cwd=tmp_path, stdin=subprocess.PIPE):

        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(listening)
        yield origin + MOUNT


def test_a_teams_server_behind_https_and_a_path(
    team_address, proxy, browser, server, personal_token, store, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv(TOKEN_VARIABLE, personal_token)
    with pytest.raises(HitlError, match=r"certificate .* SSL_CERT_FILE"):
        StudioLabeller(tmp_path, store, url=team_address).collect()
    assert proxy.paths == []
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    with StudioLabeller(tmp_path, store, url=f"{team_address}/projects/") as team:
        team.submit(tasks(3))
        address = team.address
    assert all(path.startswith(f"{MOUNT}/api/") for path in proxy.paths)
    with signed_in(browser, team_address, server.login) as page:
        page.goto(address)
        answer(page, 2, "2", "Tab", "gap under 10 m", "Tab", "Control+Enter")
        answer(page, 1)
        expect(page.get_by_text("Task 2 of 3")).to_be_visible()
        expect(page.locator(".lsf-current-task__task-count")).to_be_hidden()
        # Here the browser decides where Tab goes after a dialog, and words that miss the box must do no harm.
        page.get_by_text("Instructions", exact=True).click()
        press(page, "Escape")
        page.get_by_text("Judge the action named above the clip").wait_for(state="hidden")
        press(page, "2", "Tab", "gap under 10 m", "Enter", "Tab", "Control+Enter", "too close", "Tab", "Control+Enter")
        answer(page, 0, "1", "Control+Enter")
        catch_up(tmp_path, store)
        assert store.labels() == [] and URL_VARIABLE in caplog.text
        monkeypatch.setenv(URL_VARIABLE, team_address)
        eventually(lambda: catch_up(tmp_path, store) or len(store.labels()) == 3, page.wait_for_timeout)
        page.goto(next(iter(store.syncs().values())).link_to("s0"))
        answer(page, 0, "x", "Tab", "all clear", "Shift+Enter", "End", " by 30 m", "Tab", "Control+Enter")
        eventually(lambda: catch_up(tmp_path, store) or store.labels()[0].explanation, page.wait_for_timeout)
    assert store.labels() == [
        Label("s0", "good", (), "all clear by 30 m"),
        Label("s1", "bad", (), "too close"),
        Label("s2", "bad", (), "gap under 10 m"),
    ]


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


def test_a_port_is_served_even_when_the_server_is_up_on_another(server, store, tmp_path):
    with pytest.raises(HitlError, match="not available"), socket.create_server(("127.0.0.1", 0)) as taken:
        PrivateServer(port=taken.getsockname()[1]).start()
    url, port = server.start(), unused_port()
    with StudioLabeller(tmp_path, store, port=port) as labeller:
        labeller.submit(tasks(1))
        assert labeller.address.startswith(f"http://127.0.0.1:{port}/")
    with StudioLabeller(tmp_path, store) as labeller:
        labeller.sync()
        assert labeller.address.startswith(url) and labeller.waiting_for() == {"s0"}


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


def test_enter_ends_the_wait_unless_it_was_pressed_beforehand(labeller, monkeypatch, caplog):
    caplog.set_level("INFO", "hitl")
    labeller.submit(tasks(1))
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "w", buffering=1) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        keys.write("\n")
        waiting = threading.Thread(target=session.wait_for, args=(labeller, ["s0"]), daemon=True)
        waiting.start()
        eventually(lambda: "press Enter" in caplog.text)
        waiting.join(1)
        assert waiting.is_alive()
        keys.write("\n")
        waiting.join(60)
    assert not waiting.is_alive() and labeller.waiting_for() == {"s0"}


def test_a_run_waits_once_and_can_be_told_to_carry_on_with_no_terminal(sdk, tmp_path, capfd):
    folder = tmp_path / "run"
    config = {
        "demonstration": {"steps": 200},
        "labels": {"labeller": "studio", "budget": 4},
        "exploration": {"rounds": 2, "steps": 64, "imagined_steps": 0, "environments": 2, "width": 16},
        "world_model": {"updates": 0},
        "evaluation": {"episodes": 1, "stock_episodes": 0},
    }
    run = hitl.train(folder, preset="quick", config=config, until="flag")
    assert command(capfd, "studio", folder, "--once")["labels"] == 0
    with pytest.raises(HitlError, match="no label"):
        command(capfd, "done", folder)
    running = threading.Thread(target=run.advance, daemon=True)
    running.start()
    ids = task_ids(sdk, folder)
    for number, verdict in zip(ids[:2], ["good", "bad"], strict=True):
        sdk.annotations.create(number, result=result(verdict))
    eventually(lambda: len(run.labels.labels()) == 2)
    running.join(0.5)
    assert running.is_alive()
    command(capfd, "done", folder)
    running.join(300)
    assert not running.is_alive()
    assert len(run.folder.rounds()) == 2 and (folder / "report.html").exists()


def test_a_finished_run_takes_in_answers_that_no_command_of_its_own_saw(own_run, server, sdk, capfd):
    samples = [task.sample_id for task in hitl.load(own_run).tasks()]
    store = LabelStore(own_run / "labels.sqlite")
    with StudioLabeller(own_run, store) as labeller:
        labeller.submit(hitl.load(own_run).tasks()[:3])
    ids = task_ids(sdk, own_run)
    sdk.annotations.create(ids[0], result=result("bad"))
    hitl.load(own_run).advance("flag")
    assert store.deciding_labels() == [Label(samples[0], "bad")]

    sdk.annotations.create(ids[1], result=result("bad"))
    sdk.annotations.create(ids[1], result=result("good"))
    status = command(capfd, "status", own_run)
    assert (status["agreement"], status["conflicts"]) == (None, [])
    assert datetime.now(UTC) - datetime.fromisoformat(status["last_synced"]) < timedelta(minutes=1)
    assert Label(samples[1], "good") in store.labels()

    colleague = sdk.users.create(email="third@example.com", username="third")
    sdk.annotations.create(ids[1], result=result("bad", "other"), completed_by=colleague.id)
    app(["label", "status", str(own_run)])
    printed = capfd.readouterr().out
    for words in (
        "Last synced",
        f"data?task={ids[1]}",
        "third@example.com: bad (other)",
        f"{server.login.username}: good",
    ):
        assert words in printed
    settled = command(capfd, "settle", own_run, samples[1], "good")
    assert (settled["conflicts"], settled["agreement"]["observed"]) == ([], 0)
    assert Label(samples[1], "good") in store.labels()

    command(capfd, "withdraw", own_run, "--source", "settled")
    assert command(capfd, "status", own_run)["conflicts"] == [samples[1]]
    command(capfd, "withdraw", own_run, "--annotator", "third@example.com")
    assert command(capfd, "status", own_run)["conflicts"] == []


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
    waiting = threading.Thread(target=session.wait_for, args=(labeller, ["s0", "s1"]), daemon=True)
    waiting.start()
    eventually(lambda: labeller.server.process)
    assert server.start() == url
    sdk.annotations.create(ids[1], result=result("bad"))
    waiting.join(60)
    assert store.labels() == [Label("s0", "bad"), Label("s1", "good")]
    labeller.server.process.stdin.close()  # as the owner's death does
    assert labeller.server.process.wait(30) == 0
    labeller.server.process.stdin = None
