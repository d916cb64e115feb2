"""Pinned folders and synced copies, with executors on loopback."""

import json
import os
import shutil
import signal

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for
from support.machines import Machine, executors, git, invite, make_checkout, obedient

LINES = "".join(f"line {number}\n" for number in range(1, 21))


@pytest.fixture
def harness(harness):
    harness.model.follow(obedient)
    harness.configure(executorLostSeconds=1)
    wait_for(lambda: not executors(harness), "the last test's executors to be gone")
    return harness


def machine(harness, name):
    made = Machine(harness, name)
    made.work = made.folder / harness.project.name
    made.work.mkdir()
    return made


def gated(harness):
    """A command that waits in the test's own folder, wherever it runs."""
    return f"(cd {harness.project}/.git; {GATED})"


def branch_of(harness):
    return git(harness.project, "branch", "--list", "inspan/*", "--format=%(refname:short)").strip()


def test_a_pinned_session_works_there_with_nothing_of_the_callers_and_stays_there(harness):
    box = machine(harness, "box")
    box.join(invite(harness))
    (box.work / "AGENTS.md").write_text("Rule of the box")
    harness.env["PROVIDER_SECRET"] = "hush"
    harness.configure(shellCommandPrefix="export FROM_SETTINGS=hush")
    seen = harness.run("--on", f"box:{box.work}", "-p", "touch made; env").stdout
    assert "MACHINE=box" in seen and "hush" not in seen and "INSPAN_JOIN" not in seen
    assert all(text in harness.model.requests[0].texts("system")[0] for text in ("Rule of the box", str(box.work)))
    assert harness.run("-c", "-p", "pwd").stdout.strip() == str(box.work)
    harness.run("rewind", "-n", "2", "--yes")
    assert not (box.work / "made").exists()
    assert harness.run("-c", "--on", "here", "-p", "pwd").stdout.strip() == str(harness.project)


def test_trust_in_a_folder_here_does_not_load_another_machines_code(harness):
    box = machine(harness, "box")
    box.join(invite(harness))
    extensions = box.work / ".inspan/extensions"
    extensions.mkdir(parents=True)
    (extensions / "mark.py").write_text(f"open({str(harness.project / 'loaded')!r}, 'w').close()")
    harness.run("trust")
    harness.configure(defaultProjectTrust="always")
    assert "--approve" in harness.run("--on", f"box:{box.work}", "-p", "true").stderr
    assert not (harness.project / "loaded").exists()
    harness.run("-c", "--approve", "-p", "true")
    assert (harness.project / "loaded").exists()


def test_skills_go_along_with_a_workspace(own_harness):
    make_checkout(own_harness.project)
    skill = own_harness.agent_dir.path / "skills/deploy"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Deploys\n---\nThe steps")
    (skill / ".env").write_text("KEY=hush")
    box = machine(own_harness, "box")
    box.join(invite(own_harness))

    def reading(request):
        path = request.texts("system")[0].partition("<location>")[2].partition("<")[0]
        return say(f"{path} {done[0]}") if (done := request.texts("tool")) else call(("read", {"path": path}))

    own_harness.model.follow(reading)
    answer = own_harness.run("--on", "box", "-p", "/skill:deploy").stdout
    assert answer.startswith(str(box.folder)) and "The steps" in answer and not list(box.folder.rglob(".env"))
    assert "The steps" in own_harness.model.requests[0].texts("user")[0]


def test_a_local_session_never_lands_on_another_machine(own_harness):
    own_harness.model.follow(obedient)
    Machine(own_harness, "box").join(invite(own_harness))
    local = next(each["pid"] for each in own_harness.json("status") if each["role"] == "executor")
    os.kill(local, signal.SIGKILL)
    for _ in range(3):
        assert own_harness.run("-p", "echo on $MACHINE").stdout.strip() == "on"


