"""A team's own server: tokens, addresses, proxies and https."""

import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme
from playwright.sync_api import expect

from hitl import HitlError
from hitl.annotation.labels.records import Label
from hitl.annotation.studio import launch, session
from hitl.annotation.studio.api import TOKEN_VARIABLE, URL_VARIABLE, server_address
from hitl.annotation.studio.catch_up import catch_up
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.annotation.studio.server import PRIVATE_SETTINGS, install

from .parts import (
    answer,
    eventually,
    open_instructions,
    press,
    project_of,
    result,
    signed_in,
    task_ids,
    tasks,
    unused_port,
)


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
        open_instructions(page)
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
