"""The archive behind rewind, on real folders and real git."""

import os
import random
import shutil
import time

import pytest
from msgspec.structs import replace

from inspan.actors.executor.snapshots import restoring
from inspan.actors.executor.snapshots.archive import Archive
from inspan.actors.executor.snapshots.pruning import prune_all
from inspan.actors.executor.snapshots.scanning import scan
from inspan.bus.rewinding import Route, SnapshotSettings, Turn

LIMITS, DAY = SnapshotSettings(), 86_400
NAMES = ("a", "b", "a/x", "a/y/z", "b/ü ber", "-dash", "new\nline")


@pytest.fixture
def archive(tmp_path):
    (tmp_path / "project").mkdir()
    return Archive(tmp_path / "snapshots/one", str((tmp_path / "project").resolve()), os.environ, "/nowhere")


def record(archive, turn, change):
    before = archive.snapshot(LIMITS)
    change()
    archive.file(turn, archive.compare(before, archive.snapshot(LIMITS)))
    return turn


def state(root):
    paths = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {p: os.readlink(p) if p.is_symlink() else (p.read_bytes(), p.stat().st_mode & 0o100) for p in paths}


def scramble(root, chance):
    for name in chance.sample(NAMES, 3):
        path = root / name
        for taken in (*reversed(path.relative_to(root).parents[:-1]), name):
            if (root / taken).is_symlink() or (root / taken).is_file():
                (root / taken).unlink()
        shutil.rmtree(path, ignore_errors=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        if (dice := chance.random()) < 0.2:
            path.symlink_to(chance.choice(["nothing", "/nonexistent"]))
        elif dice < 0.8:
            path.write_bytes(chance.choice([b"", b"one\r\n", b"one\n", chance.randbytes(50)]))
            path.chmod(chance.choice([0o644, 0o755]))


@pytest.mark.parametrize("seed", range(6))
def test_any_walk_through_a_history_finds_the_files_as_they_were(archive, tmp_path, seed):
    root, chance = tmp_path / "project", random.Random(seed)
    states, turns = [state(root)], []
    for number in range(6):
        turns.append(record(archive, Turn("turn", number + 1), lambda: scramble(root, chance)))
        states.append(state(root))
    here = len(turns)
    for number, there in enumerate(chance.choices(range(len(states)), k=6)):
        route = Route(tuple(turns[there:here]), tuple(turns[here:there]))
        planned = restoring.preview(archive, route)
        done = restoring.restore(archive, route, Turn("rewind", 100 + number), 0o022)
        assert state(root) == states[there] and not done.conflicts and done.files == planned.files
        restoring.restore(archive, route, Turn("rewind", 100 + number), 0o022)  # as after a restart
        assert state(root) == states[there]
        here = there


@pytest.mark.parametrize("rules", ["data/.gitignore", ".git/info/exclude"])
def test_files_outlast_a_rewind_when_a_rule_that_no_snapshot_held_has_gone(archive, tmp_path, rules):
    root = tmp_path / "project"
    for name, text in ((rules, "*.secret\n.gitignore\n"), ("data/key.secret", "precious")):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    before = replace(archive.snapshot(LIMITS), taken_ns=time.time_ns() + 60 * 10**9)  # a minute later
    (root / rules).unlink()
    archive.file(turn := Turn("turn", 1), archive.compare(before, archive.snapshot(LIMITS)))
    restoring.restore(archive, Route((turn,)), Turn("rewind", 2), 0o022)
    assert (root / "data/key.secret").read_text() == "precious"


def test_a_moved_folder_goes_back_and_what_it_ignored_is_not_deleted(archive, tmp_path):
    root = tmp_path / "project"
    (root / "old").mkdir()
    for name, text in (("old/.gitignore", "*.log"), ("old/code", "code"), (".gitignore", "/old/key"), ("old/key", "k")):
        (root / name).write_text(text)
    time.sleep(0.02)  # file times are coarse
    turn = record(archive, Turn("turn", 1), lambda: (root / "old").rename(root / "new"))
    restoring.restore(archive, Route((turn,)), Turn("rewind", 2), 0o022)
    assert set(state(root)) == {root / name for name in (".gitignore", "old/.gitignore", "old/code", "new/key")}


def test_a_file_that_is_left_out_does_not_have_the_index_written_each_time(archive, tmp_path):
    limits, big = SnapshotSettings(max_file_megabytes=1), tmp_path / "project/big"
    big.write_text("small")
    small = archive.snapshot(limits)
    big.write_bytes(bytes(2 << 20))
    assert archive.snapshot(limits).tree != small.tree
    assert scan(archive.git, limits, None) == (False, {b"big"}, {})


def test_pruning_forgets_old_changes_and_keeps_the_rest_whole(archive, tmp_path):
    file, now = tmp_path / "project/file", time.time()
    file.write_text("ancient")
    old = record(archive, Turn("old", int((now - 40 * DAY) * 1000)), lambda: file.write_text("recent!!"))
    new = record(archive, Turn("new", int(now * 1000)), lambda: file.write_text("now"))
    ancient = archive.steps(old)[0].before.blob
    for path in archive.directory.rglob("*"):
        os.utime(path, (now - 2 * DAY,) * 2)
    prune_all(archive.directory.parent, LIMITS, os.environ)
    assert not archive.steps(old) and not archive.contents([ancient])
    done = restoring.restore(archive, Route((old, new)), Turn("rewind", int(now * 1000)), 0o022)
    assert file.read_text() == "recent!!" and "pruned" in done.notes[0]


def test_an_archive_that_nobody_uses_is_emptied_and_can_start_again(archive, tmp_path):
    file, then = tmp_path / "project/file", time.time() - 40 * DAY
    record(archive, Turn("old", int(then * 1000)), lambda: file.write_text("old"))
    for path in archive.directory.rglob("*"):
        os.utime(path, (then, then))
    prune_all(archive.directory.parent, LIMITS, os.environ)
    assert not (archive.directory / "objects").exists()
    new = record(archive, Turn("new", int(time.time() * 1000)), file.unlink)
    restoring.restore(archive, Route((new,)), Turn("rewind", 1), 0o022)
    assert file.read_text() == "old"
