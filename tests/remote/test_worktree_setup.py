"""Workspaces that can run the project: the setting `worktree`, ports, and the start in a large checkout."""

import json
import shutil
import socket

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for
from support.machines import Machine, invite
from support.worktrees import branch, prepare_checkout, read, replacing, sh, work

IGNORED = """printf '.env\\nnode_modules\\nbuilt\\n' >> .gitignore; git commit -qam Ignore
echo own.key > .git/info/exclude
echo HUSH > .env; chmod 600 .env; echo HUSH > own.key; echo other > x.secret; mkdir -p app/node_modules/a/b
echo module > app/node_modules/a/b/f; ln -s "$PWD/text" app/node_modules/linked; ln -s a/b/f app/node_modules/near"""
MANY_FILES = """for d in $(seq 25); do mkdir d$d; (cd d$d; seq 100 | sed 's/^/a-long-name-/' | xargs touch); done
echo old > d1/kept; git add -A; git commit -qm Many"""
PATTERNS = [".env", "*.key", "node_modules"]


@pytest.fixture
def harness(harness):
    return prepare_checkout(harness)


def trust_needed(harness, **worktree):
    (harness.project / ".inspan").mkdir()
    (harness.project / ".inspan/settings.json").write_text(json.dumps({"worktree": worktree}))


@pytest.mark.parametrize("remote", [False, True])
def test_ignored_files_are_copied_and_stay_out_of_git(harness, remote):
    sh(harness, IGNORED)
    where = ("--worktree",)
    if remote:
        Machine(harness, harness.project.name).join(invite(harness))
        where = ("--on", harness.project.name)
        trust_needed(harness, copy=PATTERNS, copyToMachines=True)
        done = harness.run(*where, "--approve", "-p", "cat .env")
        assert "HUSH" not in done.stdout and "copyToMachines" in done.stderr
        sh(harness, "rm -r .inspan")
    harness.configure(worktree={"copy": PATTERNS, "copyToMachines": remote})
    looking = "cat .env own.key app/node_modules/near; ls -l .env | cut -c1-10; git status --short; ls x.secret 2>&-"
    done = harness.run(*where, "-p", f"{looking}; echo more >> app/node_modules/linked; git add -A; git commit -qm All")
    assert done.stdout.split() == ["HUSH", "HUSH", "module", "-rw-------"] and "ignore" not in done.stderr
    assert "HUSH" not in sh(harness, "git log --all -p") and "more" not in read(harness, "text")
    assert [file["path"] for file in harness.json("diff")["files"]] == ["text"]
    assert "as git ignores them: .env" in harness.run("-c", "-p", "echo changed >> .env").stderr
    assert read(harness, ".env") == "HUSH\n"


def test_setup_runs_once_in_each_workspace_and_a_projects_needs_trust(harness):
    sh(harness, IGNORED)
    trust_needed(harness, setup="echo ran $INSPAN_PORT >> built", copy=[".env"])
    assert harness.run("--worktree", "-p", "cat built .env 2>&- || echo absent").stdout.strip() == "absent"
    said = work(harness, "cat built; echo $INSPAN_PORT; touch new", "--approve")
    ran, port, same_port = said.stdout.split()
    assert ran == "ran" and port == same_port and "as git ignores" not in said.stderr
    assert work(harness, "cat built .env").stdout.split() == ["ran", port, "HUSH"]
    assert not (harness.project / "built").exists()


def test_a_failed_setup_costs_nothing_and_is_tried_again_with_the_users_fix(harness):
    harness.configure(worktree={"setup": "sh prepare"})
    sh(harness, "echo 'echo no such package; exit 7' > prepare")
    done = harness.run("--worktree", "--session-id", harness.project.name, "-p", "cat prepared", status=3)
    assert "`sh prepare` failed with exit code 7. no such package" in done.stderr and not harness.model.requests
    assert [row["state"] for row in harness.json("ps") if row["id"] == harness.project.name] == ["failed"]
    sh(harness, "echo 'echo fine > prepared' > prepare")
    assert harness.run("--session", harness.project.name, "-p").stdout.strip() == "fine"


def test_a_failed_setup_keeps_changes_that_are_not_synced_back(harness):
    session = ("--session", harness.project.name)
    lock = harness.project / f".git/refs/inspan/{harness.project.name}/tip.lock"
    work(harness, "true")
    lock.touch()
    assert "could not be synced back" in harness.run(*session, "-p", "echo work > new", status=3).stderr
    harness.configure(worktree={"setup": "false"})
    assert "`false` failed" in harness.run(*session, "-p", status=3).stderr
    lock.unlink()
    harness.configure(worktree={"setup": "true"})
    assert harness.run(*session, "-p", "cat new").stdout.strip() == "work"


