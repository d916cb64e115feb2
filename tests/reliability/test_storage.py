"""A full disk, a read-only folder and a database that cannot be read, through the real command."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, Lines, bash, wait_for
from support.system import linux_only

MOUNT = 'cp -r "$0" "$0.before" && mount -t tmpfs -o size=8m,mode=700 none "$0" && cp "$0.before"/*.json "$0"'


class Disk:
    """Puts a harness's agent directory on a small file system, in a mount namespace that its commands then join."""

    def __init__(self, harness):
        if sys.platform != "linux":
            pytest.skip("needs Linux")
        script = f"{MOUNT} && echo mounted && exec sleep infinity"
        holder = harness.start(script, str(harness.agent_dir.path), command=["unshare", "-rm", "sh", "-c"])
        if not holder.stdout.readline():
            pytest.skip("needs user and mount namespaces")
        self._join = ["nsenter", f"-t{holder.pid}", "-U", "-m", "--preserve-credentials", f"--wdns={harness.project}"]
        self._inside, self.path = harness.agent_dir.path, Path(f"/proc/{holder.pid}/root{harness.agent_dir.path}")
        harness.command = [*self._join, *harness.command]

    def fill(self):
        with open(self.path / "ballast", "ab", buffering=0) as ballast, suppress(OSError):
            while True:
                ballast.write(bytes(4096))

    def free(self):
        (self.path / "ballast").unlink()

    def cover_read_only(self):
        """A mount with files open for writing cannot be made read-only, so another goes over it."""
        subprocess.run([*self._join, "mount", "--bind", "-o", "ro", self._inside, self._inside], check=True)

    def remount(self, mode):
        subprocess.run([*self._join, "mount", "-o", f"remount,bind,{mode}", self._inside], check=True)


@pytest.fixture
def disk(own_harness):
    return Disk(own_harness)


def prompts_seen(harness):
    """All that the latest session's user has said, as the model is sent it."""
    harness.model.follow(harness.model.default_script)
    harness.run("-c", "-p", "again")
    return harness.model.requests[-1].texts("user")[:-1]


def test_a_disk_that_fills_in_a_run_holds_back_the_next_command_until_there_is_room(own_harness, disk):
    def script(request):
        if len(request.texts("tool")) == 1:
            disk.fill()
        return [call(bash("echo 1 >> ran")), call(bash("echo 2 >> ran")), say("done")][len(request.texts("tool"))]

    own_harness.model.follow(script)
    process = own_harness.start("-p", "task")
    assert "free some space" in Lines(process.stderr).until("database")
    assert (own_harness.project / "ran").read_text() == "1\n"
    assert "free some space" in own_harness.run("ps").stdout
    assert "free some space" in own_harness.refused("-c", "-p", "refused")
    assert "free some space" in own_harness.refused("-p", "refused too")
    disk.free()
    assert (process.stdout.read(), process.wait()) == (b"done\n", 0)
    assert (own_harness.project / "ran").read_text() == "1\n2\n"
    assert prompts_seen(own_harness) == ["task"]


def test_what_could_not_be_saved_was_never_acknowledged_or_run(own_harness, disk):
    client = own_harness.rpc()
    client.prompt("kept")
    disk.fill()
    refusal = client.refused("bash", command="touch ran #" + "x" * 100_000)
    assert "free some space" in refusal and "not saved yet" in refusal
    for role in ("coordinator", "store"):
        own_harness.kill(role)
    disk.free()
    assert prompts_seen(own_harness) == ["kept"]
    assert not (own_harness.project / "ran").exists()


@pytest.mark.parametrize("used", [False, True])
def test_a_fleet_that_starts_on_a_full_disk_says_so_and_works_once_there_is_room(own_harness, disk, used):
    if used:
        own_harness.run("-p", "kept")
        own_harness.run("down")
    disk.fill()
    assert "space" in own_harness.refused("-c", "-p", "refused")
    disk.free()
    assert prompts_seen(own_harness) == ["kept"] * used


def test_a_full_disk_cuts_no_file_short(own_harness, disk):
    own_harness.run("-p", "x" * 100_000)
    own_harness.run("login", "openai", stdin="sk-first-0123456789")
    session, page = own_harness.json("sessions", "list")[0]["id"], own_harness.agent_dir.path / "page.html"
    (disk.path / page.name).write_text("the earlier export")
    before = {path: path.read_bytes() for path in [*disk.path.glob("*.json"), disk.path / page.name]}
    own_harness.run("search", "x", status=None)  # or the index would be made at some later moment
    names = set(os.listdir(disk.path))
    disk.fill()
    assert "space" in own_harness.refused("login", "openai", stdin="sk-second-0123456789")
    assert "space" in own_harness.refused("export", session, page, "--force")
    assert "disk is full" in own_harness.refused("backup", own_harness.agent_dir.path / "backup.db")
    disk.free()
    assert {path: path.read_bytes() for path in before} == before
    assert set(os.listdir(disk.path)) == names