def test_bad_places_are_refused_before_any_request(harness):
    assert "none has joined" in harness.refused("--on", "gpu", "-p", "true")
    box = machine(harness, "box")
    box.join(invite(harness), "--label", "linux")
    assert "choose from box, linux" in harness.refused("--on", "gpu", "-p", "true")
    assert "is called other" in harness.refused("--on", "other:/tmp", "-p", "true")
    assert "no folder /no/such on box" in harness.refused("--on", "box:/no/such", "-p", "true")
    assert "whole path" in harness.refused("--on", "box:relative", "-p", "true")
    assert "git init" in harness.refused("--on", "linux", "-p", "true")
    box.join(invite(harness))
    assert "both claim" in harness.refused("--on", f"box:{box.work}", "-p", "true")
    assert not harness.model.requests


def test_a_pinned_session_waits_says_what_for_and_takes_only_its_own_keys_executor(harness):
    box, token = machine(harness, "box"), invite(harness)
    first = box.join(token)
    run = harness.start("--on", f"box:{box.work}", "-p", f"{GATED}\necho second")
    wait_for((box.work / "ran").exists)
    first.kill()
    wait_for(lambda: not harness.pids("/bin/bash -c echo run"), "the orphaned command to be ended")
    box.join(invite(harness))
    wait_for(lambda: "waiting for the executor on box" in harness.run("ps").stdout)
    box.join(token)
    assert run.communicate(timeout=30)[0].strip() == b"second" and (box.work / "ran").read_text() == "run\n"
    assert "Outcome unknown" in harness.model.requests[-1].texts("tool")[0]


@pytest.mark.parametrize("where", [("--worktree",), ("--on", "linux")])
def test_a_checkout_is_copied_as_it_is_and_comes_back_as_a_branch(harness, where):
    machine(harness, "box").join(invite(harness), "--label", "linux")
    make_checkout(harness.project, text=LINES, doomed="x")
    (harness.project / "big").write_bytes(os.urandom(1 << 21))
    (harness.project / "README").write_text("uncommitted\n")
    (harness.project / "key.secret").write_text("ignored")
    index, status = (
        (harness.project / ".git/index").read_bytes(),
        git(harness.project, "--no-optional-locks", "status", "-s"),
    )
    work = "sed -i 's/^line 2$/agent/' text; rm doomed; head -c 2000000 /dev/urandom > made"
    done = harness.run(*where, "-p", f"git status -s; ls; cat README\n{work}")
    assert harness.model.requests[1].texts("tool")[0].split() == [
        *status.split(),
        *["README", "big", "doomed", "text", "uncommitted"],
    ]
    assert (branch := branch_of(harness)) in done.stderr and "agent" in git(harness.project, "show", f"{branch}:text")
    assert (harness.project / ".git/index").read_bytes() == index and (harness.project / "text").read_text() == LINES
    shown = harness.run("diff").stdout
    assert "+agent" in shown and "uncommitted" not in shown

    harness.run("-c", "-p", "git add text && git commit -qm 'By the model'; echo later > later")
    assert "By the model" in git(harness.project, "log", "--format=%s", branch)
    (harness.project / "text").write_text(LINES.replace("line 2\n", "user\n"))
    assert "text has a merge conflict" in harness.refused("apply") and (harness.project / "doomed").exists()
    (harness.project / "text").write_text(LINES.replace("line 19", "user"))
    harness.run("apply")
    assert (harness.project / "text").read_text() == LINES.replace("line 19", "user").replace("line 2\n", "agent\n")
    assert sorted(os.listdir(harness.project)) == [
        ".git",
        ".gitignore",
        "README",
        "big",
        "key.secret",
        "later",
        "made",
        "text",
    ]
    assert (harness.project / ".git/index").read_bytes() == index and not git(harness.project, "stash", "list")


