"""Rewind takes back what a session did to files, and nothing that anyone else did (row R4)."""

import os
import pty
import shutil
import sys
from pathlib import Path

import pytest

from inspan.actors.executor.snapshots.objects import locked
from inspan.frontends.testing.scripted_model import Response, call, call_chunks, ending, say
from inspan.sdk import Agent, SyncAgent
from support.fleet import GATED, bash, wait_for
from support.machines import git, make_checkout, obedient

LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def harness(harness):
    harness.model.follow(obedient)
    return harness


def files(harness):
    found = (path for path in harness.project.rglob("*") if ".git" not in path.parts and not path.is_dir())
    return {
        str(path.relative_to(harness.project)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in found
    }


def test_a_commands_changes_go_back_with_the_conversation_and_come_again_on_undo(harness):
    make_checkout(harness.project, kept="kept\n", doomed="doomed\n", tool="#!/bin/sh\n")
    (harness.project / ".gitattributes").write_text("* text=auto\n")
    (harness.project / "windows").write_bytes(b"a\r\nb\r\n")
    (harness.project / ("caf\udce9" if sys.platform == "linux" else "cafe")).write_text("latin\n")
    git(harness.project, "add", "windows")
    harness.run("-p", "echo first > first")
    before, repository = (
        files(harness),
        {p: p.read_bytes() for p in (harness.project / ".git").rglob("*") if p.is_file()},
    )
    harness.run(
        "-c", "-p", "rm doomed caf*; mkdir -p a/b; echo new > a/b/new; chmod +x tool\nln -s kept link; echo c > windows"
    )
    after = files(harness)

    shown = harness.run("rewind", "--dry-run").stdout
    assert "+doomed" in shown and "delete a/b/new" in shown and "first" not in shown and files(harness) == after
    assert "--yes" in harness.refused("rewind") and files(harness) == after
    harness.run("rewind", "--yes")
    assert files(harness) == before and not (harness.project / "a").exists()
    assert repository == {p: p.read_bytes() for p in (harness.project / ".git").rglob("*") if p.is_file()}
    harness.run("rewind", "--undo", "--yes")
    assert files(harness) == after

    harness.run("rewind", "-n", "2", "--yes")
    assert "first" not in files(harness)
    harness.run("-c", "-p", "true")
    assert harness.model.requests[-1].texts("user") == ["true"]


def test_later_changes_by_the_user_and_by_another_session_stay(harness):
    for name in ("apart", "same", "theirs"):
        (harness.project / name).write_text(LINES)
    harness.run(
        "--session-id", "mine", "-p", "perl -pi -e 's/^line 2$/agent/' apart same; echo made > made; echo made > gone"
    )
    for name, old in (("apart", "line 19"), ("same", "agent"), ("made", "made")):
        (harness.project / name).write_text((harness.project / name).read_text().replace(old, "user"))
    harness.run("-p", "echo other >> theirs; echo other > other")
    done = harness.run("rewind", "mine", "--yes", status=3)
    assert "conflict made" in done.stdout and "conflict same" in done.stdout
    assert {name: content.decode() for name, (content, _) in files(harness).items()} == {
        "apart": LINES.replace("line 19", "user"),
        "same": LINES.replace("line 2\n", "user\n"),
        "made": "user\n",
        "theirs": LINES + "other\n",
        "other": "other\n",
    }


def test_what_the_user_saves_while_the_model_thinks_is_not_the_sessions(harness):
    def thinking(request):
        if len(harness.model.requests) == 2:
            wait_for(
                lambda: not list(harness.agent_dir.path.glob("snapshots/*/running/*")), "the change to be recorded"
            )
            (harness.project / "notes").write_text("mine\n")
        return obedient(request)

    harness.model.follow(thinking)
    harness.run("-p", "touch one\ntouch two")
    harness.run("rewind", "--yes")
    assert list(files(harness)) == ["notes"]


def test_what_changes_during_a_long_command_is_left_unless_it_is_chosen(harness):
    (harness.project / "notes").write_text("old\n")
    client = harness.rpc()
    client.prompt("touch quick\nsleep 2.1; touch slow; echo saved > notes")
    prompt = client.ask("get_fork_messages")["messages"][0]["entryId"]
    shown = harness.run("rewind", "--yes", status=3).stdout
    assert shown.index("delete quick") < shown.index("-saved") < shown.index("uncertain modify notes")
    assert set(files(harness)) == {"notes", "slow"} and "--all" in shown
    harness.run("rewind", "--undo", "--yes")

    done = client.ask("rewind", entryId=prompt, include=["slow"])
    assert done["uncertain"] == [{"path": "notes", "action": "modify"}] and files(harness) == {"notes": (b"saved\n", 0)}
    client.ask("undo_rewind")

    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"pick\ny\nn\ny\n")
    assert harness.start("rewind", stdin=terminal).wait() == 3
    os.close(keyboard)
    os.close(terminal)
    assert files(harness) == {"notes": (b"old\n", 0), "slow": (b"", 0)}
    harness.run("rewind", "--undo", "--yes")

    harness.run("rewind", "--yes", "--all")
    assert files(harness) == {"notes": (b"old\n", 0)}


