"""Going back with the files."""

import subprocess

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.machines import Machine, invite
from support.tui import drive


async def two_changes(harness, me):
    (harness.project / "a.txt").write_text("zero\n")
    harness.model.play(
        call(bash("echo one > a.txt")), say("did 1"), call(bash("echo two | tee a.txt b.txt")), say("did 2")
    )
    await me.turn("first task", "did 1")
    await me.turn("second task", "did 2")


def files(harness):
    return {path.name: path.read_text().strip() for path in harness.project.iterdir()}


def test_rewind_shows_the_diff_first_and_can_be_undone(harness):
    @drive(harness, size=(100, 40))
    async def _(me):
        me.send("/rewind undo")
        await me.see("no rewind to undo")
        await two_changes(harness, me)
        me.send("/rewind")
        await me.see("▸ second task")
        me.press("enter")
        await me.see("modify   a.txt", "delete   b.txt", "1 - two", "1 + one", "▸ Conversation and files")
        me.press("escape")
        await me.see("▸ second task")
        assert files(harness) == {"a.txt": "two", "b.txt": "two"}
        me.press("enter")
        await me.see("▸ Conversation and files")
        me.press("enter")
        await me.see("Restored 2 files", "did 1", without=["did 2"])
        await me.until(lambda: me.draft == "second task")
        assert files(harness) == {"a.txt": "one"}
        me.press("ctrl+u")
        me.send("/rewind undo")
        await me.see("create   b.txt", "▸ Undo it")
        me.press("enter")
        await me.see("did 2")
        assert files(harness) == {"a.txt": "two", "b.txt": "two"}


def test_the_tree_offers_the_files_and_lists_conflicts(harness):
    harness.configure(branchSummary={"skipPrompt": True})

    @drive(harness, size=(100, 40))
    async def _(me):
        await two_changes(harness, me)
        (harness.project / "a.txt").write_text("mine\n")
        me.send("/tree")
        await me.see("─ Tree")
        me.send("user first")
        await me.see("conflict a.txt", "delete   b.txt")
        me.press("enter")
        await me.see("Restored 1 file", "someone else has changed them: a.txt", without=["did 1"])

    assert files(harness) == {"a.txt": "mine"}


def test_uncertain_files_are_shown_separately_and_can_be_picked(harness):
    (harness.project / ".gitignore").write_text("log")

    @drive(harness, size=(100, 40))
    async def _(me):
        harness.model.play(call(bash("sleep 2.1; touch log mine theirs")), say("did it"))
        await me.turn("slow task", "did it")
        me.send("/rewind")
        await me.see("▸ slow task")
        me.press("enter")
        await me.see("kept     log  git ignores it", "Uncertain", "delete   theirs", "▸ Choose among the uncertain")
        me.press("enter")
        await me.see("▸ [ ] delete mine")
        me.press("enter")
        await me.see("▸ [x] delete mine", "Rewind, with 1 of these")
        me.press("up", "enter")
        await me.see("Restored 1 file", "someone else's: theirs", "Not restored: log")

    assert set(files(harness)) == {".gitignore", "log", "theirs"}


def test_the_conversation_can_go_back_alone(harness):
    @drive(harness, size=(100, 40))
    async def _(me):
        await two_changes(harness, me)
        me.send("/rewind")
        await me.see("▸ second task")
        me.press("enter")
        await me.see("Conversation only")
        me.press("down", "enter")
        await me.see("did 1", without=["did 2", "Restored", "Conversation"])

    assert files(harness) == {"a.txt": "two", "b.txt": "two"}


def test_the_footer_and_the_fleet_say_where_the_tools_run(harness, tmux):
    setup = "git init -q && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m start"
    subprocess.run(setup, shell=True, check=True, cwd=harness.project, env=harness.env)
    harness.model.play(call(bash("true")), say("over"))
    window = tmux.inspan("--worktree", "go", size=(140, 30))
    window.see("over", "in a worktree")
    window.send("/fleet")
    window.see("─ Fleet", "in a worktree  over")


def test_a_session_says_which_machine_it_waits_for(harness, tmux):
    far = Machine(harness, "far")
    executor = far.join(invite(harness))
    harness.model.play(say("over"), call(bash("true")))
    window = tmux.inspan("--on", f"far:{far.folder}", "go", size=(140, 30))
    window.see("over", "on far", "machines/far")
    window.send("/fleet")
    window.see("executor@far")
    window.press("Escape")
    window.see("% of")
    executor.terminate()
    executor.wait()
    window.send("more")
    window.see("◆ It is waiting for the executor on far")
    window.send("/fleet")
    window.see("◆ waiting", "on far  It is waiting")
    harness.run("stop", "--all")
    harness.run("revoke", "--all")
