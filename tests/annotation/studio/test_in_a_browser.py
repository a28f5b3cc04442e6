"""Labelling in a real browser."""

import pytest
from playwright.sync_api import expect

from hitl.annotation.labels.records import CATEGORIES, Label
from hitl.annotation.studio.labeller import StudioLabeller

from .parts import (
    answer,
    eventually,
    open_instructions,
    press,
    result,
    signed_in,
    stored,
    task_ids,
    tasks,
)


@pytest.fixture(scope="module")
def page(browser, server):
    with signed_in(browser, server.start(), server.login) as page:
        yield page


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
        open_instructions(page)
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
