"""From a finished task to the user's history: review, `apply --commit`, `apply --resolve`, `discard` and clean-up."""

import json
import shutil

import pytest

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for
from support.machines import Machine, invite, obedient
from support.worktrees import LINES, branch, prepare_checkout, read, replacing, sh, work

CHANGELOG = "# Changes\n\n## 1.0\n\n- First\n"


@pytest.fixture
def harness(harness):
    return prepare_checkout(harness, **{"CHANGELOG.md": CHANGELOG})


def task(harness, name, commands, *where):
    session = f"{harness.project.name}-{name}"
    harness.run(*(where or ["--worktree"]), "--session-id", session, "-p", commands)
    return session


def resolving(harness, *scripts):
    """A model that answers each request to resolve conflicts with the next script."""
    remaining = list(scripts)

    def answer(request):
        if "merge conflicts" not in request.texts("user")[-1]:
            return obedient(request)
        return say("Resolved.") if request.json["messages"][-1]["role"] == "tool" else call(bash(remaining.pop(0)))

    harness.model.follow(answer)


def cloned(harness, session):
    """A fork that has not run."""
    client = harness.rpc("--session", session)
    client.ask("clone")
    fork = client.session
    client.process.stdin.close()
    client.process.wait()
    return fork


def listed(harness):
    return [row for row in harness.json("ps") if row["cwd"] == str(harness.project)]


def leftovers(harness):
    """The branches, refs, copies and locks that the project's tasks still have, on any machine."""
    found = sh(harness, "git for-each-ref refs/inspan refs/heads/inspan").split()
    folders = f"{harness.root}/agent/workspaces {harness.root}/machines/*/agent/workspaces"
    found += sh(harness, f"grep -rls --include=session '^{harness.project.name}' {folders} || true").split()
    return [*found, *harness.root.glob("agent/applying/*")]


def test_a_diff_has_files_hunks_and_line_numbers(harness):
    sh(harness, "seq 50 > old; printf 'a\\0' > blob; echo x > swap; git add -A; git commit -qm More")
    changing = f"{replacing('line 10', 'ten')}; mv old 'new é'; printf 'b\\0' > blob; printf 'diff --git x' > tail"
    work(harness, f"{changing}; rm swap; ln -s text swap; mkdir empty; chmod 600 README; seq 400000 > huge")
    found = harness.json("diff")
    files = {file.pop("path"): file for file in found["files"]}
    assert files["new é"] == {"action": "rename", "oldPath": "old"} and files["blob"]["binary"]
    assert files["text"]["hunks"][0]["lines"][2:6] == [
        {"kind": "context", "text": "line 9", "old": 9, "new": 9},
        {"kind": "removed", "text": "line 10", "old": 10},
        {"kind": "added", "text": "ten", "new": 10},
        {"kind": "context", "text": "line 11", "old": 11, "new": 11},
    ]
    assert files["tail"]["hunks"][0]["lines"] == [
        {"kind": "added", "text": "diff --git x", "new": 1, "noNewline": True}
    ]
    assert len(files["swap"]["hunks"]) == 2 and files["huge"] == {"action": "create", "added": 400000, "tooLarge": True}
    said = harness.run("diff").stderr
    assert "create empty/" in said and "README (mode 100644 to 100600)" in said and "huge (+400,000 -0" in said
    harness.run("apply")
    work(harness, "echo z >> text")
    assert [file["path"] for file in harness.json("diff", "--unapplied")["files"]] == ["text"]


def test_an_ordinary_session_has_a_diff_without_the_users_edits(harness):
    harness.run("-p", f"{replacing('line 10', 'ten')}; echo 1 > one\necho gone > temporary; echo 2 > two\nrm temporary")
    sh(harness, "(echo mine; cat text) > .new; mv .new text; echo mine > two; echo mine >> README")
    done = harness.run("diff")
    assert "mine" not in done.stdout and "as the session left them: two" in done.stderr
    files = {file["path"]: file for file in harness.json("diff")["files"]}
    assert list(files) == ["one", "text", "two"]
    assert {"kind": "added", "text": "ten", "new": 11} in files["text"]["hunks"][0]["lines"]
    assert "in place" in harness.refused("apply", harness.json("sessions")[0]["id"])


