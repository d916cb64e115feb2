"""Extensions, resources and trust on the screen, with a real extension host."""

import asyncio
import json
import shutil
from textwrap import dedent

import pytest

from inspan.frontends.testing.scripted_model import call, say
from inspan.frontends.tui.dialogs.questions import PAUSE_SECONDS
from support.fleet import GATED, bash, wait_for
from support.tui import drive

ASKING = """
    @ext.command("ask")
    async def ask(method: str, ctx: Context) -> str:
        while method == "gated" and await ctx.read_file("gate") is None:
            await asyncio.sleep(0.01)
        method = method.replace("gated", "confirm")
        options = ("red", "green") if method == "select" else ()
        answered = await ctx.ask(method, "Which [b]one[/b]?", options=options, text="start")
        return f"got {answered.value!r}"
"""


@pytest.fixture
def harness(harness):
    yield harness
    for name in ("extensions", "skills", "prompts", "themes"):
        shutil.rmtree(harness.agent_dir.path / name, ignore_errors=True)
    (harness.agent_dir.path / "trust.json").unlink(missing_ok=True)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def extend(folder, code, name="mine"):
    """Its own first line is line 3."""
    header = "import asyncio; from inspan.extension import *\next = Extension()"
    put(folder / f"extensions/{name}.py", header + dedent(code))


def test_each_kind_of_question_is_answered_or_dismissed(harness):
    extend(harness.agent_dir.path, ASKING)

    @drive(harness)
    async def _(me):
        for method, keys, value in [
            ("select", ["down", "enter"], "green"),
            ("confirm", ["down", "enter"], False),
            ("input", [*"/quit", "enter"], "/quit"),
            ("editor", ["ctrl+j", *"more", "enter"], "start\nmore"),
            ("input", [*"never mind", "escape"], None),
        ]:
            me.send(f"/ask {method}")
            await me.see("Which [b]one[/b]?", "esc dismisses")
            me.press(*keys)
            await me.see(f"got {value!r}", without=["Which"])
            assert me.draft == ""

    assert not harness.model.requests


def test_keys_that_were_meant_for_the_editor_answer_nothing(harness):
    extend(harness.agent_dir.path, ASKING)

    @drive(harness)
    async def _(me):
        me.send("/ask gated")
        me.type("yes, and")
        await me.see("Running ask", "› yes, and")
        harness.release()
        await me.see("Which", "f3 turns to the question")
        await asyncio.sleep(2 * PAUSE_SECONDS)  # a pause for thought
        me.press(*" y", "enter", "enter", "enter")
        await me.see("› yes, and y", "enter chooses")
        assert me.state.questions
        me.press("ctrl+_", "enter")  # an undo brings text back without a letter being typed
        await me.until(lambda: len(harness.model.requests) == 2)
        await me.see("enter chooses")
        me.type("no")
        await me.see("f3 turns")
        me.press("f3", "enter")
        await me.see("got True", "› no")
        me.press("ctrl+u", *"/ask editor", "enter", *"my draft")
        await me.see("f3 turns")
        me.press("f3")
        await me.see("› start")
        me.press("enter")
        await me.see("got 'start'", "› my draft")

    assert harness.model.requests[0].texts("user") == ["yes, and y"]


def test_a_late_app_sees_a_pending_approval_and_the_first_answer_counts(harness, tmux):
    """Row M1."""
    harness.model.play(call(bash("touch made && echo it ran")), say("all done"))
    session = harness.run("-e", "approvals", "--detach", "go").stdout.strip()
    wait_for(lambda: harness.json("ps")[0]["state"] == "needs you")
    watcher = tmux.inspan(size=(130, 30))
    watcher.see("% of")
    watcher.send("/fleet")
    watcher.see("◆ waiting", "Waiting for an answer: Allow bash?")
    watcher.press("Escape")
    windows = [tmux.inspan("attach", session) for _ in range(2)]
    for window in windows:
        window.see("Allow bash?", "$ touch made && echo it ran", "enter chooses")
        wait_for(lambda window=window: window.variable("#{window_bell_flag}") == "1", "the bell")
    windows[1].type("a draft")
    windows[1].see("f3 turns")
    assert not (harness.project / "made").exists()
    windows[0].press("Enter")
    windows[1].see("Answered elsewhere: Allow once", "› a draft")
    for window in windows:
        assert window.see("│ it ran", "all done", without=["Allow bash?"]).count("touch made") == 1
    assert "no open question" in harness.refused("answer", session, "Deny")


