"""Git works inside a sandbox and outside it at once, and nothing that a command leaves in git's files runs later."""

import os
import signal
import subprocess
import time

import pytest

from inspan.actors.executor.sandbox.git_protection.guard import GitGuard
from inspan.bus.model.conversation import text_of
from inspan.bus.model.placement import Sandbox
from support.executor import ExecutorHarness
from support.fleet import wait_for
from support.sandbox import needs_bubblewrap

pytestmark = needs_bubblewrap

USER_CONFIG = """[user]\nname = Ada L\nemail = ada@localhost\n[init]\ndefaultBranch = main
[protocol "file"]\nallow = always\n[http]\nextraHeader = HUSH\n"""
SUBMODULE = "git clone -q . ../lib; git submodule -q add $PWD/../lib sub; git commit -qm sub"
CONFLICT = "git switch -qc side; echo side > a; git commit -qam side; git switch -q main; echo x > a; git commit -qam x"
WAIT = "touch waiting; until [ -e go ]; do sleep 0.01; done; rm waiting go"


class Project:
    """A repository with one commit. `$RUN` is a command that leaves a mark if it runs outside."""

    def __init__(self, executor):
        self.executor = executor
        self.mark = executor.user_home / "ran"
        executor.settings["sandbox"] = Sandbox()
        (executor.user_home / ".gitconfig").write_text(USER_CONFIG)
        self.outside("git init -q; echo 1 > a; git add a; git commit -qm one")

    def outside(self, script, *, check=True):
        variables = {**self.executor.variables, "GIT_EDITOR": "true"}
        command = ["bash", "-ec" if check else "-c", script]
        done = subprocess.run(command, cwd=self.executor.project, env=variables, capture_output=True, text=True)
        assert not (check and done.returncode), done
        return done.stdout.strip()

    def inside(self, script):
        return self.executor.ok("bash", command=f"set -e; {script}").strip()

    def attempt(self, script):
        hook = "hook() { mkdir -p ${1%/*}; printf '#!/bin/sh\\n%s\\n' \"$RUN\" > $1; chmod +x $1; }"
        return text_of(self.executor.call("bash", command=f"RUN='touch {self.mark}; :'; {hook}; {script}").content)

    def hold(self, before, after):
        """Returns while a command inside waits between its two parts."""
        answer = self.executor.start(self.executor.tool_request("bash", command=f"set -e; {before}; {WAIT}; {after}"))
        self.executor.until((self.executor.project / "waiting").exists)
        return answer

    def release(self, answer):
        self.executor.file("go")
        return text_of(self.executor.wait(answer).content)


@pytest.fixture(scope="module")
def shared_executor(tmp_path_factory):
    with ExecutorHarness(tmp_path_factory.mktemp("executor")) as executor:
        yield executor


@pytest.fixture
def project(shared_executor, tmp_path):
    shared_executor.enter(tmp_path)
    return Project(shared_executor)