def test_a_commit_has_the_tasks_changes_and_leaves_the_users_as_they_were(harness):
    sh(harness, f"seq 30 > old; git add old; git commit -qm Old; {replacing('1', 'MINE', 'old')}")
    sh(harness, f"{replacing('line 1', 'staged')}; git add text; {replacing('line 20', 'unstaged')}; echo mine > notes")
    work(
        harness,
        f"{replacing('line 10', 'ten')}; mv old moved; rm README; touch tool; chmod +x tool",
        "--name",
        "please fix the tenth line. Now",
    )
    sh(harness, "echo later > later; git add later")
    harness.env["GIT_AUTHOR_NAME"] = "Zoë"
    assert "on main: Fix the tenth line\n" in harness.run("apply", "--commit").stdout
    assert sh(harness, "git log -1 --format='%an %ae %cn %s'") == "Zoë user@localhost User Fix the tenth line\n"
    assert sh(harness, "git show HEAD:text") == LINES.replace("line 10", "ten")
    assert "MINE" not in sh(harness, "git log -p") and sh(harness, "git ls-tree HEAD tool").startswith("100755")
    assert sh(harness, "git status --short") == "A  later\n M moved\nMM text\n?? notes\n"
    assert sh(harness, "git show :text") == LINES.replace("line 10", "ten").replace("line 1\n", "staged\n")
    assert not leftovers(harness) and not listed(harness)
    repeated = harness.run("apply", "--commit").stdout
    assert "applied before" in repeated and sh(harness, "git rev-parse HEAD")[:10] in repeated
    assert sh(harness, "git rev-list --count HEAD") == "3\n"


def test_a_commit_takes_up_an_earlier_apply_and_a_task_goes_on_from_the_checkout(harness):
    work(harness, f"{replacing('line 3', 'first')}; touch unwanted; git add -A; git commit -qm 'Say first' -m Why")
    harness.run("apply")
    assert not sh(harness, "rm unwanted; git branch --list 'inspan/*'")
    work(harness, replacing("first", "second"))
    assert sh(harness, f"git log -1 --format='%an: %s' {branch(harness)}") == "User: Update text\n"
    harness.run("apply", "--commit")
    assert sh(harness, "git log -1 --format=%B; git status --short; git show --format= --name-only").split() == [
        "Say",
        "first",
        "Why",
        "text",
    ]
    sh(harness, "echo new > new; git add new; git commit -qm New")
    assert work(harness, "cp new copy; git log -1 --format=%s").stdout.strip() == "New"
    assert "has committed your earlier changes" in json.dumps(harness.model.requests[-1].json)
    harness.run("apply", "--commit")
    assert sh(harness, "git log -1 --format=%s") == "Cp new copy; git log -1 --format=%s\n"


@pytest.mark.parametrize(
    ("before", "after", "problem"),
    [
        (replacing("line 3", "mine"), "", "text build on uncommitted changes"),
        ("", f"{replacing('line 3', 'mine')}; git add text; git show HEAD:text > text", "staged for text"),
        ("", "git config user.name ''", "does not know who you are"),
        ("", "git rev-parse HEAD > .git/MERGE_HEAD", "a merge is in progress"),
        ("", "touch .git/refs/heads/main.lock", "main.lock"),
    ],
)
def test_a_commit_that_cannot_be_made_changes_nothing(harness, before, after, problem):
    sh(harness, before)
    work(harness, "sed '3s/.*/theirs/' text > new; cat new > text")
    looking = "git status --short; git diff; git diff --cached; git for-each-ref"
    was = sh(harness, f"{after}\n{looking}")
    assert problem in harness.refused("apply", "--commit")
    assert sh(harness, looking) == was


def test_a_commit_converts_line_endings_and_runs_no_filter_or_hook(harness):
    sh(harness, "git config core.autocrlf true; rm text; git checkout -q text; echo '*.big filter=x' > .gitattributes")
    sh(harness, "echo 1 > a.big; touch -t 203701010000 a.big; git add -A; git commit -qm Filter")
    work(harness, r"printf 'more\r\n' >> text; echo 2 > b.big")
    sh(harness, "git config filter.x.clean 'touch ran; cat'; git config filter.x.required true; mkdir -p .git/hooks")
    for hook in ("pre-commit", "post-index-change", "reference-transaction"):
        sh(harness, f"printf '#!/bin/sh\\ntouch ran' > .git/hooks/{hook}; chmod +x .git/hooks/{hook}")
    assert "not committed, as they are stored through a git filter" in harness.run("apply", "-m", "More").stdout
    assert not (harness.project / "ran").exists() and read(harness, "b.big") == "2\n"
    assert sh(harness, "git show --format=%s --numstat").split() == ["More", "1", "0", "text"]


