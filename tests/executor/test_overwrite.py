"""A file with hard links is whole again after its writer and the executor have died together."""

import os
import subprocess

import pytest

from inspan.bus.model.placement import Sandbox
from inspan.common import overwrite
from support.executor import ExecutorHarness
from support.sandbox import needs_bubblewrap

OLD = b"old line\n" * 2000
NEW = b"a new line\n" * 3000


class Killed(BaseException):
    pass


def die_while_overwriting(monkeypatch, journals, path, new, left):
    """Leaves the journal of an overwrite with `new`, and `left` in the file."""

    def die(*_, **__):
        path.write_bytes(left)
        raise Killed

    with monkeypatch.context() as patch, path.open("r+b", buffering=0) as file, pytest.raises(Killed):
        patch.setattr(overwrite, "_journals", journals)
        patch.setattr(subprocess, "call", die)
        overwrite.overwrite(bytes(path), file, new)


@pytest.mark.parametrize(
    ("new", "left", "expected"),
    [
        (NEW, OLD + NEW[len(OLD) : 20_001], OLD),
        (NEW, NEW[:5001] + OLD[5001:] + NEW[len(OLD) :], OLD),
        (NEW, OLD[:4096] + NEW[4096:8192] + OLD[8192:] + bytes(500), OLD),
        (b"short", b"short" + OLD[5:], OLD),
        (NEW, NEW, NEW),
        (NEW, b"saved" + OLD[5:], b"saved" + OLD[5:]),
    ],
    ids=["growing", "half way", "power cut", "not yet cut short", "finished", "saved by the user since"],
)
def test_only_a_half_written_file_is_put_back(tmp_path, monkeypatch, new, left, expected):
    (path := tmp_path / "file").write_bytes(OLD)
    die_while_overwriting(monkeypatch, tmp_path / "journals", path, new, left)
    overwrite.recover_overwrites(tmp_path / "journals")
    assert path.read_bytes() == expected and not os.listdir(tmp_path / "journals")


def test_the_next_executor_puts_it_back_and_leaves_no_journal_of_its_own(tmp_path, monkeypatch):
    executor = ExecutorHarness(tmp_path)
    journals = executor.agent_dir.path / "overwrites"
    os.link(path := executor.file("a", OLD), executor.project / "b")
    die_while_overwriting(monkeypatch, journals, path, NEW, NEW[:100] + OLD[100:])
    with executor:
        assert executor.ok("bash", command="sort -u b").strip() == "old line"
        journals.rmdir()
        executor.ok("write", path="a", content="new")
    assert (executor.project / "b").read_text() == "new" and not os.listdir(journals)


@needs_bubblewrap
def test_the_next_sandbox_puts_it_back_but_nothing_outside_its_folder(tmp_path, monkeypatch):
    executor = ExecutorHarness(tmp_path)
    executor.settings["sandbox"] = Sandbox()
    torn = NEW[:100] + OLD[100:]
    (outside := executor.user_home / "file").write_bytes(OLD)
    with executor:
        executor.ok("bash", command="true")
        (journals,) = executor.agent_dir.path.glob("sandboxes/overwrites-*")
        for path in (executor.file("a", OLD), outside):
            die_while_overwriting(monkeypatch, journals, path, NEW, torn)
    with executor:
        assert executor.ok("bash", command="sort -u a").strip() == "old line"
    assert outside.read_bytes() == torn