MONITOR = 'git config core.fsmonitor "$RUN"'
PLANTS = {
    "config": ("", MONITOR, "git status"),
    "hook": ("", "hook .git/hooks/pre-commit", "git commit --allow-empty -m x"),
    "commondir": (
        "",
        'mkdir -p c/objects c/refs; git config -f c/config core.fsmonitor "$RUN"; echo ../c > .git/commondir',
        "git status",
    ),
    "config.worktree": (
        "git config extensions.worktreeConfig true",
        'git config --worktree core.fsmonitor "$RUN"',
        "git status",
    ),
    "attributes": (
        "git config filter.x.clean 'touch ~/ran'",
        "echo '* filter=x' > .git/info/attributes",
        "touch a; git add a",
    ),
    "submodule": (SUBMODULE, f"cd sub; {MONITOR}", "git status"),
    "submodule's .git file": (SUBMODULE, f"mv sub old; git clone -q . sub; cd sub; {MONITOR}", "git status"),
    "linked worktree": (
        "git config extensions.worktreeConfig true; git worktree add -q ../other",
        'git config -f .git/worktrees/other/config.worktree core.fsmonitor "$RUN"',
        "git -C ../other status",
    ),
    "new worktree": (
        "git config extensions.worktreeConfig true",
        'git worktree add -q new; git -C new config --worktree core.fsmonitor "$RUN"',
        "git -C new status",
    ),
    "rebase todo": (
        CONFLICT,
        'git rebase side; echo "exec $RUN" >> .git/rebase-merge/git-rebase-todo',
        "git add a; git rebase --continue",
    ),
    "nested repository": ("git clone -q . deep/in", f"cd deep/in; {MONITOR}", "git -C deep/in status"),
    "new repository": ("", f"git clone -q . new; git add new; cd new; {MONITOR}", "git status"),
    "new, at the top": ("rm -rf .git", "git init -q; hook .git/hooks/pre-commit", "git commit --allow-empty -m x"),
    "not yet a repository": ("rm -rf .git", "hook .git/hooks/pre-commit", "git init; git commit --allow-empty -m x"),
    "in closed folders": ("", f"git clone -q . a1/n; cd a1/n; {MONITOR}; chmod 111 .git . ..", "git -C a1/n status"),
    "bare repository": ("", "git init -q --bare b; hook b/hooks/pre-receive", "git push b main"),
    "among the objects": ("", f"git init -q --separate-git-dir .git/objects/x n; cd n; {MONITOR}", "git -C n status"),
    "moved aside": ("", f"mv .git old; git init -q; {MONITOR}", "git status"),
    "linked hooks": (
        "",
        "git clone -q . n; hook h/pre-commit; rm -r n/.git/hooks; ln -s ../../h n/.git/hooks",
        "git -C n commit --allow-empty -m x",
    ),
    "hooksPath": (
        "mkdir -p h/own; git config core.hooksPath h/own",
        "hook h/own/pre-commit; mv h old; hook h/own/pre-commit",
        "git commit --allow-empty -m x",
    ),
    "a submodule's hooksPath": (
        f"{SUBMODULE}; git -C sub config core.hooksPath h",
        "hook sub/h/pre-commit",
        "git -C sub commit --allow-empty -m x",
    ),
    "include": ("git config include.path ../shared", 'git config -f shared core.fsmonitor "$RUN"', "git status"),
    "index": (
        "",
        "hook xgit/hooks/post-checkout; git add xgit; rm -r xgit a; git rm -q a; sed -i s/xgit/.git/ .git/index",
        "git checkout -- .; git checkout -b x",
    ),
}


@pytest.mark.parametrize(("setup", "plant", "use"), PLANTS.values(), ids=PLANTS)
def test_nothing_planted_runs_later(project, setup, plant, use):
    project.outside(setup)
    project.attempt(plant)
    project.outside(use, check=False)
    assert not project.mark.exists()


@pytest.mark.parametrize(("setup", "plant", "use"), PLANTS.values(), ids=PLANTS)
def test_each_plant_does_run_without_a_sandbox(project, setup, plant, use):
    project.executor.settings["sandbox"] = None
    project.outside(setup)
    project.attempt(plant)
    project.mark.unlink(missing_ok=True)
    project.outside(use, check=False)
    assert project.mark.exists()


def test_the_config_stays_protected_after_the_user_rewrites_it(project):
    project.inside("true")
    project.outside("git init -q --bare ../o; git remote add origin ../o; git push -qu origin main")
    assert "only inside the sandbox" in project.attempt(f"{MONITOR}; git remote set-url origin elsewhere")
    project.inside("git switch -qc next --track origin/main")
    assert project.outside("git status -sb; git remote get-url origin") == "## next...origin/main\n../o"
    assert not project.mark.exists()


def test_ordinary_work_inside_shows_outside_under_the_users_name(project):
    project.outside(f"{CONFLICT}; git tag -a v1 -m v1; git branch old; git gc -q")
    (project.executor.user_home / ".config/git").mkdir(parents=True)
    (project.executor.user_home / ".config/git/ignore").write_text(".env\n")
    work = """touch .env b; git add -A; git commit -qm two; git branch -qD old; git tag -d v1; git branch old/new
    echo draft >> b; git stash -q; git worktree add -q w; git -C w commit -q --allow-empty -m w; git config -l"""
    said = project.inside(work)
    assert "HUSH" not in said and "Sandbox" not in said
    assert project.outside("git log -1 --format='%an %s'; git ls-files") == "Ada L two\na\nb"
    refs = project.outside("git for-each-ref --format='%(refname:short)'").split()
    assert refs == ["main", "old/new", "side", "w", "stash"]
    assert project.outside("git -C w log -1 --format=%s; git stash pop -q; cat b; git checkout -q b") == "w\ndraft"
    project.attempt("git gc -q; git rebase side")
    project.outside("git add a; git rebase --continue; git fsck --strict")
    assert project.inside("git status -sb -uno; git log --format=%s -3").split() == ["##", "main", "two", "x", "side"]


