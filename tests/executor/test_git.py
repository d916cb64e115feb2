"""What the executor reads from a repository, which may be anyone's."""

import os

import pytest

from inspan.actors.executor.git.command import Git
from inspan.actors.executor.git.config import global_ignore_rules, object_format_of
from inspan.actors.executor.git.layout import git_branch
from inspan.actors.executor.snapshots.checkout import Checkout
from inspan.actors.executor.sync.checkpoints import CheckpointManifest, read_manifest, write_commit
from inspan.actors.executor.sync.origin.repository import open_repository
from inspan.bus.model.caller import Caller
from inspan.common.errors import InspanError
from support.machines import git, make_checkout


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    make_checkout(folder)
    return folder


@pytest.fixture
def variables(tmp_path):
    return {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}


def opened(project, variables):
    return open_repository(str(project), Caller.of(variables), project.parent)


@pytest.mark.parametrize("method", ["run", "attempt", "resolve"])
def test_a_killed_git_is_an_error_and_never_an_answer(tmp_path, method):
    (tmp_path / "git").write_text("#!/bin/sh\nkill -9 $$\n")
    (tmp_path / "git").chmod(0o755)
    with pytest.raises(InspanError, match="git was killed by signal 9"):
        getattr(Git.of_user(str(tmp_path), {"PATH": str(tmp_path)}), method)("HEAD")


def test_head_is_found_loose_packed_detached_and_in_a_worktree(project, variables):
    def head(top):
        return git_branch(top), Checkout(bytes(top), variables).head()

    commit = git(project, "rev-parse", "HEAD").strip()
    assert head(project) == ("main", f"main at {commit[:10]}")
    git(project, "worktree", "add", "-qb", "side", "../side")
    git(project, "pack-refs", "--all")
    assert head(project.parent / "side") == ("side", f"side at {commit[:10]}")
    git(project, "checkout", "-q", "--detach")
    assert head(project) == (commit[:8], f"detached at {commit[:10]}")


def test_a_head_that_links_to_another_file_shows_nothing_of_it(project, variables):
    (project.parent / "token").write_text("a" * 40)
    (project / ".git/HEAD").unlink()
    (project / ".git/HEAD").symlink_to(project.parent / "token")
    assert git_branch(project) is None
    assert Checkout(bytes(project), variables).head() == "unknown"


def test_the_users_ignore_file_may_be_a_link_but_not_one_that_the_project_supplies(project, variables):
    private = project.parent / "private"
    private.write_text("HUSH")
    (project / "rules").write_text("*.log")
    for folder in (project, project.parent):
        (folder / "link").symlink_to(private)
    for configured, rules in {"~/link": b"HUSH", "rules": b"*.log", "link": b""}.items():
        (project.parent / ".gitconfig").write_text(f"[core]\nexcludesFile = {configured}\n")
        assert global_ignore_rules(variables, str(project)) == rules


def test_the_object_format_is_read_as_git_reads_it():
    assert object_format_of(b'[extensions]\n\tobjectFormat = "sha256"\n') == "sha256"
    assert object_format_of(b"[extensions]\n# objectformat = sha256\n") == "sha1"


def test_a_manifest_cannot_name_a_ref_outside_the_sessions_own(project, variables):
    commit = git(project, "rev-parse", "HEAD").strip()
    manifest = CheckpointManifest(refs={f"heads/x\0{commit}\0\0update refs/heads/main": commit})
    with opened(project, variables) as repository:
        checkpoint = write_commit(repository.git, f"{commit}^{{tree}}", manifest, [], "Files")
        with pytest.raises(InspanError, match="malformed manifest"):
            read_manifest(repository.git, checkpoint)


def test_changing_refs_runs_no_hook_that_the_configuration_defines(project, variables):
    ran = project / "ran"
    for name in ("plain", "a=b.c"):
        git(project, "config", f"hook.{name}.event", "reference-transaction")
        git(project, "config", f"hook.{name}.command", "touch ran; true")
    git(project, "tag", "control")
    if not ran.exists():
        pytest.skip("hooks in the configuration need git 2.54")
    ran.unlink()
    with opened(project, variables) as repository:
        commit = repository.refs.resolve("HEAD")
        repository.update_refs({"refs/inspan/s/tip": commit})
        assert repository.move_branch("inspan/s", commit)
    assert not ran.exists()