@linux_only
def test_output_that_has_no_room_is_a_failure(harness):
    with open("/dev/full", "w") as full:
        process = harness.start("-p", "kept", stdout=full)
    assert (process.stderr.read(), process.wait()) == (b"No space left on device.\n", 1)
    assert prompts_seen(harness) == ["kept"]


def test_a_read_only_folder_is_named_by_every_command(own_harness, disk):
    own_harness.run("-p", "kept")
    own_harness.run("down")
    wait_for(lambda: not own_harness.pids("inspan "), "the fleet to end")
    disk.remount("ro")
    for command in (["-c", "-p", "refused"], ["sessions", "list"], ["login", "openai"], ["trust"]):
        refusal = own_harness.refused(*command, stdin="sk-0123456789")
        assert "Read-only file system" in refusal and str(own_harness.agent_dir.path) in refusal
    for command in ("down", "ps", "doctor", "logs"):
        own_harness.run(command, status=None)
    disk.remount("rw")
    assert prompts_seen(own_harness) == ["kept"]


def newer(path):
    with closing(sqlite3.connect(path)) as sql:
        sql.execute("PRAGMA user_version = 999")


def without_header(path):
    path.write_bytes(b"\xff" * 100 + path.read_bytes()[100:])


def without_pages(path):
    path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff"))


def cut_short(path):
    os.truncate(path, 3 * 4096)


@pytest.mark.parametrize("spoil", [newer, without_header, without_pages, cut_short])
def test_a_database_that_cannot_be_read_is_left_alone_and_a_backup_takes_its_place(own_harness, spoil):
    harness, database, backup = own_harness, own_harness.agent_dir.database, own_harness.root / "backup.db"
    harness.run("-p", "kept")
    harness.run("backup", backup)
    harness.run("down")
    with closing(sqlite3.connect(database)) as sql:
        sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    spoil(database)
    spoilt = database.read_bytes()
    harness.model.play(call(bash("touch ran")))
    for command in (["-p", "refused"], ["-c", "-p", "refused"], ["sessions", "list"], ["search", "kept"], ["usage"]):
        assert "left as it is" in harness.refused(*command)
    harness.run("down")
    assert (database.read_bytes(), harness.model.requests) == (spoilt, [])
    assert "refused" in next((harness.agent_dir.path / "unsent").iterdir()).read_text()
    backup.replace(database)
    assert prompts_seen(harness) == ["kept"]


def start_two_commands(harness):
    """Returns while the first runs."""
    replies = [call(bash(GATED)), call(bash("echo second >> ran")), say("done")]
    harness.model.follow(lambda request: replies[len(request.texts("tool"))])
    harness.run("--detach", "--session-id", "task", "task")
    harness.wait_until_held()


def assert_waits_and_then_finishes(harness, cause, mend):
    harness.release()
    assert cause in harness.refused("--session", "task", "-p")
    wait_for(lambda: not [pid for shell in ("/bin/bash", "/usr/bin/bash", "bash") for pid in harness.pids(shell)])
    assert cause in harness.refused("sessions", "list")
    assert (harness.project / "ran").read_text() == "run\n"
    mend()
    harness.run("--session", "task", "-p", status=None)
    wait_for(lambda: harness.json("ps") == [], "the run to end")
    assert (harness.project / "ran").read_text() == "run\nsecond\n"
    assert prompts_seen(harness) == ["task"]


@pytest.mark.parametrize("spoil", [newer, without_pages])
def test_a_database_that_goes_bad_in_a_run_holds_back_the_next_command(own_harness, spoil):
    start_two_commands(own_harness)
    database = own_harness.agent_dir.database
    own_harness.kill("store", signal.SIGSTOP)
    with closing(sqlite3.connect(database)) as sql:
        sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    whole = database.read_bytes()
    spoil(database)
    own_harness.kill("store")

    def mend():
        own_harness.run("down")
        for journal in database.parent.glob("inspan.db-*"):
            journal.unlink()
        database.write_bytes(whole)

    assert_waits_and_then_finishes(own_harness, "left as it is", mend)


def test_a_folder_that_turns_read_only_in_a_run_holds_back_the_next_command(own_harness, disk):
    start_two_commands(own_harness)
    disk.cover_read_only()
    own_harness.kill("store")
    assert_waits_and_then_finishes(own_harness, "Read-only file system", lambda: disk.remount("rw"))
