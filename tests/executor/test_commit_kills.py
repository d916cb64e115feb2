"""`apply --commit`, killed at each of its steps in turn, and then repeated or given up."""

import os
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.routes import SyncRoutes
from inspan.bus.messages import workspace_sync
from inspan.bus.model.caller import Caller
from inspan.bus.model.changes import Commit
from support.machines import git, make_checkout

IDENTITY = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
USERS_OWN = "A  staged\n"


def kill_after(method, work):
    """Does `work` in a child, which dies when this method of the repository returns."""
    if not (child := os.fork()):
        original = getattr(Repository, method)

        def then_die(*arguments):
            original(*arguments)
            os._exit(9)

        setattr(Repository, method, then_die)
        try:
            work()
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


@pytest.mark.parametrize("is_repeated", [True, False])
@pytest.mark.parametrize("method", ["keep", "update_index", "advance_head", "delete_branch"])
def test_a_commit_is_made_once_or_not_at_all(tmp_path, method, is_repeated):
    project = tmp_path.resolve() / "project"
    project.mkdir()
    make_checkout(project, doomed="1\n")
    caller = Caller.of({"PATH": os.environ["PATH"], **IDENTITY})
    sync = SyncRoutes(tmp_path / "agent")
    place = sync.snapshot_origin(workspace_sync.SnapshotOrigin(str(project), caller, None))
    exported = sync.export_origin(workspace_sync.ExportOrigin("s", place, caller, None))
    copy = Path(sync.copies.create(workspace_sync.CreateCopy("s", "s", place, exported)))
    (copy / "README").write_text("changed\n")
    (copy / "doomed").unlink()
    shutil.copy(copy / "README", copy / "new")
    changes = sync.copies.export_changes(workspace_sync.ExportChanges("s", place))
    latest = replace(place, latest=changes.checkpoint)
    sync.import_changes(workspace_sync.ImportChanges("s", latest, caller, place.latest.commit, changes.pack))
    (project / "staged").write_text("mine\n")
    git(project, "add", "staged")
    applying = workspace_sync.ApplyToOrigin("s", latest, caller, workspace_sync.CommitOptions("Change things"))

    kill_after(method, lambda: sync.apply(applying))
    if is_repeated:
        outcome = sync.apply(applying)
        made = Commit(git(project, "rev-parse", "HEAD").strip(), "Change things", "main")
        assert outcome.is_complete and outcome.result.commit == made and not outcome.result.notes
    sync.close_task(workspace_sync.CloseTask("s", latest, caller, "s"))
    sync.copies.close()

    is_committed = is_repeated or method in ("advance_head", "delete_branch")
    assert git(project, "log", "--all", "--format=%s") == "Change things\n" * is_committed + "First\n"
    assert git(project, "status", "--short") == USERS_OWN and (project / "new").exists() == is_committed
