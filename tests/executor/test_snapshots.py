"""The history behind rewind, on real folders and real git."""

import base64
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import msgspec
import pytest

from inspan.actors.executor.rewind import history as histories
from inspan.actors.executor.rewind import restoring, steps
from inspan.actors.executor.rewind.history import FolderHistory
from inspan.actors.executor.rewind.restoring import FileRewind
from inspan.actors.executor.rewind.retention import expire_all
from inspan.actors.executor.rewind.session_cleanup import delete_snapshots
from inspan.actors.executor.snapshots import walk, watcher, writer
from inspan.bus.model.snapshots import RewindPath, Selection, SnapshotRequest, SnapshotSettings, TurnId
from support.file_changes import make_repository, read_tree
from support.rewind_sequences import run_sequence

LIMITS = SnapshotSettings(max_file_megabytes=1)
DAY = 86_400


class Project:
    def __init__(self, base):
        self.root = base / "project"
        self.agent_dir = base / "agent"
        self.root.mkdir()
        self.variables = {"PATH": os.environ["PATH"], "HOME": str(base / "home")}
        self.history = FolderHistory(self.agent_dir, str(self.root), self.variables)
        self.clock = int(time.time() * 1000)

    def sh(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.root, env=self.variables, check=True)

    def turn(self, age_days=0):
        self.clock += 1
        return TurnId("turn", self.clock - age_days * DAY * 1000)

    def run(self, script, session="session", age_days=0, limits=LIMITS):
        turn = self.turn(age_days)
        command = self.history.begin_command(session, SnapshotRequest(turn, limits))
        self.sh(script)
        command.began = time.monotonic()  # however busy the machine is
        self.history.end_command(command)
        return turn

    def rewind(self, *turns, redo=(), **include):
        rewind = FileRewind(self.history, str(self.root), RewindPath(turns, redo, turns), LIMITS, 0o022)
        planned = rewind.preview()
        done = rewind.restore("session", self.turn(), Selection(**include))
        assert include or (done.files, done.unrestored) == (planned.files, planned.unrestored)
        return done

    def names(self):
        return set(read_tree(self.root))

    def stored(self):
        """All content under `snapshots/`, as git sees it and as it lies there."""
        asked = ["git", "--git-dir", self.history.directory, "cat-file", "--batch-all-objects", "--batch"]
        raw = [path.read_bytes() for path in self.agent_dir.rglob("*") if path.is_file()]
        return subprocess.run(asked, capture_output=True).stdout + b"".join(raw)


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path.resolve())
    yield made
    made.history.close()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("template"))


def reasons(restoration):
    return {each.path: each.reason for each in restoration.unrestored}


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_random_histories_are_rewound_exactly_or_the_difference_is_named(tmp_path, repository, first):
    for seed in range(first, first + 40):
        run_sequence(seed, tmp_path.resolve() / str(seed), repository)


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (writer._Writer, "_set_folder_mode", lambda *_: None),
        (watcher.InotifyWatcher, "changed", lambda _: set()),
        (walk.Walk, "_is_tracked", lambda *_: False),
        (restoring, "keep_last_copies", lambda *_: None),
        (restoring.FileRewind, "_unrestored", lambda *_: ()),
        (restoring.FileRewind, "_not_chosen", lambda *_: set()),
        (steps, "Writing", type("NoRecord", (), {})),
    ],
)
def test_random_histories_find_a_planted_fault(tmp_path, repository, monkeypatch, owner, name, fault):
    if owner is watcher.InotifyWatcher and not watcher.start_watcher(bytes(tmp_path.resolve())):
        pytest.skip("no inotify here")
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=r"seed \d+: AssertionError"):
        for seed in range(1000):
            run_sequence(seed, tmp_path.resolve() / str(seed), repository)


@pytest.mark.parametrize(
    ("setup", "command", "kept"),
    [
        ("seq 300000 > data", "gzip data", "data.gz"),
        ("seq 300000 > data; echo 1 > a", "cat data >> a; rm data", "a"),
        ("echo .env > .gitignore; echo S=1 > .env", "echo dist > .gitignore; echo N=1 >> .env", ".env"),
        ("echo .env > .gitignore; echo S=1 > .env", "cp .env saved; echo LONGER=1 > .env", "saved"),
        ("echo .env > .gitignore; echo S=1 > .env; echo old > a", "mv .env a", "a"),
        ("echo data > .gitignore; mkdir data; echo 1 > data/x", "mkdir old; mv data/x old", "old/x"),
        ("echo data > .gitignore; mkdir data; echo 1 > data/x", "tar cf all.tar data; rm -r data", "all.tar"),
        ("mkdir -p node_modules/p; echo 1 > node_modules/p/x", "cp node_modules/p/x x; rm -r node_modules", "x"),
        ("echo mine > ../draft; touch -t 202001010000 ../draft", "mv ../draft .", "draft"),
        ("git init -q", "tar cf history.tar .git; rm -rf .git", "history.tar"),
    ],
)
def test_what_may_be_a_last_copy_is_kept_and_named(project, setup, command, kept):
    project.sh(setup)
    turn = project.run(command)
    content = (project.root / kept).read_bytes()
    done = project.rewind(turn, all=True)
    assert (project.root / kept).read_bytes() == content and kept in reasons(done)