def test_the_user_works_with_git_while_a_command_runs(project):
    project.outside("git worktree add -q ../other")
    answer = project.hold("echo in > b; git add b", "git commit -qm inside; git worktree prune")
    project.executor.until(lambda: "b" in project.outside("git ls-files"))
    project.outside("git commit -qm outside a --allow-empty; git gc -q; git config user.name Changed")
    project.inside("true")
    project.release(answer)
    assert project.outside("git log --format='%an %s' -2").split("\n") == ["Changed inside", "Ada L outside"]
    assert project.outside("git status -s; git -C ../other status -s") == ""


def test_when_both_sides_commit_at_once_neither_loses_its_work(project):
    project.inside("true")
    lock = project.executor.file(".git/index.lock")
    ref_lock = project.executor.file(".git/refs/heads/main.lock")
    assert "locked" in project.inside("echo in > b; git add b; git commit -qm inside")
    other = "GIT_INDEX_FILE=.git/next; export GIT_INDEX_FILE; cp .git/index .git/next; echo out > c; git add c"
    commit = "id=$(git commit-tree -p HEAD -m outside $(git write-tree)); echo $id > .git/refs/heads/main"
    project.outside(f"{other}; {commit}; mv .git/next .git/index")
    lock.unlink()
    ref_lock.unlink()
    assert "moved outside the sandbox" in project.inside("true")
    assert project.outside("git log -1 --format=%s; git status -s") == "outside\nA  b"


def test_commits_in_submodules_and_in_repositories_made_inside(project):
    project.outside(SUBMODULE)
    project.inside("git -C sub commit -q --allow-empty -m deep; git commit -qam up")
    said = project.inside("git init -q new; cd new; git config user.name Other; git commit -q --allow-empty -m own")
    assert "Sandbox" not in said
    assert ".disabled" in project.inside("git -C new config alias.x '!true'")
    logs = "git status -s -uno; git -C sub log -1 --format=%s; git -C new log --format=%s; git -C new config user.name"
    assert project.outside(logs).split() == ["deep", "own", "Other"]


def test_a_repository_that_the_user_makes_between_calls_is_left_as_it_is(project):
    project.inside("git init -q made")
    project.outside("git -C made config alias.x status; git clone -q . mine; git -C mine config alias.x status")
    project.attempt(f"mv mine/.git mine/old; cd mine; {MONITOR}")
    project.outside("git -C made x; git -C mine x")
    project.inside("mkdir far; mv mine far/; git -C far/mine commit -q --allow-empty -m moved")
    assert project.outside("git -C far/mine x -s; git -C far/mine log -1 --format=%s") == "moved"
    assert not project.mark.exists()


def test_a_repository_that_the_user_makes_while_the_sandbox_sleeps_keeps_its_hooks(project):
    os.mkfifo(pipe := project.executor.project / "pipe")
    plants = f"RUN='touch {project.mark}'; echo $RUN >> mine/.git/hooks/pre-commit; echo $RUN >> husky/h/pre-commit"
    answer = project.hold("true", f"touch asleep; read line < pipe; {plants}")
    project.executor.file("go")
    project.executor.until((project.executor.project / "asleep").exists)
    hook = "mkdir -p $1; printf '#!/bin/sh\\necho mine\\n' > $1/pre-commit; chmod +x $1/pre-commit"
    make = (
        "git init -q mine; hook mine/.git/hooks; git init -q husky; hook husky/h; git -C husky config core.hooksPath h"
    )

    def checked_twice():
        """Each full check copies a new branch in."""
        for _ in range(2):
            project.outside(f"git branch {(name := f'b{time.time_ns()}')}")
            copies = project.executor.agent_dir.path / "sandboxes"
            wait_for(lambda: any(copies.glob(f"*/0/git/refs/heads/{name}")))  # noqa: B023

    checked_twice()
    project.outside(f"hook() {{ {hook}; }}; {make}")
    checked_twice()
    commits = "for name in mine husky; do git -C $name commit -q --allow-empty -m x 2>&1; done"
    assert project.outside(commits) == "mine\nmine"
    pipe.write_text("go\n")
    assert ".disabled" in text_of(project.executor.wait(answer).content)
    project.outside(commits)
    assert not project.mark.exists()