@pytest.mark.parametrize("other", [(), ("--no-session",)])
def test_what_another_sessions_command_changes_meanwhile_is_left(harness, other):
    name = f"waiting{len(other)}"
    run = harness.start("--session-id", name, "-p", GATED)
    harness.wait_until_held()
    harness.run(*other, "-p", "touch theirs gate")
    assert run.wait(30) == 0
    assert "uncertain delete theirs" in harness.run("rewind", name, "--yes", status=3).stdout and "theirs" in files(
        harness
    )


def test_a_command_that_a_crash_cut_short_can_be_rewound(own_harness):
    own_harness.model.follow(obedient)
    (own_harness.project / "doomed").write_text("precious")
    run = own_harness.start("-p", f"rm doomed; {GATED}")
    own_harness.wait_until_held()
    own_harness.kill("executor")
    assert run.wait(30) == 0
    assert "uncertain create doomed" in own_harness.run("rewind", "--dry-run").stdout
    own_harness.run("rewind", "--yes", "--all")
    assert files(own_harness) == {"doomed": (b"precious", 0)}


def test_a_moved_head_is_named(harness):
    make_checkout(harness.project)
    harness.run("-p", "git checkout -qb other; echo changed > README")
    shown = harness.run("rewind", "--yes", status=3).stdout
    assert "HEAD has moved" in shown and "was main at" in shown and "now other at" in shown
    assert files(harness)["README"][0] == b"hello\n"


def test_a_tracked_file_is_restored_although_ignored_and_an_untracked_one_is_named(harness):
    make_checkout(harness.project, **{"tracked.secret": "old\n"})
    git(harness.project, "add", "-f", "tracked.secret")
    (harness.project / "other.secret").write_text("old\n")
    harness.run("-p", "echo newer | tee tracked.secret other.secret")
    assert "not restored other.secret (git ignores it" in harness.run("rewind", "--yes", status=3).stdout
    assert files(harness)["tracked.secret"][0] == b"old\n"


def test_a_write_over_a_large_file_is_named_and_git_init_hides_no_change(harness):
    harness.configure(snapshots={"maxFileMegabytes": 1})
    make_checkout(harness.project)
    sub = harness.project / "sub"
    sub.mkdir()
    (sub / "big").write_bytes(bytes(2 << 20))
    writes = (("write", {"path": path, "content": "new"}) for path in ("big", "fresh"))
    harness.model.play(call(*writes), call(bash("git init -q")), say("done"))
    assert harness.start("-p", "go", cwd=sub).wait() == 0
    rewind = harness.start("rewind", "--yes", cwd=sub)
    shown = rewind.communicate()[0]
    assert rewind.returncode == 3 and b"too large" in shown and b"is new" in shown and not (sub / "fresh").exists()


def test_a_home_folder_is_not_copied(own_harness):
    own_harness.model.follow(obedient)
    user_home = own_harness.env["HOME"]
    Path(user_home, "key").write_text("secret")
    run = own_harness.start("-p", "true", cwd=user_home)
    assert b"home folder" in run.communicate()[1] and not list(own_harness.agent_dir.path.glob("snapshots/*/objects"))