def test_an_edit_is_approved_from_its_diff_and_a_long_one_scrolls(harness):
    harness.configure(approvals={})
    put(harness.project / "a.py", "keep = 1\nold = 2\n")
    edit = {"path": "a.py", "edits": [{"oldText": "keep = 1\nold = 2\n", "newText": "keep = 1\nnew = 2\n"}]}
    write = {"path": "b.txt", "content": "".join(f"row {number}.\n" for number in range(40))}
    harness.model.play(call(("edit", edit)), call(("write", write)), say("over"))

    @drive(harness)
    async def _(me):
        me.send("go")
        await me.see("\n  a.py\n     keep = 1\n   - old = 2\n   + new = 2", "Allow edit?", "enter chooses")
        me.press("up", "enter")  # which is still "Allow once", and not the last option
        await me.see("Allow write?", "  b.txt\n   + row 0.", "more lines (pgup", "enter chooses", without=["row 39."])
        me.press(*["pagedown"] * 4, "down", "down")
        await me.see("+ row 39.", "▸ Deny")
        me.press("enter")
        await me.see("refused this call", "over")

    assert "new = 2" in (harness.project / "a.py").read_text() and not (harness.project / "b.txt").exists()


def test_a_message_is_drawn_as_its_asker_says_and_rings_once(harness):
    code = """
        @ext.command("ask")
        async def ask(format: str, ctx: Context) -> str:
            return f"got {await ctx.confirm('Well?', '/a.py' + chr(10) + '- **x**', format=format)} as {format}"
    """
    extend(harness.agent_dir.path, code)

    @drive(harness)
    async def _(me):
        rung = []
        me.app.notifier.alert = rung.append
        drawn = {"text": "  - **x**", "markdown": "• x", "diff": "   -  **x**", "command": "$ /a.py", "json": "- **x**"}
        for format, shown in drawn.items():
            me.send(f"/ask {format}")
            await me.see(shown, "enter chooses")
            assert me.app.session_view.session.presence.waiting and not me.app.session_view.waiting_for
            me.press("enter")
            await me.see(f"got True as {format}")
        assert rung == ["Well?"] * len(drawn)
        me.send("/ask html")
        await me.see("format is one of")


def test_what_extensions_show_and_how_they_fail(harness):
    code = """
        @ext.command("fail")
        def fail(): return 1 / 0

        @ext.shortcut("f6")
        async def show(ctx: Context):
            "Show it all"
            ctx.set_status("s", "a \\x1b[31mstatus")
            ctx.set_widget("over", ["above it"])
            ctx.set_widget("under", [f"below {n}" for n in range(50)], below=True)
            ctx.set_title("my title")
            ctx.set_editor_text("suggested")
            for level in ("info", "warning", "error"):
                ctx.notify(f"an {level}", level)
            await ctx.append_entry("mark", view=[Span("drawn entry", "accent")])

        @ext.tool(render=lambda result: ["drawn result"])
        def count(word: str) -> str: return "for the model"
    """
    extend(harness.agent_dir.path, code)
    extend(harness.agent_dir.path, "\nnonsense", "broken")
    harness.model.play(call(("count", {"word": "x"})), say("counted"))

    @drive(harness, size=(140, 50))
    async def _(me):
        await me.see("broken.py:3: NameError")
        me.send("/fail")
        await me.see("mine.py:4: ZeroDivisionError")
        await me.turn("go", "counted")
        await me.see("count word: x", "│ drawn result", without=["for the model"])
        me.press("f6")
        await me.see("· an info", "! an warning", "✗ an error", "◇ drawn entry", "› suggested", "  a status")
        await me.see("above it\n──", "──\n  below 0", "… 39 more lines")
        assert me.app.terminal.title.endswith("my title")
        extend(harness.agent_dir.path, code.replace("drawn entry", "drawn anew"))
        await me.settled()
        me.press("ctrl+u")
        me.send("/reload")
        await me.see("resources again", without=["a status", "above it"])
        me.press("f1")
        await me.see("─ Commands")
        me.send("Show it all")
        await me.see("◇ drawn anew")


def test_skills_and_templates_are_listed_completed_and_sent(harness):
    put(harness.agent_dir.path / "skills/tidy/SKILL.md", "---\ndescription: Tidy things up\n---\nSKILL BODY")
    put(harness.agent_dir.path / "prompts/fix.it.md", "---\nargument-hint: FILE\n---\nPlease mend $1")
    harness.model.play(say("one"), say("two"), say("three"))

    @drive(harness)
    async def _(me):
        await me.see("skills      tidy", "prompts     /fix.it")
        me.type("/tid")
        await me.see("▸ /skill:tidy", "Tidy things up")
        me.press("tab")
        await me.turn("the desk", "  one")
        await me.see("› /skill:tidy the desk", without=["SKILL BODY"])
        me.press("ctrl+o")
        await me.see("SKILL BODY")
        me.type("/fix.it ")
        await me.see("─ /fix.it FILE ─")
        await me.turn("a.py", "  two")
        await me.turn(" /fix.it a.py", "  three")

    skill, *others = harness.model.requests[-1].texts("user")
    assert "SKILL BODY" in skill and others == ["Please mend a.py", " /fix.it a.py"]


