"""Nothing that happens to the kernel cache stops the work."""

import importlib
import sys

import pytest

SOURCE = """
from hitl.envs.kernel.jit import kernel, part

@part
def add(one, other):
    return one + other

@kernel
def double(value):
    return add(value, value)
"""


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Imports a kernel anew, as another process would, and tells whether it came from the cache."""
    (tmp_path / "one_kernel.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("HITL_CACHE", str(tmp_path / "cache"))

    def is_cached():
        sys.modules.pop("one_kernel", None)
        double = importlib.import_module("one_kernel").double
        assert double(21) == 42
        return bool(double.stats.cache_hits)

    return is_cached


def flip_middle(data):
    middle = len(data) // 2
    return data[:middle] + bytes(byte ^ 0xFF for byte in data[middle : middle + 8]) + data[middle + 8 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], flip_middle])
def test_a_damaged_entry_is_compiled_again_and_mended(fresh_kernel, tmp_path, suffix, damage):
    assert not fresh_kernel()
    (file,) = (tmp_path / "cache").rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [fresh_kernel(), fresh_kernel()] == [False, True]


def test_a_cache_that_cannot_be_written_is_done_without(fresh_kernel, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file where the folder should be")
    assert [fresh_kernel(), fresh_kernel()] == [False, False]
    assert "Set HITL_CACHE" in caplog.text and not list(tmp_path.rglob("*.nbi"))


def test_parts_are_linked_into_their_kernel_and_not_kept_apart(fresh_kernel, tmp_path):
    assert [fresh_kernel(), fresh_kernel()] == [False, True]
    assert [file.name.partition("-")[0] for file in (tmp_path / "cache").rglob("*.nbc")] == ["one_kernel.double"]
