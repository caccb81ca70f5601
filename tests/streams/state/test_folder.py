import errno
import os
from contextlib import closing

import pytest

from streams.errors import InputError
from streams.state.folder import StateFolder

DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "changed": lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"),
}


@pytest.fixture
def folder(tmp_path):
    with closing(StateFolder(tmp_path / "state")) as made:
        yield made


@pytest.mark.parametrize("name", ["detectors", "notifier.../../x", "ü" * 300])
@pytest.mark.parametrize("content", [b"", b"value"])
def test_any_name_holds_its_value_inside_the_folder(folder, caplog, name, content):
    assert folder.read(name) is None
    folder.write(name, content)
    assert folder.read(name) == content
    assert len(list(folder.path.iterdir())) == 3
    assert not caplog.records


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_the_loss_of_one_copy_loses_nothing_and_is_mended(folder, caplog, damage, order):
    folder.write("x", b"old")
    folder.write("x", b"new")
    for copy in order:
        DAMAGE[damage](folder.path / f"x.{copy}")
        assert folder.read("x") == b"new"
        assert f"x.{copy} is" in caplog.text


def test_without_a_whole_copy_the_damaged_ones_are_kept(folder, caplog):
    folder.write("x", b"value")
    for copy in "ab":
        (folder.path / f"x.{copy}").write_bytes(b"rubbish")
    assert folder.read("x") is None
    assert "no intact copy" in caplog.text
    assert [path.read_bytes() for path in folder.path.glob("*.damaged")] == [b"rubbish"] * 2


def test_after_a_kill_between_the_copies_what_was_read_stays(folder):
    folder.write("x", b"old")
    old = (folder.path / "x.b").read_bytes()
    folder.write("x", b"new")
    (folder.path / "x.b").write_bytes(old)
    assert folder.read("x") == b"new"
    (folder.path / "x.a").unlink()
    assert folder.read("x") == b"new"


def test_a_full_disk_is_logged_once_and_spoils_nothing(folder, caplog, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder.write("x", b"old")
    monkeypatch.setattr(os, "fsync", full)
    for name in "xyx":
        folder.write(name, b"new")
    assert caplog.text.count("no space left") == 1
    assert folder.read("x") == b"old"
    assert not list(folder.path.glob("*.partial"))


def test_a_folder_that_cannot_be_used_is_refused_with_the_cause(folder):
    with pytest.raises(InputError, match="another watch is using it"):
        StateFolder(folder.path)
    with pytest.raises(InputError, match="it is not a folder"):
        StateFolder(folder.path / "lock")
    with pytest.raises(InputError, match="not a directory"):
        StateFolder(folder.path / "lock" / "below")
