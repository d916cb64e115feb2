"""What people use all day: history, completion, selecting, searching, and the commands that they expect."""

import sys

import pytest

from inspan.bus.model.records import Notified
from inspan.frontends.shared.diff import DiffRow, parse_patch
from inspan.frontends.shared.transcript.timeline import Timeline
from inspan.frontends.testing.scripted_model import call, say
from inspan.frontends.tui.render.theme import Theme
from inspan.frontends.tui.transcript.diffs import draw_rows
from inspan.frontends.tui.transcript.markdown import render
from support.fleet import bash
from support.tui import drive

ADDS_TO_RESULTS = """
from inspan.extension import Extension
ext = Extension()

@ext.on("tool_result")
def lint(outcome):
    return f"{outcome.text}\\nlint says {outcome.name}"
"""


def place_of(me, text):
    return next((line.index(text), y) for y, line in enumerate(me.screen.split("\n")) if text in line)


def test_up_reaches_the_prompts_of_earlier_sessions_but_not_of_deleted_ones(harness):
    for prompt in ("oldest", "secret", "newer", "newer"):
        harness.run("-p", prompt)
    harness.run("sessions", "delete", "--yes", harness.json("sessions")[2]["id"])

    @drive(harness)
    async def _(me):
        await me.turn("mine", "  ok")
        for expected in ("mine", "newer", "oldest"):
            me.press("up")
            await me.until(lambda expected=expected: me.draft == expected)
        me.press("down")
        await me.until(lambda: me.draft == "newer")


def test_arguments_complete_and_enter_sends_what_was_typed(harness):
    harness.offer({"id": "deep", "reasoning": True})
    harness.configure(extensions=["plan"])

    @drive(harness)
    async def _(me):
        me.type("/model de")
        await me.see("▸ test/deep")
        me.press("tab", "enter")
        await me.until(lambda: me.state.model.id == "deep")
        await me.see("test/deep · medium")
        me.type("/thinking hi")
        await me.see("▸ high")
        me.press("tab", "enter")
        await me.see("test/deep · high")
        me.type("/plan ")
        await me.see("▸ on", "  accept")
        me.press("ctrl+u", *"/model ")
        await me.see("test/scripted")
        me.press("enter")
        await me.see("─ Model")


@pytest.mark.parametrize("name", ["context", "cost", "board"])
def test_a_template_keeps_the_name_of_a_newer_built_in_command(harness, name):
    template = harness.project / f"{name}.md"
    template.write_text("my own words")
    harness.configure(prompts=[str(template)])

    @drive(harness)
    async def _(me):
        await me.turn(f"/{name}", "› my own words")


def test_init_status_and_clear_unless_a_template_has_the_name(harness):
    (harness.project / "AGENTS.md").write_text("Be brief.")

    @drive(harness)
    async def _(me):
        await me.see("instructions  AGENTS.md")
        await me.turn("/init mention the docs", "  ok")
        me.send("/status")
        await me.see("Version", "Instructions  AGENTS.md", "Model         test/scripted", "Mode          allow all")
        me.send("/clear")
        await me.see(without=["Version", "  ok"])
        (harness.agent_dir.path / "prompts").mkdir()
        (harness.agent_dir.path / "prompts/status.md").write_text("my own status")
        me.send("/reload")
        await me.see("prompts       /status")
        await me.turn("/status", "› my own status")

    (harness.agent_dir.path / "prompts/status.md").unlink()
    first = harness.model.requests[0].texts("user")[0]
    assert "write an AGENTS.md" in first and first.endswith("mention the docs")


def test_a_double_click_copies_a_word_and_a_triple_click_the_line_and_neither_folds(harness, monkeypatch):
    monkeypatch.setattr("inspan.frontends.tui.transcript.widget.DOUBLE_CLICK_SECONDS", 30)
    sentence = "See src/app.py, " + "and more " * 12 + "here."
    harness.model.play(call(bash("seq 101 112")), say(f"{sentence}\nAnother line"))

    @drive(harness, size=(80, 40))
    async def _(me):
        await me.turn("go", "Another line")
        await me.pilot.double_click("#transcript", place_of(me, "app.py"))
        await me.until(lambda: me.app.clipboard == "src/app.py")
        await me.pilot.triple_click("#transcript", place_of(me, "here."))
        await me.until(lambda: me.app.clipboard == sentence)
        await me.pilot.double_click("#transcript", place_of(me, "111"))
        await me.until(lambda: me.app.clipboard == "111")
        assert "│ 101" not in me.screen


def test_a_click_still_unfolds_when_the_transcript_has_lost_its_room(harness):
    harness.model.play(call(bash("seq 101 112")), say("Counted."))

    @drive(harness, size=(80, 40))
    async def _(me):
        await me.turn("go", "Counted.")
        viewport = me.app.transcript.viewport
        block = next(position.block for position, line in viewport.rows() if "● bash" in line.text)
        viewport.height = 0  # the window shrank between the click and the fold that follows it
        viewport.fold(block)
        me.app.transcript.update()
        await me.see("│ 101")


def test_search_counts_what_is_folded_too(harness):
    harness.model.play(call(bash("echo nee''dle; seq 20; echo nee''dle")), say("One needle."))

    @drive(harness)
    async def _(me):
        await me.turn("go", "One needle.")
        me.press("ctrl+r", *"needle")
        await me.see("Search · 1 of 3 ")
        me.press(*["enter"] * 5)
        await me.see("Search · 3 of 3 ", "│ 1\n")
        me.press("down")
        await me.see("Search · 2 of 3 ")
        me.type("s")
        await me.see("not found")