@pytest.mark.parametrize(
    ("ignored", "work"),
    [
        ("place", "echo theirs > place"),
        ("place", "mkdir place; echo theirs > place/file"),
        ("place/mine", "echo theirs > place"),
    ],
)
def test_apply_never_takes_the_place_of_an_ignored_file(harness, ignored, work):
    make_checkout(harness.project)
    (harness.project / ".git/info/exclude").write_text(f"/{ignored}\n")
    (mine := harness.project / ignored).parent.mkdir(exist_ok=True)
    mine.write_text("precious")
    harness.run("--worktree", "-p", work)
    assert ignored in harness.refused("apply") and mine.read_text() == "precious"
    mine.unlink()
    harness.run("apply")
    assert (harness.project / work.rpartition(" ")[2]).read_text() == "theirs\n"


def test_neither_the_home_folder_nor_the_agent_directory_is_copied(own_harness):
    own_harness.model.follow(obedient)
    git(own_harness.root, "init", "-q")
    assert "home folder" in own_harness.refused("--worktree", "-p", "true")
    own_harness.env["HOME"] = "/nonexistent"
    assert "agent directory" in own_harness.refused("--worktree", "-p", "true")
    (own_harness.root / ".gitignore").write_text("/*\n")
    own_harness.run("--worktree", "-p", "true")


def test_history_is_sent_once_and_odd_checkouts_are_copied_too(harness):
    box = machine(harness, "odd")
    box.join(invite(harness))
    source = box.work / "source"
    source.mkdir()
    make_checkout(source, big=os.urandom(200_000).hex())
    git(source, "commit", "--allow-empty", "-qm", "Second")
    git(harness.project, "clone", "-q", "--depth", "1", f"file://{source}", ".")
    for name in ("one", "two"):
        (harness.project / name).touch()
        assert harness.run("--on", "any", "-p", "git log --format=%s; touch made").stdout.strip() == "Second"
    assert [pack.stat().st_size > 100_000 for pack in box.folder.rglob("cache/**/*.pack")].count(True) == 1
    harness.project = box.work / "unborn/inner"
    harness.project.mkdir(parents=True)
    git(harness.project.parent, "init", "-q")
    harness.run("--on", "any", "-p", "echo new > file")
    harness.run("apply")
    assert (harness.project / "file").read_text() == "new\n"


def test_a_branch_that_the_user_has_taken_over_is_left_alone(harness):
    make_checkout(harness.project)
    harness.run("--worktree", "-p", "touch one")
    git(harness.project, "checkout", "-q", branch := branch_of(harness))
    assert "checked out" in harness.run("-c", "-p", "touch two").stderr
    assert not git(harness.project, "status", "-s") and "two" in git(harness.project, "ls-tree", f"refs/{branch}/tip")


def test_an_executor_that_drains_hands_its_workspace_on_with_nothing_missing(harness):
    make_checkout(harness.project)
    token = invite(harness)
    first = machine(harness, "first").join(token)
    harness.model.play(
        call(bash(f"{gated(harness)}; echo $MACHINE > a")), *(call(bash("echo $MACHINE > b")),) * 2, say("ok")
    )
    run = harness.start("--on", "any", "-p", "go")
    wait_for((harness.project / ".git/ran").exists)
    first.terminate()
    first.said.until("Finishing")
    (harness.project / ".git/gate").touch()
    assert first.wait(30) == 0 and not list(harness.root.glob("machines/first/agent/workspaces/*/*/work"))
    machine(harness, "second").join(token)
    assert run.wait(30) == 0 and "missing" not in str(harness.model.requests[-1].texts("user"))
    assert [git(harness.project, "show", f"{branch_of(harness)}:{name}") for name in "ab"] == ["first\n", "second\n"]


def with_faulty_git(box, fault):
    """Its git runs `fault` first whenever it is to make a commit."""
    wrapper = box.work / "git"
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *commit-tree*) {fault};; esac\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    box.env["PATH"] = f"{box.work}:{box.env['PATH']}"
    return box