def test_a_copy_is_kept_when_its_original_was_deleted_outside_the_rewind(project):
    project.sh("seq 300000 > data")
    turn = project.run("gzip -c data > data.gz; head data > sample")
    project.sh("rm data")
    done = project.rewind(turn)
    assert reasons(done) == {"data.gz": "it may be the last copy of data"} and done.uncertain[0].path == "sample"


def test_what_has_a_snapshot_goes_back_even_beside_a_loss(project):
    project.sh("echo '*.log' > .gitignore; echo log > run.log; echo old text > a; mkdir d; echo moved > d/x")
    done = project.rewind(project.run("rm run.log; echo new text > a; mv d e; touch empty"))
    assert project.names() == {".gitignore", "a", "d", "d/x"} and list(reasons(done)) == ["run.log"]
    assert (project.root / "a").read_text() == "old text\n"


def test_many_ignored_changes_are_named_by_their_folder_and_caches_not_at_all(project):
    project.sh("echo dist > .gitignore; mkdir dist")
    done = project.rewind(project.run("for n in $(seq 30); do echo > dist/$n; done; mkdir __pycache__"))
    assert list(reasons(done)) == ["dist/"] and "30 changes" in reasons(done)["dist/"]


def test_hard_links_stay_linked_and_a_new_link_is_not_written_through(project):
    project.sh("echo old > a; ln a ../twin; echo own > b; echo other > ../other")
    project.rewind(project.run("echo new > a; ln -f ../other b"), all=True)
    assert (project.root / "a").samefile(project.root / "../twin")
    assert [(project.root / name).read_text() for name in ("a", "b", "../other")] == ["old\n", "own\n", "other\n"]


def test_a_change_that_the_watcher_cannot_see_is_found_when_the_run_ends(project):
    project.sh("echo old > a")
    began = time.time_ns() - 10**9
    turn = project.run("ln a ../brief; echo changed > ../brief; rm ../brief")
    project.history.verify(SnapshotRequest(turn, LIMITS), began, time.time_ns())
    project.rewind(turn, all=True)
    assert (project.root / "a").read_text() == "old\n"


@pytest.mark.parametrize("stamp", ["200001010000", "203701010000"])
def test_a_change_that_keeps_a_files_size_and_odd_time_is_seen(project, stamp):
    project.sh(f"echo old > a; touch -t {stamp} a")
    project.history = FolderHistory(project.agent_dir, str(project.root), project.variables, watch=False)
    assert not project.rewind(project.run(f"echo new > a; touch -t {stamp} a")).is_incomplete
    assert (project.root / "a").read_text() == "old\n"


def test_any_place_in_a_history_can_be_reached_from_any_other(project):
    scripts = ("echo 1 > a; mkdir -m 700 d", "rm a; mkdir a; echo 2 > a/x; ln -s a l", "rm -r a l; echo 3 > l; rmdir d")
    states = [read_tree(project.root)]
    turns = []
    for script in scripts:
        turns.append(project.run(script))
        states.append(read_tree(project.root))
    here = 3
    for there in (0, 2, 1, 3, 1, 0, 3):
        assert not project.rewind(*turns[there:here], redo=tuple(turns[here:there])).is_incomplete
        assert read_tree(project.root) == states[there]
        here = there


def test_two_executors_share_a_folders_history(project):
    other = FolderHistory(project.agent_dir, str(project.root), project.variables)
    first = project.run("echo 1 > a")
    command = other.begin_command("other", SnapshotRequest(project.turn(), LIMITS))
    second = project.run("echo 2 > b")
    other.end_command(command)
    other.close()
    done = project.rewind(first, second)
    assert project.names() == {"b"} and [each.path for each in done.uncertain] == ["b"]


def test_edits_of_a_large_file_are_compressed_and_then_stored_as_differences(project):
    def megabytes():
        return sum(path.stat().st_size for path in project.agent_dir.rglob("*") if path.is_file()) / 1e6

    path = project.root / "data"
    project.sh("seq 150000 > data")
    for _ in range(10):
        recording = SnapshotRequest(project.turn(), LIMITS)
        project.history.record_write("session", recording, str(path), lambda: project.sh("echo x >> data"))
    assert megabytes() < 5
    age(project, 2)
    expire_all(project.agent_dir, project.variables)
    assert megabytes() < 0.5


def age(project, days):
    for path in project.agent_dir.rglob("*"):
        os.utime(path, (time.time() - days * DAY,) * 2)


def test_expiry_deletes_old_changes_and_keeps_the_rest_whole(project):
    project.sh("echo ancient > file")
    old = project.run("echo recent > file", age_days=40)
    new = project.run("echo now > file")
    age(project, 2)
    expire_all(project.agent_dir, project.variables)
    assert b"ancient" not in project.stored()
    done = project.rewind(old, new)
    assert (project.root / "file").read_text() == "recent\n" and "expired" in done.notes[0]


