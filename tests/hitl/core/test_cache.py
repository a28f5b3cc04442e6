import shutil

import pytest

from hitl.core.cache import Cache


@pytest.fixture
def reopen(tmp_path, monkeypatch):
    """Opens a copy of a filled cache, as a later process would, after a change to its file."""
    monkeypatch.setenv("HITL_CACHE", str(tmp_path / "first"))
    Cache("model").put([("key", b"the value"), *((str(number), bytes(3000)) for number in range(50))])

    def opened(change):
        file = shutil.copytree(tmp_path / "first", tmp_path / "later") / "models" / "cache.db"
        file.write_bytes(change(file.read_bytes()))
        monkeypatch.setenv("HITL_CACHE", str(tmp_path / "later"))
        return Cache("model")

    return opened


def test_entries_outlast_the_process_and_keep_to_their_section(reopen):
    assert reopen(lambda content: content).get("key") == b"the value"
    assert Cache("another model").get("key") is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"damaged" * 999,
        lambda content: content[: len(content) // 2],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
        lambda content: content.replace(b"the value", b"the valve"),
    ],
)
def test_a_damaged_cache_is_filled_again(reopen, tmp_path, damage):
    assert reopen(damage).text("key", lambda: "computed anew") == "computed anew"
    assert b"computed anew" in (tmp_path / "later" / "models" / "cache.db").read_bytes()


def test_a_read_only_database_does_not_stop_the_work(reopen):
    cache = reopen(lambda content: content[:18] + b"\x03" + content[19:])  # SQLite's own mark, which binds root too
    assert cache.text("new", lambda: "first") == cache.text("new", lambda: "second") == "first"


def test_a_folder_that_cannot_be_made_is_mentioned_once(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HITL_CACHE", str(tmp_path / "file" / "cache"))
    assert Cache("model").text("key", lambda: "first") == Cache("model").text("key", lambda: "second") == "first"
    assert caplog.text.count("HITL_CACHE") == 1