@pytest.mark.parametrize("role", ["coordinator", "executor"])
def test_a_setup_that_is_cut_short_is_run_again_and_can_be_stopped(own_harness, role):
    harness = prepare_checkout(own_harness)
    harness.configure(worktree={"setup": f"(cd {harness.root}; {GATED}); touch ready"})
    harness.run("--worktree", "--detach", "--session-id", "s", "ls ready")
    ran = harness.root / "ran"
    wait_for(ran.exists, "the setup to start")
    harness.kill(role)
    wait_for(lambda: ran.read_text().count("run") == 2, "the setup to start again")
    wait_for(lambda: "setting up" in harness.run("ps").stdout, "the setup to be shown")
    harness.run("stop", "s")
    wait_for(lambda: not harness.pids("/bin/bash"), "the setup to end")
    assert not harness.model.requests
    (harness.root / "gate").touch()
    assert harness.run("--session", "s", "-p").stdout.strip() == "ready"


def test_each_task_has_ports_of_its_own_that_are_free(harness):
    def ports(*options):
        first, last = harness.run("--worktree", *options, "-p", "echo $INSPAN_PORTS").stdout.split("-")
        return set(range(int(first), int(last) + 1))

    name = ("--session-id", harness.project.name)
    first = ports(*name)
    assert len(first) == 10 and first.isdisjoint(ports()) and ports(*name) == first
    harness.run("discard", harness.project.name)
    with socket.create_server(("127.0.0.1", max(first))):
        assert first.isdisjoint(ports(*name))
    assert harness.run("-p", "echo none$INSPAN_PORTS").stdout.strip() == "none"


def test_a_workspace_that_is_brought_up_to_date_keeps_its_path_and_its_packages(harness):
    sh(harness, IGNORED)
    folder = work(harness, f"{replacing('line 3', 'theirs')}; mkdir node_modules; touch node_modules/p; pwd").stdout
    sh(harness, replacing("line 3", "ours"))
    harness.model.play(call(bash(f"cd {folder.strip()} && ls node_modules > text")), say("Resolved."))
    harness.run("apply", "--resolve")
    assert read(harness, "text") == "p\n"


def test_calls_wait_in_order_for_a_large_checkout_and_can_be_rewound(harness):
    sh(harness, MANY_FILES)
    editing = ("edit", {"path": "d1/kept", "edits": [{"oldText": "new", "newText": "newer"}]})
    writing = ("write", {"path": "fresh", "content": "x"})
    harness.model.play(
        call(bash("git status --short -uno; ls d25 | wc -l; rm -r d2; echo new > d1/kept"), writing),
        call(editing),
        say("Done."),
    )
    work(harness, "go")
    assert harness.model.requests[1].texts("tool")[0].strip() == "100"
    assert len(sh(harness, f"git diff --name-only main {branch(harness)}").split()) == 102
    harness.run("rewind", harness.project.name, "--yes", "--all")
    wait_for(lambda: not harness.json("diff"), "the rewind to come back")
    sh(harness, "echo changed > d1/kept; rm -r d3")
    harness.model.play(call(bash("cat d1/kept; ls -d d3 2>&- || true")), say("Done."))
    harness.run("--worktree", "-p", "go")
    assert harness.model.requests[1].texts("tool")[0].strip() == "changed"


def test_a_large_copy_that_cannot_be_filled_pauses_the_run(own_harness):
    harness = prepare_checkout(own_harness)
    sh(harness, MANY_FILES)
    (wrapper := harness.root / "bin/git").parent.mkdir()
    failing = '*"--reset -u"*) sleep 0.5; echo No space left >&2; exit 1'
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in {failing};; *) exec {shutil.which("git")} "$@";; esac\n')
    wrapper.chmod(0o755)
    harness.env["PATH"] = f"{wrapper.parent}:{harness.env['PATH']}"
    harness.model.follow(lambda _: call(("write", {"path": "new", "content": "x"})))
    assert "No space left" in harness.run("--worktree", "-p", "go", status=3).stderr
    assert len(harness.model.requests) <= 2 and not list(harness.root.glob("agent/workspaces/*/*/work"))