def test_a_first_prompt_waits_for_trust_which_is_remembered_and_can_be_taken_back(harness, tmux):
    put(harness.project / ".inspan/APPEND_SYSTEM.md", "PROJECT RULE")
    extend(harness.project / ".inspan", "")
    harness.model.play(say("first reply"))
    window = tmux.inspan("go")
    window.see("Trust this project?", ".inspan/APPEND_SYSTEM.md", "enter chooses")
    assert not harness.model.requests
    window.press("Enter")
    window.see("first reply", "extensions  mine")
    assert b"PROJECT RULE" in harness.model.requests[0].body
    window = tmux.inspan()
    window.see("extensions  mine", "% of", without=["Trust this"])
    window.send("/trust")
    window.see("enter chooses")
    window.press("Down", "Down", "Down", "Enter")
    window.see("is not trusted", without=["extensions  mine"])
    assert json.loads((harness.agent_dir.path / "trust.json").read_text()) == {str(harness.project): False}


def test_a_theme_from_a_file(harness, tmux):
    colours = {"mdHeading": "brand", "text": "", "muted": 244, "accent": "okhsl(250 60% 55%)", "error": "#f00"}
    put(file := harness.root / "sea.json", json.dumps({"vars": {"brand": "#123456"}, "colors": colours}))
    window = tmux.inspan("--theme", str(file), "--use-theme", "light/sea")
    window.see("themes      sea")
    wait_for(lambda: all(code in window.capture("-e") for code in ("38;2;18;52;86", "38;5;244", "38;2;78;136;194")))
    put(file, json.dumps({"colors": {"accent": "oklch(nonsense)"}}))
    window.send("/reload")
    window.see("sea.json: accent is")
    tmux.inspan("--use-theme", "nope").see("There is no theme 'nope'; there are system, dark, light.")


def test_a_subagent_is_attached_to_and_left_again(harness):
    def script(request):
        is_child, is_over = "dig here" in request.texts("user"), bool(request.texts("tool"))
        if is_over:
            return say("child done" if is_child else "parent done")
        return call(bash(GATED) if is_child else ("subagent", {"task": "dig here"}))

    harness.model.follow(script)
    harness.configure(extensions=["subagents"])

    @drive(harness)
    async def _(me):
        me.send("delegate")
        await me.see("subagent task: dig here", ": bash")
        me.send("/children")
        await me.see("● working ↳ dig here")
        me.press("enter")
        await me.see("› dig here", "with parent")
        harness.release()
        await me.see("child done")
        me.send("/parent")
        await me.see("› delegate", "parent done")


def test_a_plan_is_read_as_markdown_and_accepted(harness):
    harness.configure(extensions=["plan"])
    harness.model.play(call(("submit_plan", {"plan": "## Steps\n\n- mend **it**"})), say("carried out"))

    @drive(harness)
    async def _(me):
        me.send("go")
        await me.see("Accept this plan?", "• mend it", "plan mode", "enter chooses")
        me.press("enter")
        await me.see("The plan is accepted", "◇ Planning is over.", "carried out", without=["  planning"])


def test_the_mode_key_passes_through_allow_all_without_letting_a_call_through(harness, monkeypatch):
    monkeypatch.setattr("inspan.frontends.tui.actions.modes.LINGER_SECONDS", 0.2)
    harness.model.play(call(bash("touch a")), call(bash("touch b")), say("over"))

    @drive(harness)
    async def _(me):
        await me.see("allow all mode")
        me.press("alt+m", "alt+m")
        await me.until(lambda: me.state.config.mode == "ask")
        me.send("go")
        await me.see("ask mode", "Always allow `touch *` in this session", "Or type why not")
        me.send("not that one")
        await me.see("and says: not that one", "touch b", "Allow bash?")
        me.press("f4", "f4", "f4")
        await me.see("plan mode", "over")

    assert not list(harness.project.iterdir())


def test_settings_switch_a_bundled_extension_on_and_off(harness):
    @drive(harness)
    async def _(me):
        loaded = lambda: me.app.session_view.session.catalog.extensions  # noqa: E731
        me.send("/todos")
        await me.see("The to-do list is empty")
        await me.settled()
        me.send("/settings")
        await me.see("Settings")
        me.type("todos")
        await me.see("this session")
        me.press("enter")
        await me.until(lambda: '"todos"' in harness.agent_dir.settings.read_text())
        me.press("enter")
        await me.until(lambda: not loaded())
        me.press("enter")
        await me.until(lambda: loaded() == ("todos",))
