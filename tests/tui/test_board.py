"""The board, a review and a comparison, against a real fleet and a real checkout."""

import random

import pytest

from inspan.common.errors import InspanError
from inspan.frontends.shared.board.new_task import NewTask, parse_new_task
from inspan.frontends.testing.scripted_model import fail
from support.board import checkout, playing, row_at_cursor, select, start, with_questions
from support.fleet import wait_for
from support.machines import git
from support.tui import drive

SMALL = (80, 24)


@pytest.fixture
def harness(own_harness):
    """The board lists the tasks of every project, so no two tests share a fleet."""
    return own_harness


def rings(me):
    """A list that gets an item whenever the app rings."""
    heard = []
    me.app.terminal.write = lambda codes: heard.extend([codes] if codes == "\a" else [])
    return heard


def test_a_task_starts_beside_the_session_rings_once_and_is_applied_from_its_review(harness):
    checkout(harness)
    harness.model.follow(playing({"greet\neveryone": [["echo hi > hi.txt; echo more >> README"], "I **greeted**."]}))

    @drive(harness, size=SMALL)
    async def _(me):
        own, heard = me.state.id, rings(me)
        me.press("f2")
        await me.see("No tasks yet", "Press n to start one")
        me.press("f2", *"/task greet", "ctrl+j", *"everyone", "enter")
        await me.see("Started a task: greet everyone", "Tasks: 1 ready", "f2 shows them")
        me.press(*"my draft", "f2")
        await me.see("Ready to review 1", "2 files +2 −0", "I greeted.")
        me.press("enter")
        await me.see("Review · greet", "I greeted.", "M README", "2 + more", "A hi.txt")
        me.press("a")
        await me.see("Apply “greet")
        me.press(*"dd a comment", "enter", "escape")
        await me.see("Review · greet", without=["Apply “greet"])
        assert not (harness.project / "hi.txt").exists()
        me.press("a")
        await me.see("Apply it")
        me.press("enter")
        await me.see("to 2 files, uncommitted", "Done 1", without=["Review ·"])
        me.press("a")
        await me.see("The task has been applied")
        me.press("q")
        await me.see("› my draft", without=["Tasks: "])
        assert me.state.id == own and len(heard) == 1

    assert git(harness.project, "status", "--porcelain") == " M README\n?? hi.txt\n"


def test_questions_come_first_and_are_answered_and_a_task_is_steered_stopped_and_opened(harness):
    checkout(harness)
    with_questions(harness)
    choose = "ask", {"title": "Which database?", "options": ["SQLite", "Postgres"]}
    parts = {
        "slow one": [["echo begun; sleep 600"], lambda request: f"Heard {request.texts('user')[-1]}"],
        "curious one": [choose, ("ask", {"title": "Its name?"}), lambda request: " ".join(request.texts("tool"))],
    }
    harness.model.follow(playing(parts))

    @drive(harness, size=(150, 30))
    async def _(me):
        own = me.state.id
        me.press("f2")
        await start(me, "slow one")
        await start(me, "curious one")
        await me.see("1 waiting for you · 1 working", "bash echo begun; sleep 600")
        assert me.screen.index("curious one") < me.screen.index("Working 1")
        me.press("home")
        await me.see("1. SQLite", "2. Postgres", "enter answer")
        me.press("enter")
        await me.see("▸ SQLite")
        me.press("down", "enter")
        await me.see("Its name?", "enter answer")
        me.press("enter")
        await me.see("─ Its name?")
        me.send("shop")
        await me.see("Postgres shop")

        await select(me, "slow one", "│ begun")
        me.press("a")
        await me.see("still at work")
        me.press("m")
        await me.see("Steer “slow one”")
        me.send("hurry")
        await me.see("before the next turn")
        me.press("s")
        await me.see("Paused 1", "g go on")
        me.press("g")
        await me.see("Heard hurry")
        me.press("o")
        await me.see("› slow one", "· slow one", "in a worktree", without=["─ Tasks"])
        me.press("f2")
        await me.see("backspace your own session")
        me.press("backspace")
        await me.until(lambda: me.state.id == own)


def test_a_refused_prompt_is_not_lost_and_a_failure_says_why(harness):
    harness.model.follow(lambda _: fail(400, "No such model"))

    @drive(harness, size=SMALL)
    async def _(me):
        me.send("/task keep me")
        await me.see("git")
        await me.until(lambda: me.draft == "/task keep me")
        checkout(harness)
        me.press("f2", "n", *"--chek x ")
        me.paste("a line\n" * 4000)
        me.press("enter")
        await me.see("no option --chek")
        me.press("n")
        await me.see("--chek x [paste #1: 4,000 lines]")
        me.press("home", *["delete"] * 9, "enter")
        await me.see("Failed 1", "No such model", "g go on")
        me.press("d")
        await me.see("Discard “a line", "▸ Cancel")
        me.press("down", "enter")
        await me.see("Discarded “a line")

    assert harness.model.requests[0].texts("user")[0].count("a line") == 4000


