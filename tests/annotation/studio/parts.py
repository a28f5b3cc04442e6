"""Tasks, answers and keys that the tests of Label Studio share."""

import json
import socket
import time
from contextlib import contextmanager
from dataclasses import replace

import httpx
import numpy as np

from hitl.annotation.labels.records import Task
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


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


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


def press(page, *keys):
    for key in keys:
        page.keyboard.type(key) if " " in key else page.keyboard.press(key)


def answer(page, number, *keys):
    page.locator(".lsf-editor").get_by_text(f"Scene {number} <b>in words</b>").wait_for()
    page.wait_for_timeout(500)  # the form binds its keys just after it appears
    press(page, *keys)


def open_instructions(page):
    """The dialog may miss an Escape that comes before it has faded in."""
    page.get_by_text("Instructions", exact=True).click()
    page.locator(".lsf-modal-ls.lsf-visible").get_by_text("Judge the action named above the clip").wait_for()


def stored(page, labeller, *labels):
    eventually(lambda: labeller.sync() and set(labels) <= set(labeller.store.labels()), page.wait_for_timeout)