def test_a_snapshot_that_is_held_up_delays_no_other_folder_and_can_be_stopped(own_harness, tmp_path):
    own_harness.model.follow(obedient)
    own_harness.run("-p", "true")
    (directory,) = own_harness.agent_dir.path.glob("snapshots/*")
    with locked(directory):
        runs = [own_harness.start("-p", "touch ran") for _ in range(3)]
        wait_for(lambda: len(own_harness.model.requests) == 5, "the commands")
        assert own_harness.start("-p", "mkfifo .gitattributes .gitignore\ntouch a", cwd=tmp_path).wait(30) == 0
        own_harness.run("stop", "--all")
        for run in runs:
            run.wait(30)
    assert not files(own_harness)


def test_what_another_session_writes_during_a_command_is_not_this_ones(harness):
    (harness.project / "theirs").write_text("old")
    run = harness.start("--session-id", "waiting", "-p", GATED)
    harness.wait_until_held()
    writes = (("write", {"path": path, "content": "new"}) for path in ("theirs", "fresh"))
    harness.model.play(call(*writes), say("written"), say("waited"))
    harness.run("-p", "write")
    harness.release()
    assert run.wait(30) == 0
    harness.run("rewind", "waiting", "--yes", "--all")
    assert files(harness) == {"theirs": (b"new", 0), "fresh": (b"new", 0)}


def test_write_and_edit_are_taken_back_in_ignored_files_too_and_among_commands(harness):
    make_checkout(harness.project, code="old\n")
    (harness.project / "a.secret").write_text("old\n")
    before, edits = files(harness), [{"oldText": "old", "newText": "new"}]
    harness.model.play(
        call(("write", {"path": "deep/fresh", "content": "1"}), ("edit", {"path": "code", "edits": edits})),
        call(bash("echo more >> code; echo 2 > deep/fresh")),
        call(("edit", {"path": "a.secret", "edits": edits}), ("write", {"path": "last", "content": "3"})),
        say("done"),
    )
    harness.run("-p", "go")
    assert files(harness)["a.secret"][0] == b"new\n"
    harness.run("rewind", "--yes")
    assert files(harness) == before


def test_files_that_only_look_new_are_not_deleted(harness):
    make_checkout(harness.project)
    (harness.project / "key.secret").write_text("precious\n")
    (harness.project / "big").write_bytes(bytes(2 << 20))
    harness.configure(snapshots={"maxFileMegabytes": 1})
    harness.run("-p", "rm .gitignore; echo small > big")
    harness.run("rewind", "--yes", status=3)
    assert {".gitignore", "key.secret", "big"} <= files(harness).keys()


def test_a_repository_within_the_folder_is_covered(harness):
    (harness.project / "inner").mkdir()
    make_checkout(harness.project / "inner")
    harness.run("-p", "echo changed > inner/README")
    harness.run("rewind", "--yes")
    assert (harness.project / "inner/README").read_text() == "hello\n"


def test_a_link_in_a_folders_place_is_not_followed(harness):
    (harness.project / "sub").mkdir()
    (harness.project / "sub/file").write_text("old\n")
    harness.run("-p", "rm sub/file; touch sub/other")
    shutil.rmtree(harness.project / "sub")
    outside = harness.project.with_name(f"{harness.project.name}-outside")
    outside.mkdir()
    (harness.project / "sub").symlink_to(outside)
    assert "not restored sub/file" in harness.run("rewind", "--yes", status=3).stdout and not list(outside.iterdir())


def test_a_missing_snapshot_deletes_nothing(harness):
    (harness.project / "old").write_text("old\n")
    harness.run("-p", "echo new > old; echo new > new")
    before = files(harness)
    for objects in harness.agent_dir.path.glob("snapshots/*/objects/??"):
        shutil.rmtree(objects)
    harness.run("rewind", "--yes", status=3)
    assert files(harness) == before
    harness.run("rewind", "--undo", "--yes")
    shutil.rmtree(harness.agent_dir.path / "snapshots")
    assert (
        "no snapshot for 1 of these turns" in harness.run("rewind", "--yes", status=3).stdout
        and files(harness) == before
    )


def test_a_folder_that_is_too_large_says_so_once_and_works_without(harness):
    harness.configure(snapshots={"maxFiles": 2})
    for name in "abc":
        (harness.project / name).touch()
    first, second = harness.run("-p", "echo one"), harness.run("-p", "echo two")
    assert first.stderr.count("too large for snapshots") == 1 and (second.stdout.strip(), second.stderr) == ("two", "")
    assert "too large" in harness.run("rewind", "--dry-run").stdout