@pytest.mark.parametrize(
    ("when_recorded", "users_then", "users_now", "is_kept"),
    [(365, 30, 30, True), (5, 365, 365, False), (30, 30, 365, True), (365, 365, 30, False)],
)
def test_a_folder_expires_by_its_projects_limits_or_else_the_users(
    project, when_recorded, users_then, users_now, is_kept
):
    def set_users(days):
        project.agent_dir.mkdir(exist_ok=True)
        (project.agent_dir / "settings.json").write_bytes(msgspec.json.encode({"snapshots": {"keepDays": days}}))

    set_users(users_then)
    project.sh("echo ancient > file")
    project.run("echo recent > file", age_days=40, limits=SnapshotSettings(keep_days=when_recorded))
    set_users(users_now)
    age(project, 2)
    expire_all(project.agent_dir, project.variables)
    assert (b"ancient" in project.stored()) == is_kept


def test_a_history_that_nobody_uses_is_emptied_and_can_start_again(project):
    project.run("echo old > file", age_days=40)
    age(project, 40)
    expire_all(project.agent_dir, project.variables)
    assert not (project.history.directory / "objects").exists()
    project.rewind(project.run("rm file"))
    assert (project.root / "file").read_text() == "old\n"


def test_deleting_a_session_removes_its_content_and_spares_what_others_need(project):
    project.sh("for n in $(seq 70); do echo packed-$n > $n; done")
    shared = project.run("echo changed > 1", "doomed")
    project.run("echo SECRET > key; rm 2", "doomed")
    project.sh("rm key")
    other = project.run("echo changed > 3", "other")
    assert b"SECRET" in project.stored()
    for _ in range(2):
        delete_snapshots(project.agent_dir, ["doomed"], project.variables, kept=[shared])
    assert b"SECRET" not in project.stored() and b"packed-2\n" not in project.stored()
    assert not project.rewind(shared, other, project.run("rm 4")).is_incomplete
    assert [(project.root / name).read_text() for name in "134"] == ["packed-1\n", "packed-3\n", "packed-4\n"]
    delete_snapshots(project.agent_dir, ["other", "session"], project.variables, turns=[shared])
    assert [path.name for path in project.history.directory.iterdir()] == ["lock"]


def test_a_folder_that_grows_too_large_in_a_command_is_named_and_recovers(project, monkeypatch):
    monkeypatch.setattr(histories, "_TOO_LARGE_SECONDS", 0)
    turn = project.turn()
    command = project.history.begin_command("session", SnapshotRequest(turn, SnapshotSettings(max_files=2)))
    project.sh("touch a b c")
    with pytest.raises(walk.TooLarge):
        project.history.end_command(command)
    assert "too large" in project.rewind(turn).notes[0]
    assert not project.rewind(project.run("rm a")).is_incomplete and project.names() == {"a", "b", "c"}


def test_snapshots_of_version_0_1_0_still_rewind(project, tmp_path):
    """The archive was made in /tmp/inspan-0.1.0, so the absolute paths in it are moved here."""

    def moved(path):
        return path.replace(b"/tmp/inspan-0.1.0/project", bytes(project.root))

    subprocess.run(["tar", "xpzf", Path(__file__).with_name("snapshots-0.1.0.tar.gz")], cwd=tmp_path, check=True)
    directory = project.history.directory
    shutil.copytree(tmp_path / "archive", directory)
    (journal,) = directory.glob("changes/*")
    lines = [json.loads(line) for line in journal.read_text().split()]
    lines = [[base64.b64encode(moved(base64.b64decode(path))).decode(), *rest] for path, *rest in lines]
    journal.write_text("".join(f"\n{json.dumps(line)}" for line in lines))
    denied = msgspec.msgpack.decode((directory / "denied").read_bytes())
    (directory / "denied").write_bytes(msgspec.msgpack.encode({moved(path): bits for path, bits in denied.items()}))
    after = read_tree(project.root)
    later = project.run("echo later > text", "later")
    project.rewind(later)
    delete_snapshots(project.agent_dir, ["later"], project.variables)  # which collects garbage

    assert not project.rewind(TurnId("turn", 1000)).is_incomplete
    assert read_tree(project.root) == {
        "text": (0o100644, b"old\n"),
        "tool": (0o100644, b"tool\n"),
        "keys": (0o40700, b""),
        "keys/id": (0o100600, b"key\n"),
        "link": (0o120000, b"text"),
    }
    project.rewind(redo=(TurnId("turn", 1000),))
    assert read_tree(project.root) == after


def test_rewind_does_not_bring_back_the_temporary_file_of_a_killed_write(project):
    project.sh("echo half > .inspan-0123456789ab.part; echo whole > chapter.part")
    done = project.rewind(project.run("rm .inspan-*.part chapter.part"))
    assert project.names() == {"chapter.part"} and not done.is_incomplete