def test_the_cursor_goes_on_to_the_next_task_and_a_second_press_applies_nothing_more(harness):
    checkout(harness)
    harness.model.follow(playing({f"add {name}": [[f"touch {name}"], "Done."] for name in "abc"}))
    for name in "abc":
        harness.run("--worktree", "-p", f"add {name}")

    @drive(harness, size=SMALL)
    async def _(me):
        me.press("f2")
        await me.see("3 ready")
        await me.pilot.click(offset=(10, 4))
        await me.until(lambda: "add b" in row_at_cursor(me))
        me.press("c")
        await me.see("Commit it")
        me.press("enter")
        await me.see("Committed", "2 ready")
        await me.until(lambda: "add c" in row_at_cursor(me))

    assert git(harness.project, "log", "--format=%s") == "Add b\nFirst\n"


def test_best_of_is_compared_side_by_side_and_one_is_picked(harness):
    checkout(harness)
    harness.offer({"id": "other"})
    write = lambda request: [f"echo {request.json['model']} > by.txt"]  # noqa: E731
    harness.model.follow(playing({"sign it": [write, "Signed."]}))

    @drive(harness, size=SMALL)
    async def _(me):
        me.press("f2")
        await start(me, '--model scripted,other --check "grep other by.txt" sign it')
        await me.see("1 failed · 1 ready", "enter compare")
        me.press("enter")
        await me.see("Best of 2", "▸ test/other", "1 + other", "1 + scripted")
        assert any("✓ check passed" in line and "✗ check failed" in line for line in me.screen.split("\n"))
        me.press("right")
        await me.see("▸ test/scripted")
        me.press("left", "a")
        await me.see("discards the 1 other task")
        me.press("down", "enter")
        await me.see("Done 2", without=["Best of"])

    assert (harness.project / "by.txt").read_text() == "other\n"
    assert git(harness.project, "branch", "--format=%(refname:short)") == "main\n"


def test_diff_reviews_an_ordinary_session_and_its_comments_go_back_with_their_code(harness):
    (harness.project / "old.txt").write_text("first\nsecond\n")
    harness.model.follow(playing({"go": [["echo first > old.txt; seq 3000 > long.txt"], "Changed.", "Noted."]}))

    @drive(harness, size=SMALL)
    async def _(me):
        await me.turn("go", "Changed.")
        me.send("/diff")
        await me.see("Review · go", "2 files +3k −1", without=["a apply"])
        me.press("end", "enter")
        await me.see("Comment on old.txt:2")
        me.send("keep this")
        await me.see("┃ keep this")
        me.press("shift+tab", "pagedown", "enter")
        await me.see("Comment on long.txt:")
        me.send("too many")
        await me.see("2 comments")
        me.press("escape")
        await me.see("2 unsent comments")
        me.press("enter")
        await me.see("Noted.", without=["Review ·"])

    sent = harness.model.requests[-1].texts("user")[-1]
    assert "old.txt, line 2 (removed):\n```\nsecond\n```\nkeep this" in sent and "too many" in sent


def test_no_keys_sizes_or_text_break_the_screens(harness):
    checkout(harness)
    nasty = "[/x] 漢字 \x1b[2Jend " + "w" * 300
    files = r"printf '\033[2J\r\n\t漢' > 'a b'; head -c 9000 /dev/zero | tr '\0' x > long; printf '\0' > bin; rm README"
    harness.model.follow(playing({nasty: [[files], nasty]}))
    harness.run("--detach", "--best-of", "2", nasty)
    wait_for(lambda: [row["state"] for row in harness.json("ps")] == ["ready to review"] * 2)
    dice = random.Random(0)
    moves = [f"tui.select.{way}" for way in ("up", "down", "pageUp", "pageDown")]
    moves += [f"app.screen.{way}" for way in ("first", "last", "left", "right")] + ["app.review.nextFile"]

    @drive(harness, size=(100, 60))
    async def _(me):
        for opening, title in (("f2", "2 ready"), ("b", "Best of 2"), ("v", "A binary file")):
            me.press(opening)
            await me.see(title)
            for width, height in ((3, 2), (20, 8), (200, 5), (141, 50), SMALL):
                screen = me.app.screens.current
                for action in dice.choices(moves, k=20):
                    if not screen.act(action) and (command := screen.commands()[-1].get(action)):
                        command.run()
                    assert not any("\x1b" in line.text for line in screen.lines(width, height))
                    screen.click(dice.randrange(width), dice.randrange(height))


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        ("fix it's --check x", NewTask("fix it's --check x")),
        ("--check 'a \"b\"' --name=x  do\n\nit", NewTask("do\n\nit", check='a "b"', name="x")),
        ("--model a,b go", NewTask("go", best_of=2, models=("a", "b"))),
        ("--best-of 3 --on gpu -- --help is wrong", NewTask("--help is wrong", best_of=3, on="gpu")),
    ],
)
def test_options_come_before_a_prompt_that_is_taken_as_it_is(typed, wanted):
    assert parse_new_task(typed) == wanted


@pytest.mark.parametrize("typed", ["--check", '--check "open go', '--check="open go', "--best-of many go", "--x y go"])
def test_wrong_options_are_refused(typed):
    with pytest.raises(InspanError, match="--"):
        parse_new_task(typed)
