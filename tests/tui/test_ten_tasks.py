"""Ten tasks on one repository, from the first prompt to the merge, through the real command in a real terminal."""

import shlex
import shutil

import pytest

from support.board import checkout, playing
from support.fleet import files_named, wait_for
from support.machines import git
from support.tui import Tmux

PLAIN = ("apple", "berry", "cherry", "damson", "elder")
CLASHING = ("red", "green", "blue")
CHECK = "! grep -q typo notes.txt"


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
@pytest.mark.timeout(300)
def test_ten_tasks_with_conflicts_a_failed_check_and_a_killed_coordinator(own_harness):
    harness = own_harness
    project = harness.project
    checkout(harness, **{"colours.txt": "colours:\n", "notes.txt": "notes\n"})
    gate = shlex.quote(str(harness.root / "gate"))
    runs = harness.root / "runs"

    def held(command):
        """Notes that it has run, and ends only after the coordinator has been killed."""
        return [f"echo run >> {shlex.quote(str(runs))}; until [ -e {gate} ]; do sleep 0.2; done; {command}"]

    def fix_notes(request):
        was_told = "line 1:\n```\na typo\n```\nspell it right" in request.texts("user")[-1]
        is_done = request.json["messages"][-1]["role"] == "tool"
        return ["echo 'all right' > notes.txt"] if was_told and not is_done else "The notes are written."

    parts = {f"add {name}": [held(f"echo {name} > {name}.txt"), f"Added {name}."] for name in PLAIN}
    for name in CLASHING:
        # The line after the first marker is the checkout's, which keeps its colours.
        merge = f"line=$(grep -A1 '^<<<<<<<' colours.txt | tail -1); echo \"$line {name}\" > colours.txt"
        parts[f"paint it {name}"] = [held(f"echo 'colours: {name}' > colours.txt"), "Painted.", [merge], "Merged."]
    parts["write the notes"] = [held("echo 'a typo' > notes.txt"), fix_notes]
    parts["make a mess"] = [held("echo mess > mess.txt"), "Made."]
    harness.model.follow(playing(parts))

    def select(title, *texts):
        window.type("/")
        window.see("─ Filter")
        window.press("C-u")
        window.send(title)
        window.see(f"with {title!r}", *texts, without=["─ Filter"])

    def confirm_commit():
        window.type("c")
        window.see("Commit it")
        window.press("Enter")

    def commit(title):
        select(title, "● ready to review", "c commit")
        confirm_commit()
        window.see("Committed", "✓ applied")

    with Tmux(harness) as tmux:
        window = tmux.inspan(size=(120, 40))
        window.see("% of")
        window.send(f'/task --check "{CHECK}" write the notes')
        window.see("Started a task: write the notes")
        window.press("F2")
        for prompt in [prompt for prompt in parts if prompt != "write the notes"]:
            window.see("n new task")
            window.type("n")
            window.see("New task in")
            window.press("C-u")
            window.send(prompt)
            window.see(f"Started a task: {prompt}")
        wait_for(runs.exists, "a command to start")
        window.see("bash echo run")

        harness.kill("coordinator")
        (harness.root / "gate").touch()
        window.see("1 failed · 9 ready", "The check failed")
        assert runs.read_text() == "run\n" * 10 and not git(project, "status", "--porcelain")

        # The user's own commit makes all three conflict.
        (project / "colours.txt").write_text("colours: black\n")
        git(project, "commit", "-qam", "Paint it black")
        for name in PLAIN:
            commit(f"add {name}")
        for name in CLASHING:
            select(f"paint it {name}", "c commit")
            confirm_commit()
            window.see("Nothing was applied: colours.txt has a merge conflict", "r resolve")
            assert not git(project, "status", "--porcelain")
            window.type("r")
            window.see("Merged.", "● ready to review", without=["r resolve"])
            commit(f"paint it {name}")

        select("write the notes", "✗ check failed")
        window.press("Enter")
        window.see("Review · write the notes", "✗ check failed", "The notes are written.", "+ a typo")
        window.press("Tab", "Down", "Enter")
        window.see("Comment on notes.txt:1")
        window.send("spell it right")
        window.see("┃ spell it right", "s send comments")
        window.type("s")
        window.see("✓ check passed", without=["Review ·"])
        commit("write the notes")

        select("make a mess", "d discard")
        window.type("d")
        window.see("Discard “make a mess”?")
        window.press("Down", "Enter")
        window.see("Discarded “make a mess”", "· discarded")
        window.press("Escape")
        window.see("Done 10", without=["show all"])
        window.press("C-d")
        window.see("status 0")

    files = {path.name: path.read_text() for path in project.glob("*.txt")}
    assert files == {f"{name}.txt": f"{name}\n" for name in PLAIN} | {
        "colours.txt": "colours: black red green blue\n",
        "notes.txt": "all right\n",
    }
    subjects = [*(f"Add {name}" for name in PLAIN), *(f"Paint it {name}" for name in CLASHING), "Write the notes"]
    history = git(project, "log", "--reverse", "--format=%an: %s").splitlines()
    assert history == ["Test: First", "Test: Paint it black", *(f"Ada: {subject}" for subject in subjects)]
    assert not git(project, "log", "--merges") and "<<<<<<<" not in git(project, "log", "-p")
    assert not git(project, "status", "--porcelain", "--ignored") and not git(project, "stash", "list")
    assert git(project, "branch", "--format=%(refname:short)") == "main\n"
    assert len(git(project, "worktree", "list").splitlines()) == 1 and not list(project.glob(".git/**/*.lock"))
    assert harness.json("ps") == []
    wait_for(lambda: not files_named("notes.txt", harness.agent_dir.path), "the workspaces to be removed")