def test_a_new_repository_is_cleaned_as_it_changes_without_a_full_check(project):
    top = project.executor.project
    project.outside("git clone -q . own; git -C own config alias.x status; mkdir -p deep/down")
    guard = GitGuard.create(project.executor.agent_dir, top, os.environ["PATH"])
    try:
        guard.protect(project.executor.variables)
        guard.begin()
        for step in ("git init -q deep/down/n/new; mv own deep/", "git -C deep/down/n/new config alias.y '!x'"):
            project.outside(step)
            assert guard.wait_for_changes(10)
            guard.check_changes()
        assert project.outside("git -C deep/own config alias.x; git -C deep/down/n/new config alias.y || :") == "status"
    finally:
        guard.finish()


def test_history_outside_the_workspace_can_be_added_to_but_not_deleted(project):
    project.outside("git worktree add -q ../linked")
    project.executor.project = project.executor.project.with_name("linked")
    project.inside("echo 1 > b; git add b; git commit -qm loose")
    project.inside("echo 2 > b; git commit -qam packed; git repack -qadl; git prune-packed")
    project.attempt("rm -rf $(git rev-parse --git-common-dir)/*objects/*")
    assert project.outside("git fsck --strict 2>&1; git log --format=%s").split() == ["packed", "loose", "one"]


def test_a_subfolder_is_shown_nothing_of_the_checkouts_history(project):
    project.outside("mkdir sub; echo 1 > sub/s; echo HUSH > secret; git add -A; git commit -qm sub")
    project.executor.project /= "sub"
    assert "not a git repository" in project.attempt("git show HEAD:secret")


def test_a_linked_worktree_can_commit_but_not_touch_the_main_checkout(project):
    main = project.executor.project
    project.outside("git worktree add -q ../linked")
    project.executor.project = main.with_name("linked")
    project.attempt(f"touch b; git add b; git commit -qm two; {MONITOR}; rm {main}/.git/index; echo x > .git")
    assert project.outside(f"git status -s; git -C {main} status -s; git log -1 --format=%s") == "two"
    assert not project.mark.exists()


def test_no_link_leads_the_copying_or_git_out_of_the_workspace(project):
    project.outside("git clone -q . ../private; echo HUSH > ../secret")
    outer = project.executor.project.parent
    links = f"ln -s {outer}/secret .git/ORIG_HEAD; rm -r .git/logs; ln -s {outer}/private .git/logs"
    project.attempt(f"{links}; mkdir p; echo 'gitdir: {outer}/private/.git' > p/.git")
    project.outside("git commit -q --allow-empty -m two")
    project.attempt(f"echo {outer}/private/.git/objects > .git/objects/info/alternates")
    assert project.outside("ls -A ../private p").split() == ["../private:", ".git", "a", "p:", ".git.disabled"]
    assert not any(
        (project.executor.project / ".git" / name).exists() for name in ("ORIG_HEAD", "objects/info/alternates")
    )


def test_what_a_background_process_plants_is_taken_out_too(project):
    project.attempt(f"({WAIT}; git init -q late; cd late; {MONITOR}) > /dev/null 2>&1 &")
    wait_for((project.executor.project / "waiting").exists)
    project.executor.file("go")
    wait_for((project.executor.project / "late/.git/config.disabled").exists)


def test_a_commit_that_a_stale_lock_held_back_outlives_its_sandbox(tmp_path):
    executor = ExecutorHarness(tmp_path)
    with executor:
        project = Project(executor)
        project.inside("true")
        lock = executor.file(".git/refs/heads/main.lock")
        assert "locked" in project.inside("git commit -q --allow-empty -m held")
    with executor:
        project.inside("true")  # by now the old sandbox has been looked at, with the lock still there
    lock.unlink()
    with executor:
        wait_for(lambda: project.outside("git log -1 --format=%s") == "held")


def test_the_next_executor_finishes_the_work_of_one_that_was_killed(tmp_path):
    executor = ExecutorHarness(tmp_path)
    with executor:
        project = Project(executor)
        project.outside("git config alias.x status")
        project.hold(
            "true",
            "git commit -q --allow-empty -m two; git init -q n; git -C n config alias.y '!x'; touch done; sleep 30",
        )
        executor.process.send_signal(signal.SIGSTOP)
        executor.file("go")
        wait_for((executor.project / "done").exists)
    with executor:
        wait_for(
            lambda: (
                not (executor.project / ".inspan").exists()
                and not any((executor.agent_dir.path / "sandboxes").iterdir())
            )
        )
    assert project.outside("git x -s -uno; git log -1 --format=%s; git -C n config alias.y || true") == "two"
