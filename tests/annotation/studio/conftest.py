"""One real Label Studio server for this folder, put in place by the product's own installer."""

import shutil

import pytest
from label_studio_sdk import LabelStudio
from playwright.sync_api import sync_playwright

from hitl.annotation.labels.store import LabelStore
from hitl.annotation.studio import session
from hitl.annotation.studio.api import URL_VARIABLE
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.annotation.studio.server import PrivateServer


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HITL_DATA", str(tmp_path_factory.mktemp("data")))
        patch.delenv(URL_VARIABLE, raising=False)
        patch.setattr(session, "POLL", 0.1)
        server = PrivateServer()
        server.start()
        yield server
        server.stop()


@pytest.fixture(scope="package")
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


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
