"""What a session leaves outside its conversation: large results, spill files, snapshots and workspace copies."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, json_lines, wait_for
from support.machines import Machine, executors, invite, make_checkout, obedient

SPILLS = "echo CANARY; seq 1 30000"


@pytest.fixture
def harness(own_harness):
    own_harness.tmp = own_harness.root / "tmp"
    own_harness.tmp.mkdir()
    own_harness.env["TMPDIR"] = str(own_harness.tmp)
    own_harness.model.follow(obedient)
    return own_harness


def spill_files(harness):
    return sorted(harness.tmp.glob("inspan-*.log"))


def traces(harness):
    """The files of inspan's own that hold the canary. Another process looks, so SQLite's locks are left alone."""
    found = subprocess.run(
        ["grep", "-rls", "CANARY", harness.agent_dir.path, harness.tmp], capture_output=True, text=True
    )
    return found.stdout.split()


def test_long_output_reaches_a_slow_script_whole_but_stays_out_of_the_database(harness):
    command = "head -c 700000 /dev/urandom | base64"
    script = harness.start("--mode", "json", "--session-id", "s", "\n".join([command] * 8))
    wait_for(lambda: len(harness.model.requests) == 9, "the run to end, with nothing of its output read yet")
    harness.kill("store")
    events = json_lines(script.communicate(timeout=30)[0].decode())
    results = [event["result"]["structuredContent"] for event in events if event["type"] == "tool_execution_end"]
    assert len(results) == 8
    assert all(result["output"] == Path(result["full_output_path"]).read_text() for result in results)
    harness.run("down")
    stored = sum(path.lstat().st_size for path in harness.agent_dir.path.rglob("*") if path.is_file())
    assert stored < 4 << 20


def test_deleting_removes_the_spill_files_of_commands_and_tools_but_no_other_sessions(harness):
    extension = harness.project / "ext.py"
    extension.write_text(
        "from inspan.extension import *\next = Extension()\n@ext.tool\ndef much() -> str:\n    return 'CANARY ' * 9999"
    )
    harness.run("--session-id", "other", "-p", "seq 1 30000")
    others = spill_files(harness)
    harness.model.play(call(bash(SPILLS), bash(f"echo {others[0]}"), ("much", {})), say("ok"))
    client = harness.rpc("--session-id", "s", "-e", extension)
    client.prompt("go")
    client.ask("bash", command=SPILLS)
    assert len(spill_files(harness)) == 4
    harness.run("sessions", "delete", "s")
    assert (spill_files(harness), traces(harness)) == (others, [])


@pytest.mark.parametrize("order", [("s", "fork"), ("fork", "s")])
def test_a_spill_file_lasts_as_long_as_any_session_whose_history_has_it(harness, order):
    harness.run("--session-id", "s", "-p", SPILLS)
    shared = spill_files(harness)
    harness.run("--fork", "s", "--session-id", "fork", "-p", "true")
    harness.run("--session", order[0], "-p", SPILLS)
    harness.run("sessions", "delete", order[0])
    assert spill_files(harness) == shared
    harness.run("sessions", "delete", order[1])
    assert traces(harness) == []


def test_the_spill_file_of_a_command_that_never_reported_is_removed_too(harness):
    script = harness.start("--session-id", "s", "-p", f"echo CANARY; seq 1 400000; {GATED}")
    harness.wait_until_held()
    wait_for(lambda: spill_files(harness))
    harness.kill("executor")
    script.communicate(timeout=30)
    harness.run("sessions", "delete", "s")
    assert traces(harness) == []


def test_deleting_a_session_deletes_its_child_sessions(harness):
    def script(request):
        if request.texts("tool"):
            return say("done")
        return call(("subagent", {"task": "A"})) if request.texts("user") == ["go"] else call(bash(SPILLS))

    harness.model.follow(script)
    harness.run("-e", "subagents", "--session-id", "s", "-p", "go")
    assert spill_files(harness)
    assert len(harness.json("sessions", "delete", "s")["deleted"]) == 2
    assert (harness.json("sessions"), traces(harness)) == ([], [])


def test_a_session_in_memory_takes_its_spill_files_with_it_even_in_a_crash(harness):
    client = harness.rpc("--no-session")
    client.prompt(SPILLS)
    held = spill_files(harness)
    harness.kill("store")
    harness.run("--no-session", "-p", SPILLS)
    wait_for(lambda: spill_files(harness) == held, "the closed session's file to go, and the open one's to stay")
    harness.cut_the_power()
    harness.run("sessions")
    wait_for(lambda: not traces(harness))


def test_a_deletion_that_a_crash_cuts_short_is_finished_by_the_next_fleet(harness):
    harness.run("--session-id", "s", "-p", SPILLS)
    harness.kill("executor", signal.SIGSTOP)
    harness.start("sessions", "delete", "s")
    wait_for(lambda: traces(harness) == list(map(os.fspath, spill_files(harness))), "the text to leave the database")
    harness.cut_the_power()
    harness.run("sessions")
    wait_for(lambda: not traces(harness))


def snapshot_contents(agent_directory):
    """Every object in the snapshots, unpacked: a search of the files would miss what is compressed."""
    stores = {path.parent for path in agent_directory.glob("**/snapshots/**/objects")}
    listings = (["git", "--git-dir", store, "cat-file", "--batch-all-objects", "--batch"] for store in stores)
    return b"".join(subprocess.run(listing, capture_output=True, check=True).stdout for listing in listings)


def test_deleting_removes_snapshots_and_workspace_copies(harness):
    make_checkout(harness.project)
    harness.run("--session-id", "here", "-p", "echo CANARY > made")
    (harness.project / "made").unlink()
    harness.run("--worktree", "--session-id", "copy", "-p", "echo CANARY > ignored.secret")
    assert b"CANARY" in snapshot_contents(harness.agent_dir.path) and list(
        harness.agent_dir.path.rglob("ignored.secret")
    )
    harness.run("sessions", "delete", "here", "copy", "--yes")
    assert traces(harness) == [] and b"CANARY" not in snapshot_contents(harness.agent_dir.path)


def test_a_fork_can_still_rewind_what_its_deleted_source_did_and_then_takes_it_along(harness):
    (harness.project / "file").write_text("before")
    harness.run("--session-id", "s", "-p", "echo CANARY > file")
    harness.run("--fork", "s", "--session-id", "fork", "-p", "true")
    harness.run("sessions", "delete", "s")
    harness.run("rewind", "fork", "-n", "2", "--yes", "--all")
    assert (harness.project / "file").read_text() == "before"
    harness.run("sessions", "delete", "fork")
    assert traces(harness) == [] and b"CANARY" not in snapshot_contents(harness.agent_dir.path)


def test_a_parent_can_still_rewind_what_its_deleted_child_did(harness):
    def script(request):
        if request.texts("tool"):
            return say("done")
        writing = ("write", {"path": "made", "content": "CANARY"})
        return call(("subagent", {"task": "A"}) if request.texts("user") == ["go"] else writing)

    harness.model.follow(script)
    harness.run("-e", "subagents", "--session-id", "s", "-p", "go")
    harness.run("sessions", "delete", "A")
    harness.run("rewind", "s", "--yes")
    assert not (harness.project / "made").exists()


def test_a_machine_that_was_away_removes_its_files_when_it_is_back(harness):
    box, token = Machine(harness, "box"), invite(harness)
    box.env["TMPDIR"] = str(harness.tmp)
    executor = box.join(token)
    harness.run("--on", f"box:{harness.project}", "--session-id", "s", "-p", SPILLS)
    executor.terminate()
    executor.wait(30)
    wait_for(lambda: not executors(harness))
    harness.run("sessions", "delete", "s")
    links = box.folder / "agent/spill"  # the file itself is within the fleet's reach too, as both share a disk here
    assert list(links.iterdir())
    box.join(token)
    harness.kill("store")  # the next one tries at once, not in a minute
    wait_for(lambda: not (list(links.iterdir()) or spill_files(harness)))