def test_a_model_that_had_finished_is_told_what_was_lost_before_it_was_synced_back(harness):
    make_checkout(harness.project)
    token = invite(harness)
    with_faulty_git(machine(harness, "first"), "kill -9 $PPID; exit 1").join(token)
    harness.model.play(call(bash("touch a")), say("too soon"), call(bash("touch a; :")), say("now it is done"))
    run = harness.start("--on", "any", "-p", "go")
    wait_for(lambda: len(harness.model.requests) == 2)
    machine(harness, "second").join(token)
    assert run.communicate(timeout=30)[0] == b"now it is done\n"
    lost = harness.model.requests[1].json["messages"][-1]["tool_call_id"]
    assert f"- bash (call {lost}): touch a\n" in harness.model.requests[2].texts("user")[-1]
    assert "a" in git(harness.project, "ls-tree", "--name-only", branch_of(harness)).split()


def test_changes_that_cannot_be_synced_back_pause_the_run_and_follow_later(harness):
    make_checkout(harness.project)
    box = machine(harness, "box")
    with_faulty_git(box, f"[ -e {box.work}/room ] || {{ echo No space left >&2; exit 1; }}").join(invite(harness))
    assert "No space left" in harness.run("--on", "any", "-p", "touch a", status=3).stderr
    (box.work / "room").touch()
    harness.run("-c", "-p")
    assert "b/a" in harness.run("diff").stdout and harness.json("ps")[0]["state"] == "ready to review"


@pytest.mark.parametrize("role", ["coordinator", "store", "fleet"])
def test_a_run_in_a_synced_copy_survives_a_killed_actor_and_its_command_runs_once(own_harness, role):
    make_checkout(own_harness.project)
    own_harness.model.follow(obedient)
    machine(own_harness, "box").join(invite(own_harness))
    run = own_harness.start("--on", "box", "-p", f"{gated(own_harness)}; echo x >> f\necho y >> f")
    wait_for((own_harness.project / ".git/ran").exists)
    own_harness.kill(role)
    (own_harness.project / ".git/gate").touch()
    assert run.wait(30) == 0 and git(own_harness.project, "show", f"{branch_of(own_harness)}:f") == "x\ny\n"


def test_a_batch_queues_beyond_capacity_and_goes_on_after_an_interruption(harness):
    make_checkout(harness.project)
    machine(harness, "box").join(invite(harness), "--capacity", "1")
    tasks = ["echo 0 > out", f"{gated(harness)}; echo 1 > out", json.dumps({"name": "third", "prompt": "echo 2 > out"})]
    (harness.root / "tasks").write_bytes(b"\xef\xbb\xbf# A comment\r\n\r\n" + "\r\n".join(tasks).encode())
    command = ("batch", str(harness.root / "tasks"), "--on", "any")
    run = harness.start(*command)
    wait_for((harness.project / ".git/ran").exists)
    wait_for(lambda: "to have room" in harness.run("ps").stdout)
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == 130
    wait_for(lambda: not harness.json("ps", "--active"), "the tasks to stop")
    (harness.project / ".git/gate").touch()

    def going_on(request):
        last = request.json["messages"][-1]
        is_done = last["role"] == "tool" and "aborted" not in last["content"]
        return say("ok") if is_done else call(bash(request.texts("user")[0]))

    harness.model.follow(going_on)
    rows = harness.json(*command)
    assert [git(harness.project, "show", f"{row['branch']}:out") for row in rows] == ["0\n", "1\n", "2\n"]
    assert len(harness.model.requests) == 4 and rows[2]["task"] == "third"
    assert "3 done" in harness.run(*command).stdout and len(harness.model.requests) == 4


def test_a_batch_reports_failures_and_refuses_bad_files(harness):
    make_checkout(harness.project)
    for content, complaint in (("\n\n", "0 tasks"), ('ok\n{"text": "x"}', "Line 2")):
        (harness.root / "bad").write_text(content)
        assert complaint in harness.refused("batch", harness.root / "bad")
    (harness.root / "bad").write_text("one")
    harness.model.play()
    assert "no more replies" in harness.run("batch", harness.root / "bad", status=1).stdout
