"""Each list and question, against a real fleet."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from inspan.frontends.testing.scripted_model import call, say
from inspan.frontends.tui.dialogs.base import Dialog
from support.fleet import GATED, bash, wait_for
from support.tui import drive


def settings(harness):
    return json.loads(harness.agent_dir.settings.read_text())


async def two_turns(harness, me):
    harness.model.play(say("first answer"), say("second answer"))
    await me.turn("first question", "first answer")
    await me.turn("second question", "second answer")


def test_the_tree_searches_labels_filters_and_moves_with_a_summary(harness):
    @drive(harness)
    async def _(me):
        await two_turns(harness, me)
        me.press("escape", "escape")
        await me.see("Tree · default", "▸ ● assistant  second answer")
        me.press("up", "ctrl+l")
        await me.see("─ Label")
        me.send("mine")
        await me.see("▸ • [mine] user  second question")
        for mode in ("no-tools", "user-only", "labeled-only"):
            me.press("ctrl+o")
            await me.see(f"Tree · {mode}")
        await me.see("[mine]", without=["user  first"])
        me.press("ctrl+o")
        await me.see("Tree · all", "model_change")
        me.send("user second")
        await me.see("Leave this branch")
        harness.model.play(say("what was tried"), say("third answer"))
        me.press("up", "enter")
        await me.see("should the summary keep")
        me.send("the numbers")
        await me.see("Summary of the branch", "first answer", without=["second answer"])
        await me.until(lambda: me.draft == "second question")
        await me.turn("!", "third answer")
        me.send("/tree")
        await me.see("├─", "└─")

    assert b"the numbers" in harness.model.requests[0].body and b"what was tried" in harness.model.requests[1].body


def test_fork_clone_new_and_name(harness):
    @drive(harness)
    async def _(me):
        await two_turns(harness, me)
        seen = [me.state.id]
        me.send("/name  The  original")
        await me.see("· The original")
        me.send("/clone")
        await me.see("This is a copy", "second answer")
        seen.append(me.state.id)
        me.send("/fork")
        await me.see("Fork from", "▸ ● user  second question")
        me.press("enter")
        await me.see("This is a fork", "first answer", "› second question", without=["second answer"])
        seen.append(me.state.id)
        me.press("ctrl+c", *"/new", "enter")
        await me.see(without=["first answer"])
        assert len({*seen, me.state.id}) == 4


def test_resume_searches_all_text_renames_and_deletes(harness):
    harness.model.play(say("the heliotrope is purple"), say("nothing"))
    harness.run("-p", "flowers")
    harness.run("-p", "weeds")

    @drive(harness)
    async def _(me):
        me.send("/resume")
        await me.see("flowers", "weeds")
        me.press("ctrl+r")
        await me.see("Name the session")
        me.send("Doomed")
        await me.see("Sessions in", "Doomed")
        me.press("ctrl+d")
        await me.see("Delete this session?")
        me.press("down", "enter")
        await me.see("Sessions in", "flowers", without=["Doomed"])
        me.press("tab")
        await me.see("every folder")
        me.send("heliot")  # Enter comes before the search is answered
        await me.see("› flowers", "the heliotrope is purple", without=["Sessions in"])

    assert len(harness.json("sessions")) == 1


def test_models_and_thinking(harness):
    harness.offer({"id": "deep", "reasoning": True})

    @drive(harness)
    async def _(me):
        me.press("ctrl+l")
        await me.see("▸ test/scripted")
        me.press(*"dp", "ctrl+s")
        await me.see("test/deep · medium", "New sessions start with")
        me.press("shift+tab")
        await me.see("test/deep · high")
        me.send("/thinking")
        await me.see("▸ high")
        me.press("up", "up", "enter")
        await me.see("test/deep · low")
        me.send("/model scripted")
        await me.until(lambda: me.state.model.id == "scripted")
        me.press("ctrl+p")
        await me.until(lambda: me.state.model.id == "deep")

    assert settings(harness)["defaultModel"] == "deep"


def test_compacting_is_marked_and_the_context_is_still_known(harness):
    harness.configure(compaction={"keepRecentTokens": 1})
    harness.model.play(say("first answer"), say("second answer", prompt_tokens=100_000))

    @drive(harness)
    async def _(me):
        await me.turn("one", "first answer")
        await me.turn("two", "second answer")
        await me.see("50% of 200k")
        harness.model.follow(lambda _: say("the gist"))
        me.send("/compact keep names")
        await me.see("Compacted 100k tokens", "% of 200k", "first answer", without=["50% of", "the gist"])
        me.press("ctrl+o")
        await me.see("the gist")


def test_context_and_cost(harness):
    harness.offer(cost={"input": 10, "output": 1000})
    (harness.project / "big.txt").write_text("a line of text\n" * 1500)
    harness.model.play(call(("read", {"path": "big.txt"})), say("seen", prompt_tokens=9_995))

    @drive(harness)
    async def _(me):
        me.send("/cost")
        await me.see("Nothing was used.")
        await me.turn("look", "seen")
        me.send("/cost")
        await me.see("Cost: $0.110 for 2 requests", "Uncached input  10k  $0.100")
        me.send("/context")
        await me.see("Context: 10k of 200k tokens (5%)", "Tool declarations", "Largest items", "  read big.txt")


def test_export_import_and_totals(harness):
    @drive(harness)
    async def _(me):
        await two_turns(harness, me)
        me.send(f"/export {harness.project}/out.jsonl")
        await me.see("Wrote")
        me.send("/session")
        await me.see(me.state.id, "Messages    4")
        me.send("/new")
        await me.see(without=["second answer"])
        me.send(f"/import {harness.project}/out.jsonl")
        await me.see("second answer")
        me.send(f"/export {harness.project}/no/such.html")
        await me.see("Cannot write")


def test_settings_themes_keys_and_the_palette(harness):
    @drive(harness)
    async def _(me):
        me.send("/settings")
        await me.see("─ Settings")
        me.send("retry.en")
        await me.until(lambda: settings(harness)["retry"] == {"baseDelayMs": 5, "enabled": False})
        me.press("escape")
        await me.see(without=["─ Settings"])
        me.press("f1")
        await me.see("─ Commands")
        me.send("colours")
        await me.see("─ Theme")
        me.press("up", "enter")
        await me.until(lambda: settings(harness).get("theme") == "light")
        await me.until(lambda: {me.app.screen.get_style_at(50, y).bgcolor.name for y in range(30)} == {"#fcfcfa"})
        me.send("/hotkeys")
        await me.see("Queue a follow-up", "alt+enter, ctrl+q", "tui.input.submit")


def test_a_dialog_that_another_replaces_freezes_nothing(harness):
    @drive(harness)
    async def _(me):
        for title in "abc":
            me.app.background.spawn(me.app.dialogs.ask(Dialog(title)))
        await me.see("─ c")
        me.press("escape")
        await me.see(without=["─ c"])
        await me.turn("hello", "  ok")


def test_the_fleet_view_lists_attaches_and_stops(harness):
    harness.model.play(call(bash(GATED)))
    session = harness.run("--detach", "--name", "night job", "work").stdout.strip()
    harness.wait_until_held()

    @drive(harness)
    async def _(me):
        me.send("/fleet")
        await me.see("● working night job", "executor", "1 running")
        me.press("enter")
        await me.see("● bash", "Working")
        assert me.state.id == session
        me.send("/fleet")
        await me.see("▸ ● working")
        me.press("ctrl+x")
        await me.see("○ idle    night job")


@pytest.mark.parametrize(("keys", "goes_on"), [(["enter"], True), (["down", "enter"], False)])
def test_quitting_during_a_run_asks(harness, keys, goes_on):
    harness.model.play(call(bash(GATED)))

    @drive(harness)
    async def _(me):
        me.send("task")
        await me.see("● bash")
        me.press("ctrl+d")
        await me.see("still working", "Detach", "Stop")
        me.press(*keys)
        await me.until(lambda: me.app.return_code == 0)

    wait_for(lambda: [row["frontends"] for row in harness.json("ps")] == [[]] * goes_on)


@pytest.fixture
def newcomer(own_harness):
    own_harness.agent_dir.models.unlink()
    own_harness.agent_dir.settings.unlink()
    return own_harness


def test_a_newcomer_pastes_a_key_and_can_take_it_away(newcomer):
    newcomer.env["OPENAI_BASE_URL"] = f"{newcomer.model.url}/v1"

    @drive(newcomer)
    async def _(me):
        await me.see("Welcome", "Paste an API key", "Watch the demo")
        me.press("down", "down", "enter")
        await me.see("─ Provider")
        me.send("openai")
        await me.see("API key for OpenAI")
        me.send("two words")
        await me.see("That is not a key")
        me.paste("sk-secret-0123456789\n")
        await me.see("•" * 20, without=["sk-secret"])
        me.press("enter")
        await me.see("─ Model", "openai/")
        me.press("enter")
        await me.see("New sessions start with openai/", "% of", without=["Welcome", "sk-secret"])
        assert json.loads(newcomer.agent_dir.auth.read_text())["openai"]["key"] == "sk-secret-0123456789"
        me.send("/logout")
        await me.see("Log out of")
        me.press("enter")
        await me.see("Removed the key")

    assert json.loads(newcomer.agent_dir.auth.read_text()) == {}


def test_a_newcomer_picks_a_local_server_once_it_runs(newcomer):
    class Listing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if offered else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"data": offered}).encode())

        def log_message(self, *_):
            pass

    offered, server = [], HTTPServer(("127.0.0.1", 0), Listing)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    newcomer.env["LLAMA_BASE_URL"] = f"http://127.0.0.1:{server.server_port}"

    @drive(newcomer)
    async def _(me):
        await me.see("Welcome")
        me.press("up", "up", "enter")
        await me.see("No local server answers", "Welcome")
        offered.append({"id": "tiny"})
        me.press("up", "up", "enter")
        await me.see("▸ llama.cpp/tiny")
        me.press("enter")
        await me.see("New sessions start with llama.cpp/tiny")

    server.shutdown()
    server.server_close()


def test_scoped_models_limit_the_cycle(harness):
    harness.offer({"id": "second"}, {"id": "third"})

    @drive(harness)
    async def _(me):
        me.send("/scoped-models")
        await me.see("☐ test/third")
        me.press(*"third", "tab")
        await me.see("☑ test/third")
        me.press("ctrl+u", *"scripted", "tab")
        await me.see("☑ test/scripted")
        me.press("enter")
        await me.see("goes through 2 models")
        me.press("ctrl+p")
        await me.see("Model: test/third")

    assert settings(harness)["enabledModels"] == ["test/third", "test/scripted"]


def test_the_tree_folds(harness):
    @drive(harness)
    async def _(me):
        await two_turns(harness, me)
        me.send("/tree")
        await me.see("▸ ● assistant  second answer")
        me.press("up", "up", "ctrl+t")
        await me.see("⊞ assistant  first answer", without=["user  second"])
        me.press("ctrl+t")
        await me.see("user  second", without=["⊞"])