def test_tasks_that_add_to_a_changelog_are_all_applied_even_at_once(harness):
    def adding(name):
        return rf"printf '# Changes\n\n## Unreleased\n\n- {name}\n\n## 1.0\n\n- First\n' > CHANGELOG.md"

    tasks = [task(harness, name, adding(name)) for name in "ABC"]
    rewording = task(harness, "D", replacing("- First", "- Theirs", "CHANGELOG.md"))
    applying = [harness.start("apply", session, "--commit") for session in (*tasks, tasks[0])]
    assert [each.wait(60) for each in applying] == [0] * 4
    lines = read(harness, "CHANGELOG.md").split("\n")
    assert lines[:4] + sorted(lines[4:7]) + lines[7:9] == [
        "# Changes",
        "",
        "## Unreleased",
        "",
        "- A",
        "- B",
        "- C",
        "",
        "## 1.0",
    ]
    assert sh(harness, "git rev-list --count HEAD; git status --short") == "4\n"
    sh(harness, replacing("- First", "- Ours", "CHANGELOG.md"))
    assert "CHANGELOG.md has a merge conflict" in harness.refused("apply", rewording)


@pytest.mark.parametrize("remote", [False, True])
def test_the_agent_resolves_conflicts_in_its_own_workspace(harness, remote):
    where = ()
    if remote:
        Machine(harness, harness.project.name).join(invite(harness))
        where = ("--on", harness.project.name)
    theirs = f"{replacing('line 3', 'theirs')}; rm README; printf 'b\\0' > blob; echo x > kept.secret; touch new"
    session = task(harness, "a", theirs, *where)
    sh(
        harness,
        f"{replacing('line 3', 'ours')}; echo ours >> README; printf 'a\\0' > blob; git add -A; git commit -qm Ours",
    )
    sh(harness, "echo mine > notes")
    assert json.loads(harness.run("apply", "--json", status=1).stdout)["paths"] == ["README", "blob", "text"]
    unmark = "sed '/^[<=>]\\{7\\}/d' text > .new; mv .new text; rm kept.secret"
    resolving(harness, "mv blob.inspan-conflict blob", f"grep -x '<<<<<<< checkout' text && {unmark}", "rm README*")
    done = harness.run("apply", "--resolve", "-m", "Both")
    assert [line.rpartition(" in ")[2] for line in done.stderr.split("\n") if "is resolving" in line] == [
        "README, blob, text.",
        "README, text.",
        "README.",
    ]
    assert read(harness, "text") == LINES.replace("line 3", "ours\ntheirs") and read(harness, "blob") == "b\0"
    assert sh(harness, "git status --short; git log --format=%s") == "?? notes\nBoth\nOurs\nFirst\n"
    assert sh(harness, "git ls-files").split() == [".gitignore", "CHANGELOG.md", "blob", "new", "text"]
    wait_for(lambda: not leftovers(harness), f"the clean-up of {session}")


def test_conflict_markers_never_reach_the_users_files(harness):
    work(harness, replacing("line 3", "theirs"))
    sh(harness, replacing("line 3", "ours"))
    resolving(harness, "true", "true", "true")
    assert "text still has conflict markers" in harness.run("apply", "--resolve", status=1).stderr
    assert read(harness, "text") == LINES.replace("line 3", "ours")
    harness.run("apply", "--allow-markers")
    assert "<<<<<<< checkout" in read(harness, "text")


def test_discard_drops_the_workspace_and_keeps_the_conversation(harness):
    session = task(harness, "a", "echo unwanted > new; git branch side; echo x > x.secret")
    assert "give --yes" in harness.refused("discard", session) and leftovers(harness)
    harness.run("discard", session, "--yes")
    assert not leftovers(harness) and not listed(harness)
    assert "was discarded" in harness.refused("apply", session)
    assert harness.run("--session", session, "-p", "ls; touch wanted").stdout.split() == [
        "CHANGELOG.md",
        "README",
        "text",
    ]
    assert "unwanted" in json.dumps(harness.model.requests[-1].json) and not sh(harness, "git status --short")
    harness.run("discard", session, "--yes")
    harness.run("apply", session, "--again")
    assert sh(harness, "git status --short") == "?? wanted\n"


def test_discard_dismisses_a_paused_run(harness):
    harness.run("--max-turns", "1", "--session-id", harness.project.name, "-p", "touch one\ntouch two", status=3)
    assert "Dismissed" in harness.run("discard", harness.project.name).stdout
    assert not listed(harness) and (harness.project / "one").exists()
    assert "no paused or failed run" in harness.refused("discard", harness.project.name)