def test_no_snapshot_is_taken_for_reading_or_for_a_session_kept_off_the_disk(own_harness):
    (own_harness.project / "a").write_text("text")
    own_harness.model.play(call(("read", {"path": "a"})), say("read"), call(bash("touch b")), say("touched"))
    own_harness.run("-p", "read")
    own_harness.run("--no-session", "-p", "touch")
    assert (own_harness.project / "b").exists() and not (own_harness.agent_dir.path / "snapshots").exists()


def test_the_first_copy_is_made_while_the_command_is_written_and_opens_no_span(own_harness):
    def writing():
        yield from call_chunks(bash("echo agent >> notes"))
        wait_for(lambda: list(own_harness.agent_dir.path.glob("snapshots/*/entries")), "the first copy")
        (own_harness.project / "notes").write_text("saved meanwhile\n")
        yield ending("tool_calls")

    (own_harness.project / "notes").write_text("old\n")
    own_harness.model.play(call(bash("true")), say("refused"), Response(writing()), say("done"))
    own_harness.run("--tools", "read", "-p", "go")
    assert not (own_harness.agent_dir.path / "snapshots").exists()
    own_harness.run("-p", "go")
    own_harness.run("rewind", "--yes")
    assert files(own_harness) == {"notes": (b"saved meanwhile\n", 0)}


def test_a_checkout_is_copied_while_the_model_thinks(own_harness):
    def thinking(_):
        wait_for(lambda: list(own_harness.agent_dir.path.glob("snapshots/*/entries")), "the first copy")
        return say("done")

    make_checkout(own_harness.project)
    own_harness.model.follow(thinking)
    assert own_harness.run("-p", "go").stdout.strip() == "done"


def test_a_fork_can_take_back_what_its_source_did(harness):
    harness.run("--session-id", "source", "-p", "touch made")
    harness.run("--fork", "source", "--session-id", "copy", "-p", "touch more")
    harness.run("rewind", "copy", "-n", "2", "--yes")
    assert not files(harness)


def test_rpc_previews_rewinds_and_undoes_in_a_worktree_too(harness):
    make_checkout(harness.project)
    client = harness.rpc("--worktree")
    client.prompt("echo changed > README")
    prompt = client.ask("get_fork_messages")["messages"][0]["entryId"]
    assert "+hello" in client.ask("rewind", entryId=prompt, dryRun=True)["diff"]
    assert client.ask("rewind", entryId=prompt) == {"files": [{"path": "README", "action": "modify"}]}
    wait_for(lambda: not harness.run("diff").stdout, "the branch to follow")
    client.ask("undo_rewind")
    assert client.ask("bash", command="cat README")["output"].strip() == "changed"


def test_the_sdk_rewinds(harness, monkeypatch):
    monkeypatch.setattr(os, "environ", harness.env)
    harness.run("status")
    with SyncAgent(Agent(cwd=harness.project)) as agent:
        agent.prompt("touch one")
        leaf = agent.agent.state.leaf
        agent.prompt("touch two")
        assert [change.path for change in agent.rewind(leaf).files] == ["two"] and list(files(harness)) == ["one"]
        agent.undo_rewind()
        assert sorted(files(harness)) == ["one", "two"]


@pytest.mark.parametrize("where", [(), ("--worktree",)])
def test_a_child_session_works_in_its_parents_files_and_is_rewound_with_it(harness, where):
    def delegating(request):
        if request.texts("user") != ["delegate"]:
            return obedient(request)
        steps = [call(("subagent", {"task": "touch child"})), call(bash("ls")), say("done")]
        return steps[len(request.texts("tool"))]

    make_checkout(harness.project)
    harness.model.follow(delegating)
    parent = f"parent{len(where)}"
    harness.run(*where, "--subagents", "--session-id", parent, "-p", "delegate")
    assert "child" in harness.model.requests[-1].texts("tool")[-1]
    assert "delete child" in harness.run("rewind", parent, "--yes").stdout


def test_bad_input(harness):
    assert "no session" in harness.refused("rewind")
    harness.run("-p", "true")
    assert "1 prompt to" in harness.refused("rewind", "-n", "2")
    assert "no rewind" in harness.refused("rewind", "--undo")
    assert "nonsense" in harness.refused("rewind", "--to", "nonsense")
    assert "in place" in harness.refused("apply", harness.json("sessions")[0]["id"])
