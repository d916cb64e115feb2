"""Rewind of a write whose executor died before it could record the outcome."""

import os

import pytest

from inspan.actors.executor.rewind.history import FolderHistory
from inspan.actors.executor.rewind.restoring import FileRewind
from inspan.bus.model.snapshots import RewindPath, Selection, SnapshotRequest, SnapshotSettings, TurnId


@pytest.mark.parametrize("afterwards", ["original\n", "changed again\n"])
def test_it_is_undone_whatever_a_later_command_made_of_the_file(tmp_path, afterwards):
    root = tmp_path.resolve() / "project"
    root.mkdir()
    file = root / "file"
    file.write_text("original\n")
    recording = SnapshotRequest(TurnId("turn", 1), SnapshotSettings())
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path / "home")}
    history = FolderHistory(tmp_path / "agent", str(root), variables, watch=False)
    if not (child := os.fork()):
        history.record_write("session", recording, str(file), lambda: os._exit(file.write_text("written\n")))
    os.waitpid(child, 0)
    assert file.read_text() == "written\n"
    command = history.begin_command("session", recording)
    file.write_text(afterwards)
    history.end_command(command)

    rewind = FileRewind(history, str(root), RewindPath((recording.turn,)), recording.limits, 0o022)
    done = rewind.restore("session", TurnId("rewind", 2), Selection(all=True))
    assert file.read_text() == "original\n"
    assert not done.is_incomplete