def test_what_a_hook_adds_is_shown_and_counts_leave_notices_out(harness):
    (harness.project / "a.txt").write_text("".join(f"row {n}\n" for n in range(200)))
    (hook := harness.project / "lint.py").write_text(ADDS_TO_RESULTS)
    harness.configure(extensions=[str(hook)])
    edit = "edit", {"path": "a.txt", "edits": [{"oldText": "row 199", "newText": "last"}]}
    calls = call(("read", {"path": "a.txt", "limit": 110})), call(edit), call(bash("echo 'exit code 9'; exit 3"))
    harness.model.play(*calls, say("over"))

    @drive(harness, size=(100, 40))
    async def _(me):
        await me.turn("go", "over")
        await me.see("110 lines", "200 + last", "lint says edit", "exit 3\n", "lint says bash", without=["failed with"])
        me.send("/tree")
        await me.see("• read  a.txt\n", "• edit  a.txt\n", "• bash  ✗ echo", without=["• assistant"])

    assert harness.model.requests[-1].texts("tool")[1] == "Made 1 replacement in a.txt.\nlint says edit"


def test_the_tree_names_a_call_in_words(harness):
    harness.configure(extensions=["todos"])
    items = [{"text": "Mend", "status": "in_progress"}, {"text": "Test"}]
    question = "ask_user", {"choices": ["Red", "Blue"], "question": "Which?"}
    harness.model.play(call(("todo", {"items": items}), question), say("over"))

    @drive(harness)
    async def _(me):
        await me.turn("go", "over")
        me.send("/tree")
        await me.see("• todo  Mend, Test\n", "• ask_user  ✗ Which?\n")


def test_a_plan_stays_in_view_while_the_user_says_what_should_change(harness):
    harness.configure(extensions=["plan"])
    harness.model.play(call(("submit_plan", {"plan": "Steps\n\n- mend it\n- test it"})), say("noted"))

    @drive(harness)
    async def _(me):
        me.send("go")
        await me.see("Accept this plan?", "enter chooses")
        assert me.screen.count("mend it") == 1
        me.press("down", "enter")
        await me.see("What should change?", "mend it", "test it")


def test_a_repeated_warning_shows_once(harness):
    @drive(harness)
    async def _(me):
        for message, level in [("mind this", "warning")] * 2 + [("told", "info")] * 2:
            me.app.session_view.timeline.notify(Notified(message=message, level=level))
        me.press("x")
        await me.until(lambda: me.screen.count("told") == 2)
        assert me.screen.count("mind this") == 1


def test_quitting_leaves_the_conversation_in_the_scrollback(harness, tmux):
    harness.model.play(say("\n\n".join(f"line {number}." for number in range(60))))
    window = tmux.inspan("my question")
    window.see("line 59.", without=["esc stops"])
    window.press("C-d")
    window.see("line 59.", "status 0")
    history = window.capture("-S", "-")
    assert "› my question" in history and all(history.count(f"line {number}.") == 1 for number in range(60))


def test_removed_and_added_code_differ_in_colour_without_tints():
    theme = Theme("system", None, tints=False)
    lines = draw_rows([DiffRow("-", "def old(): pass"), DiffRow("+", "def new(): pass")], "a.py", 40)
    colours = [{each.style.color.name for each in theme.paint(line, 40)} for line in lines]
    assert colours == [{"red"}, {"green"}]


def test_code_wraps_between_words():
    lines = render("```\nfirst_word second_word third_word\n```", 28)
    assert [line.text.strip("│ ") for line in lines] == ["first_word second_word", "third_word"]


def test_a_patch_is_read_file_by_file():
    patch = (
        "diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -7,2 +7,2 @@\n same\n--- dashes\n+diff --git a/x b/x\n"
        'diff --git "a/é\\t\\"b" "b/é\\t\\"b"\nnew file mode 100644\nBinary files differ\n'
    )
    text, binary = parse_patch(patch)
    assert text == ("a b", "modified", [(" ", "same", 7), ("-", "-- dashes", 8), ("+", "diff --git a/x b/x", 8)])
    assert binary == ('é\t"b', "added", [("", "Binary files differ", None)])


def test_a_dunder_name_in_prose_keeps_its_underscores():
    (line,) = render("See src/__init__.py, __two words__ and **bold**.", 80)
    assert line.text == "See src/__init__.py, two words and bold."


def test_an_upgrade_under_the_open_app_asks_for_a_restart(harness, monkeypatch):
    @drive(harness)
    async def _(me):
        monkeypatch.setattr("inspan.frontends.tui.notices.is_outdated", lambda: True)
        monkeypatch.setitem(sys.modules, "inspan.frontends.tui.actions.tree", None)  # its import now fails
        me.send("/tree")
        await me.see("inspan has been upgraded")
        await me.turn("still there?", "ok")


def test_going_to_a_prompt_just_as_the_transcript_is_replaced_does_nothing(harness):
    harness.model.play(say("line\n\n" * 30 + "Done."))

    @drive(harness)
    async def _(me):
        await me.turn("go", "Done.")
        view = me.app.session_view
        view.timeline = Timeline(view.session.state)  # as after /tree, before the next frame
        await me.app.actions.scroll.previous_prompt()
        assert me.app.viewport.top is None
