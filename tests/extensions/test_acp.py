"""The protocol's own SDK plays the editor."""

import asyncio
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema

from inspan.bus.model.questions import Question
from inspan.frontends.acp import permissions
from inspan.frontends.testing.scripted_model import call, fail, say
from support.fleet import GATED, INSPAN, Lines, bash, wait_for
from support.web import Client, WebServer


class Editor:
    def __init__(self, *choices):
        self.updates = []
        self.asked = []
        self._choices = list(choices)

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        kind = self._choices.pop(0)
        chosen = next(option.option_id for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def create_elicitation(self, message, mode, **_):
        self.asked.append(message)
        return schema.AcceptElicitationResponse(action="accept", content={"text": self._choices.pop(0)})

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))


@asynccontextmanager
async def connected(harness, editor, *flags):
    options = {"env": harness.env, "cwd": harness.root, "use_unstable_protocol": True}
    async with acp.spawn_agent_process(editor, INSPAN, "acp", *flags, **options) as (agent, _):
        assert (await agent.initialize(acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        yield agent


def text(words):
    return [schema.TextContentBlock(text=words)]


def test_a_prompt_with_an_approval_a_diff_and_a_refusal_then_loading_it(harness):
    (harness.project / "a.py").write_text("old\n")
    edit = ("edit", {"path": "a.py", "edits": [{"oldText": "old", "newText": "new"}]})
    harness.model.play(call(edit), call(("write", {"path": "a.py", "content": "gone"})), say("Done."), say("More."))
    editor = Editor("allow_once", "reject_once")
    later = Editor()

    async def story():
        async with connected(harness, editor, "-e", "approvals") as agent:
            session = (await agent.new_session(str(harness.project))).session_id
            attached = schema.TextResourceContents(uri="file:///x/my%20notes.md", text="NOTES")
            prompt = [*text("change it, see"), schema.EmbeddedResourceContentBlock(resource=attached)]
            assert (await agent.prompt(session, prompt)).stop_reason == "end_turn"
        async with connected(harness, later) as agent:
            assert [each.session_id for each in (await agent.list_sessions(str(harness.project))).sessions] == [session]
            await agent.load_session(str(harness.project), session)
            await agent.prompt(session, text("more"))

    asyncio.run(story())
    assert (harness.project / "a.py").read_text() == "new\n"
    assert '<file name="/x/my notes.md">\nNOTES' in harness.model.requests[0].texts("user")[0]
    diffs = [(diff.path, diff.old_text, diff.new_text) for asked in editor.asked for diff in asked.content]
    assert diffs == [(str(harness.project / "a.py"), "old", "new"), (str(harness.project / "a.py"), "new\n", "gone")]
    for each in (editor, later):
        assert [update.status for update in each.of("tool_call_update")] == ["completed", "failed"]
        assert "approvals" in [command.name for command in each.of("available_commands_update")[-1].available_commands]
    assert (editor.text(), later.text()) == ("Done.", "Done.More.")
    assert not editor.of("user_message_chunk") and later.text("user_message_chunk").startswith("change it")


def test_cancel_stops_the_command_and_a_failure_is_an_error(harness):
    harness.offer({"id": "other"})
    harness.model.play(call(bash(GATED)), fail(400, "It broke."))

    async def story():
        async with connected(harness, Editor()) as agent:
            with pytest.raises(acp.RequestError, match="absolute"):
                await agent.new_session("relative")
            opened = await agent.new_session(str(harness.project))
            prompting = asyncio.create_task(agent.prompt(opened.session_id, text("go")))
            await asyncio.to_thread(harness.wait_until_held)
            await agent.cancel(opened.session_id)
            assert (await prompting).stop_reason == "cancelled"
            assert [option.value for option in opened.config_options[0].options] == ["test/scripted", "test/other"]
            assert all(option.name.endswith(" (test)") for option in opened.config_options[0].options)
            await agent.set_config_option("model", opened.session_id, "test/other")
            with pytest.raises(acp.RequestError, match="It broke"):
                await agent.prompt(opened.session_id, text("again"))

    asyncio.run(story())
    assert harness.model.requests[-1].json["model"] == "other"
    wait_for(lambda: not harness.pids("/bin/bash"))


def test_trust_is_asked_once_and_the_editors_servers_are_used_but_not_logged(harness, put):
    put(harness.project / ".inspan/APPEND_SYSTEM.md", "PROJECT-TEXT")
    harness.model.play(call(("mcp__toy__env", {"name": "A"}), ("mcp__toy__env", {"name": "KEY"})), say("ok"), say("ok"))
    variables = [schema.EnvVariable(name="A", value="!${plain}"), schema.EnvVariable(name="KEY", value="HUSH-HUSH")]
    toy = str(Path(__file__).with_name("toy_server.py"))
    server = schema.McpServerStdio(name="toy", command=sys.executable, args=[toy], env=variables)
    editor = Editor("allow_always")

    async def story():
        async with connected(harness, editor) as agent:
            for servers in ([server], []):
                session = (await agent.new_session(str(harness.project), mcp_servers=servers)).session_id
                await agent.prompt(session, text("go"))

    asyncio.run(story())
    assert len(editor.asked) == 1 and all(b"PROJECT-TEXT" in request.body for request in harness.model.requests)
    plain, key = harness.model.requests[1].texts("tool")
    assert plain == "!${plain}" and key.startswith("[hidden key")
    assert not any(b"HUSH-HUSH" in path.read_bytes() for path in harness.agent_dir.path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("message", "format", "shown"),
    [("# a", "markdown", "Go?\n\n# a"), ("ls", "command", "Go?\n\n```sh\nls\n```"), ("", "text", "Go?")],
)
def test_a_question_is_put_in_its_format(message, format, shown):
    asked = permissions.subject(Question("id", "confirm", "Go?", message, format=format), None)
    assert [each.content.text for each in asked.content] == [shown]


def test_the_commands_of_a_new_session_come_after_its_id(harness):
    process = harness.start("acp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    lines = Lines(process.stdout)
    opening = {"cwd": str(harness.project), "mcpServers": []}
    for method, params in (("initialize", {"protocolVersion": 1}), ("session/new", opening)):
        process.stdin.write(json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).encode())
        process.stdin.write(b"\n")
        process.stdin.flush()
        assert json.loads(lines.next())["id"] == method
    assert json.loads(lines.next())["params"]["update"]["sessionUpdate"] == "available_commands_update"
    process.stdin.close()
    assert process.wait() == 0


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_file_in_place_of_the_editor_is_refused(harness, stream):
    with (harness.project / "file").open("w+") as file:
        process = harness.start("acp", **{"stdin": subprocess.PIPE, stream: file})
    assert b"must be pipes" in process.stderr.read() and process.wait() == 1


def test_an_editor_with_no_provider_is_offered_a_login_that_works(own_harness):
    harness = own_harness
    for name in ("models.json", "settings.json"):
        (harness.agent_dir.path / name).unlink(missing_ok=True)
    capabilities = schema.ClientCapabilities(auth=schema.AuthCapabilities(terminal=True))

    async def story():
        async with connected(harness, Editor()) as agent:
            (method,) = (await agent.initialize(acp.PROTOCOL_VERSION, capabilities)).auth_methods
            for request in (agent.new_session(str(harness.project)), agent.authenticate(method.id)):
                with pytest.raises(acp.RequestError) as refusal:
                    await request
                assert refusal.value.code == -32000
            assert "inspan login anthropic" in harness.refused("acp", "-e", "approvals", *method.args)  # no terminal
            harness.run("login", "anthropic", stdin="sk-ant-made-up")
            await agent.authenticate(method.id)
            assert (
                (await agent.new_session(str(harness.project))).config_options[0].current_value.startswith("anthropic/")
            )

    asyncio.run(story())


def test_a_question_that_wants_text_is_a_form(harness, extension):
    asking = extension("""
        @ext.command
        async def greet(ctx):
            return f"Hello, {await ctx.input('Who are you?')}."
    """)
    editor = Editor("Ada")
    forms = schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())

    async def story():
        async with connected(harness, editor, "-e", str(asking)) as agent:
            await agent.initialize(acp.PROTOCOL_VERSION, schema.ClientCapabilities(elicitation=forms))
            await agent.prompt((await agent.new_session(str(harness.project))).session_id, text("/greet"))

    asyncio.run(story())
    assert editor.asked == ["Who are you?"] and "Hello, Ada." in editor.text()


def test_without_forms_a_question_that_wants_text_is_left_to_a_browser(harness, extension):
    asking = extension("""
        import asyncio

        @ext.command
        async def greet(ctx):
            name, _ = await asyncio.gather(ctx.input("Who are you?"), ctx.confirm("Ready?"))
            return f"Hello, {name}."
    """)
    editor = Editor("allow_once")

    async def story():
        async with connected(harness, editor, "-e", str(asking)) as agent:
            session = (await agent.new_session(str(harness.project))).session_id
            with WebServer(harness) as server, Client(server.first_link).tab(f"/sessions/{session}") as tab:
                tab.until("with acp")
                prompting = asyncio.create_task(agent.prompt(session, text("/greet")))
                await asyncio.to_thread(wait_for, lambda: editor.asked)  # so it has passed over the first
                harness.run("answer", session, "Ada")
                await prompting

    asyncio.run(story())
    assert "Hello, Ada." in editor.text()


def test_modes_the_todo_list_and_a_question_with_choices(harness):
    choice = ("ask_user", {"question": "Which?", "choices": ["Red", "Blue"]})
    listed = ("todo", {"items": [{"text": "Mend", "status": "in_progress"}]})
    plan = ("submit_plan", {"plan": "P"})
    harness.model.play(call(choice, listed, bash("touch early")), call(plan), call(bash("touch made")), say("Done."))
    editor = Editor("allow_once", "allow_once", "allow_always")
    later = Editor()

    async def story():
        async with connected(harness, editor, "-e", "questions", "-e", "todos") as agent:
            opened = await agent.new_session(str(harness.project))
            assert opened.modes.current_mode_id == "allow-all" and len(opened.modes.available_modes) == 4
            await agent.set_config_option("mode", opened.session_id, "ask")
            await agent.set_session_mode(opened.session_id, "plan")
            await agent.prompt(opened.session_id, text("go"))
        async with connected(harness, later) as agent:
            assert (await agent.load_session(str(harness.project), opened.session_id)).modes.current_mode_id == "ask"

    asyncio.run(story())
    assert [path.name for path in harness.project.iterdir()] == ["made"] and len(editor.asked) == 3
    assert harness.model.requests[1].texts("tool")[0] == "The user chose: Red"
    assert editor.of("current_mode_update")[-1].current_mode_id == "ask"
    assert [[entry.content for entry in each.of("plan")[-1].entries] for each in (editor, later)] == [["Mend"]] * 2
