"""The private server: its ports, its privacy and its lifetime."""

import socket
import sys
import threading
from pathlib import Path

import httpx
import pytest
from packaging.specifiers import SpecifierSet

from hitl import HitlError
from hitl.annotation.labels.records import Label
from hitl.annotation.studio import launch, session
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.annotation.studio.server import PrivateServer, install

from .parts import (
    eventually,
    result,
    task_ids,
    tasks,
    unused_port,
)


def test_a_python_that_is_too_new_for_label_studio_is_not_given_to_it(tmp_path, monkeypatch):
    calls = []

    def uv(*arguments):
        calls.append(arguments)
        if arguments[0] == "venv":
            Path(arguments[-1]).mkdir()

    monkeypatch.setenv("HITL_CACHE", str(tmp_path))
    monkeypatch.setattr("hitl.annotation.studio.server._uv", uv)
    for version in (3, 13, 5), (3, 14, 0):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "version_info", version)
            install()
    (*_, own, own_folder), _, (*_, older, older_folder), _ = calls
    assert own == sys.executable
    assert list(SpecifierSet(older).filter(["3.10.9", "3.11.0", "3.13.5", "3.14.0"])) == ["3.11.0", "3.13.5"]
    assert own_folder != older_folder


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
