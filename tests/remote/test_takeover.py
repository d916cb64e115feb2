"""A synced copy outlives its executor: the next one on that machine takes it over, with its unsynced changes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from inspan.actors.executor.sync.copies import folders
from inspan.actors.executor.sync.copies.state import read_state, save_state
from inspan.actors.executor.sync.routes import SyncRoutes
from inspan.bus.messages import workspace_sync
from inspan.bus.model.caller import Caller
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for
from support.machines import Machine, git, invite, make_checkout
from support.sandbox import needs_bubblewrap

WORK = "echo done > acknowledged; mkdir node_modules; touch node_modules/package; git commit -qm Mine --allow-empty"
LOOK = "cat acknowledged; ls node_modules; git log -1 --format=%s; touch later"
SEEN = ["done", "package", "Mine"]


def start_and_hold(harness, agent_dir, *flags, work=WORK, look=LOOK):
    """Starts a run whose first reply has one call that finishes and one that hangs. Returns it and the copy."""
    (harness.project / ".git/info/exclude").write_text("node_modules\n.env\n")
    finishing = bash(f"{work}; touch node_modules/.finished")
    hanging = bash(f"until [ -e node_modules/.finished ]; do sleep 0.01; done; {GATED}")
    harness.model.play(call(finishing, hanging), call(bash(look)), call(bash(look)), say("ok"))
    run = harness.start(*flags, "-p", "go")
    return run, wait_for(lambda: next(agent_dir.glob("workspaces/*/*/work/ran"), None), "the second call").parent


def changed_files(harness):
    return {file["path"] for file in json.loads(harness.run("diff", "--json").stdout)["files"]}


def require_nothing_lost(harness, run):
    assert run.wait(30) == 0
    last = harness.model.requests[-1]
    assert last.texts("tool")[2].split()[:3] == SEEN and last.texts("user") == ["go"]
    assert changed_files(harness) == {"acknowledged", "ran", "later"}


@pytest.mark.parametrize("flags", [(), pytest.param(("--sandbox",), marks=needs_bubblewrap)])
def test_the_next_executor_goes_on_in_the_same_folder(own_harness, flags):
    make_checkout(own_harness.project)
    run, copy = start_and_hold(own_harness, own_harness.agent_dir.path, "--worktree", *flags)
    own_harness.kill("executor")
    require_nothing_lost(own_harness, run)
    assert (copy / "later").exists()
    own_harness.run("discard", "--yes", own_harness.json("ps")[0]["id"])
    wait_for(lambda: not copy.exists(), "the copy to be removed")


def test_the_copy_keeps_its_setup_its_packages_and_what_was_only_supplied(own_harness):
    harness = own_harness
    project = harness.project
    (project / "link").symlink_to(project / "README")
    make_checkout(project)
    (project / ".env").write_text("KEY=hush\n")
    subprocess.run([os.path.realpath(sys.executable), "-m", "venv", "--without-pip", project / ".venv"], check=True)
    (project / ".venv/.gitignore").write_text("*\n")
    harness.env["PATH"] = f"{project}/.venv/bin:{harness.env['PATH']}"
    harness.configure(worktree={"copy": [".env"], "setup": f"echo once >> {harness.root}/setups"})
    install = "echo 'print(42)' > $(python -c 'import site; print(site.getsitepackages()[0])')/installed.py"
    work = f"{WORK}; {install}"
    run, _ = start_and_hold(
        harness, harness.agent_dir.path, "--worktree", work=work, look=f"{LOOK}; python -m installed"
    )
    harness.kill("executor")
    require_nothing_lost(harness, run)
    assert harness.model.requests[-1].texts("tool")[-1].split() == [*SEEN, "42"]
    assert (harness.root / "setups").read_text() == "once\n" and "/ignored" not in git(project, "for-each-ref")


def test_a_copy_that_is_gone_is_made_again_and_the_model_is_told(own_harness):
    make_checkout(own_harness.project)
    run, copy = start_and_hold(own_harness, own_harness.agent_dir.path, "--worktree")
    shutil.rmtree(copy)
    own_harness.kill("executor")
    assert run.wait(30) == 0 and changed_files(own_harness) == {"later"}
    assert "echo done > acknowledged" in own_harness.model.requests[-1].texts("user")[-1]


def test_an_executor_that_comes_back_on_another_machine_finds_its_copy(own_harness):
    make_checkout(own_harness.project)
    own_harness.configure(executorLostSeconds=1)
    box = Machine(own_harness, "box")
    token = invite(own_harness)
    first = box.join(token)
    run, _ = start_and_hold(own_harness, box.folder / "agent", "--on", "box")
    first.kill()
    wait_for(lambda: "to join" in own_harness.run("ps").stdout, "the executor to count as lost")
    box.join(token)
    require_nothing_lost(own_harness, run)


@pytest.fixture
def left_behind(tmp_path):
    """A copy whose executor has stopped before it was synced back, and the request to take it over."""
    project = tmp_path.resolve() / "project"
    project.mkdir()
    make_checkout(project)
    caller = Caller.of({"PATH": os.environ["PATH"], "API_KEY": "never-on-disk"})
    sync = SyncRoutes(tmp_path / "agent")
    place = sync.snapshot_origin(workspace_sync.SnapshotOrigin(str(project), caller, None))
    exported = sync.export_origin(workspace_sync.ExportOrigin("s", place, caller, None))
    folder = sync.copies.create(workspace_sync.CreateCopy("s", "s", place, exported, caller))
    sync.copies.note_change(folder)
    sync.copies.close()
    os.close(sync.copies._held)  # as the end of its process would
    return Path(folder).parent, workspace_sync.TakeOverCopy("s", place, folder, True, caller)


def test_one_executor_takes_a_copy_over_and_another_sessions_start_leaves_it(tmp_path, left_behind, monkeypatch):
    monkeypatch.setattr(folders, "_LOCK_ATTEMPTS", 1)
    copy, request = left_behind
    first, second = (SyncRoutes(tmp_path / "agent").copies for _ in range(2))
    second.reuse(workspace_sync.ReuseCopy("other", request.copy, False))
    assert first.take_over(request) and first.take_over(request) and not second.take_over(request)
    assert b"never-on-disk" not in (copy / "state").read_bytes()
    first.close()


def test_the_temporary_file_of_a_killed_write_is_not_taken_for_work(tmp_path, left_behind):
    copy, request = left_behind
    for name in (".inspan-0123456789ab.part", "chapter.part"):
        (copy / "work" / name).write_text("half")
    assert SyncRoutes(tmp_path / "agent").copies.take_over(request)
    assert [path.name for path in (copy / "work").glob("*.part")] == ["chapter.part"]


@pytest.mark.parametrize("reason", ["reboot", "age", "new copy"])
def test_a_copy_that_nobody_will_take_over_is_removed(tmp_path, left_behind, reason):
    copy, request = left_behind
    copies = SyncRoutes(tmp_path / "agent").copies
    if reason == "reboot":
        save_state(copy, msgspec.structs.replace(read_state(copy), boot="an earlier one"))
        assert not copies.take_over(request)
    elif reason == "age":
        os.utime(copy / "state", (0, 0))
    copies.reuse(workspace_sync.ReuseCopy("s" if reason == "new copy" else "other", request.copy, False))
    assert not copy.parent.exists() and not copy.parent.with_suffix(".lock").exists()