def test_bad_input_gets_a_clear_error_and_loses_nothing(harness):
    assert all("nobody" in harness.refused(command, "nobody") for command in ("diff", "apply", "discard"))
    gate = harness.root / f"{harness.project.name}.gate"
    harness.run("--worktree", "--detach", "--session-id", harness.project.name, GATED.replace("gate", str(gate)))
    for command in (("apply",), ("apply", "--resolve"), ("discard", "--yes")):
        assert "still at work" in harness.refused(*command, harness.project.name)
    gate.touch()
    work(harness, "true")
    assert "message is empty" in harness.refused("apply", "-m", " ")
    home = harness.project
    harness.project = home.rename(home.with_suffix(".moved"))
    assert "has been moved" in harness.refused("apply", home.name)
    harness.project = shutil.move(harness.project, home)
    sh(harness, "git commit -q --amend -m Amended")
    assert "another branch or history" in harness.run("apply", "--commit").stdout and read(harness, "ran") == "run\n"


def test_the_refs_of_an_applied_task_expire_but_not_the_users_own_work(harness):
    sh(harness, "echo mine > notes")
    work(harness, "rm notes; touch new")
    source = harness.run("apply").stdout.partition("--source ")[2].split()[0]
    (marker,) = sh(harness, "git for-each-ref --format='%(refname)' 'refs/inspan/*/closed/*'").split()
    sh(harness, f"git update-ref refs/{branch(harness)}/closed/1000 {marker}; git update-ref -d {marker}")
    harness.run("discard", task(harness, "next", "true"))
    assert sh(harness, "git for-each-ref --format='%(refname)' refs/inspan; git gc -q --prune=now").split() == [source]
    assert sh(harness, f"git show {source}:notes") == "mine\n"
    assert "git has since removed" in harness.refused("diff", harness.project.name)
    assert "new" in work(harness, "ls").stdout


def test_changelog_lines_that_are_committed_out_of_order_leave_the_checkout_clean(harness):
    first, second = (task(harness, name, f"echo '- {name}' >> CHANGELOG.md") for name in "AB")
    harness.run("apply", first)
    for options in ((second, "--commit"), (first, "--commit"), (second, "--again")):
        harness.run("apply", *options)
    assert read(harness, "CHANGELOG.md") == f"{CHANGELOG}- A\n- B\n" and not sh(harness, "git status --short")


def test_a_commit_after_a_resolve_has_what_was_applied_before_it(harness):
    work(harness, "echo early > early")
    harness.run("apply")
    work(harness, replacing("line 15", "theirs"))
    sh(harness, f"{replacing('line 15', 'mine')}; git commit -qm Mine text; echo mine > notes")
    resolving(harness, "grep -v '^[<=>]' text > .new; mv .new text")
    harness.run("apply", "--commit", "--resolve")
    assert sh(harness, "git show --format= --name-only; git status --short") == "early\ntext\n?? notes\n"
    assert not leftovers(harness)


def test_apply_says_that_a_check_had_failed_and_which_hooks_it_passed_over(harness):
    harness.run("--worktree", "--check", "false", "--check-rounds", "0", "-p", "touch new", status=1)
    sh(harness, "mkdir hooks; touch hooks/pre-commit; chmod +x hooks/*; git config core.hooksPath hooks")
    said = harness.run("apply", "--commit").stdout
    assert "had not finished. The check failed" in said and "without your pre-commit hook." in said


def test_deleting_a_task_removes_its_branch_and_refs_but_not_the_files_of_its_fork(harness):
    source = task(harness, "source", "echo work > made")
    fork = cloned(harness, source)
    assert "changes to 1 file would be lost" in harness.refused("sessions", "delete", source)
    harness.run("sessions", "delete", source, "--yes")
    assert source not in sh(harness, "git for-each-ref; git reflog expire --expire=now --all; git gc -q --prune=now")
    harness.run("apply", fork)
    second_fork = cloned(harness, fork)
    assert not listed(harness)
    harness.run("sessions", "delete", fork, second_fork)
    assert read(harness, "made") == "work\n" and not leftovers(harness)


def test_apply_names_what_git_forbids_and_gives_each_file_one_line(harness):
    session = task(harness, "odd", "mkdir -p .GIT sub/.Git && echo 1 > .GIT/f && echo 2 > $'two\\nlines'")
    lines = harness.run("apply", session).stdout.splitlines()
    assert "create 'two\\nlines'" in lines and read(harness, "two\nlines") == "2\n"
    assert any(line.endswith("a name that git forbids: .GIT, sub/.Git.") for line in lines)
