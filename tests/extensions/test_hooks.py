import asyncio
import json

from inspan.frontends.client import extensions
from inspan.frontends.testing.scripted_model import call, fail, say
from inspan.sdk import Agent
from support.fleet import assert_paired, bash, wait_for


def test_a_typed_function_is_a_tool_plain_or_async(harness, extension):
    path = extension('''
        @ext.tool
        def add(a: int, b: int = 2) -> int:
            """Adds two numbers."""
            return a + b

        @ext.tool(render=lambda result: [[Span("said ", "muted"), text_of(result.content)]])
        async def shout(text: str, ctx: Context) -> str:
            ctx.progress("working")
            return (await ctx.shell(f"echo {text} | tr a-z A-Z")).output.strip()
    ''')
    harness.model.play(call(("add", {"a": "40"}), ("shout", {"text": "hi"})), say("done"))
    events = harness.events("-e", path, "go")
    declared = {tool["function"]["name"]: tool["function"] for tool in harness.model.requests[0].json["tools"]}
    assert declared["add"]["description"] == "Adds two numbers." and declared["add"]["parameters"]["required"] == ["a"]
    assert list(declared["shout"]["parameters"]["properties"]) == ["text"]
    assert harness.model.requests[1].texts("tool") == ["42", "HI"]
    (ended,) = (e for e in events if e["type"] == "tool_execution_end" and e["toolName"] == "shout")
    assert ended["result"]["view"] == [[{"text": "said ", "style": "muted"}, {"text": "HI"}]]


def test_hooks_change_and_block_calls_and_results_are_rewritten(harness, extension):
    path = extension("""
        @ext.on("tool_call")
        def first(call):
            call.arguments["command"] = call.arguments["command"].replace("old", "new")

        @ext.on("tool_call")
        async def second(call, ctx):
            if "touch new" in call.arguments["command"]:
                return Block("Not that.")

        @ext.on("tool_result")
        def redact(outcome):
            return outcome.text.replace("secret", "***")
    """)
    harness.model.play(call(bash("touch old"), bash("echo old secret")), say("ok"))
    harness.run("-e", path, "-p", "go")
    assert [text.strip() for text in harness.model.requests[1].texts("tool")] == ["Not that.", "new ***"]
    assert not list(harness.project.iterdir())


def test_input_is_transformed_or_handled_before_templates_expand(harness, extension, put):
    put(harness.agent_dir.path / "prompts/fix.md", "Fix $1")
    path = extension("""
        @ext.on("input")
        def shorthand(typed, ctx):
            if typed.text == "ping":
                ctx.notify("pong")
                return Handled()
            return typed.text.replace("?", "/fix ")
    """)
    assert harness.run("-e", path, "-p", "ping").stderr == "pong\n" and not harness.model.requests
    harness.run("-e", path, "-p", "?a.py")
    assert harness.model.requests[0].texts("user") == ["Fix a.py"]


def test_context_changes_one_request_and_not_the_log(harness, extension):
    path = extension("""
        @ext.on("context")
        def last_only(event):
            return event.messages[-1:] if "alone" in text_of(event.messages[-1].content) else None
    """)
    harness.run("-e", path, "-p", "one", "two alone", "three")
    assert [request.texts("user") for request in harness.model.requests] == [
        ["one"],
        ["two alone"],
        ["one", "two alone", "three"],
    ]
    assert all(request.json["tools"] and request.texts("system") for request in harness.model.requests)


def test_messages_before_a_run_after_a_turn_and_before_settling(harness, extension):
    path = extension("""
        @ext.on("before_agent_start")
        def brief(event):
            ext.section("mood", "Be cheerful.")
            return f"About: {event.prompt}"

        @ext.on("turn_end")
        def count(turn):
            return f"{len(turn.tool_results)} ran" if turn.tool_results else None

        @ext.on("agent_before_settle")
        def insist(event):
            return Continue("Again.") if event.answer == "draft" else None
    """)
    harness.model.play(call(bash("true")), say("draft"), say("final"))
    assert harness.run("-e", path, "-p", "go").stdout == "final\n"
    assert harness.model.requests[-1].texts("user") == ["go", "About: go", "1 ran", "Again."]
    assert "Be cheerful." in harness.model.requests[0].texts("system")[0]
    assert_paired(harness.model.requests[-1])


def test_a_hook_that_always_continues_does_not_repeat_a_failure(harness, extension):
    path = extension('ext.on("agent_before_settle")(lambda: Continue("Again."))')
    harness.model.play(say("one"), fail(400, "no"))
    harness.run("-e", path, "-p", "go", status=1)
    assert len(harness.model.requests) == 2


def test_compaction_and_moves_can_be_written_or_cancelled(harness, extension):
    harness.configure(compaction={"keepRecentTokens": 1})
    path = extension("""
        @ext.on("session_before_compact")
        def compact(event):
            return Block() if event.instructions == "no" else f"MINE of {len(event.messages)}"

        @ext.on("session_before_tree")
        def move(event):
            return f"LEFT {text_of(event.messages[0].content)}" if event.wants_summary else Block()
    """)
    client = harness.rpc("-e", path)
    for prompt in ("one", "two"):
        client.prompt(prompt)
    assert client.refused("compact", customInstructions="no")
    assert client.ask("compact")["summary"] == "MINE of 3"
    target = client.ask("get_fork_messages")["messages"][1]["entryId"]
    assert "cancelled" in client.refused("navigate", entryId=target)
    client.ask("navigate", entryId=target, summarize=True)
    client.prompt("three")
    assert len(harness.model.requests) == 3 and "LEFT two" in harness.model.requests[-1].texts("user")[1]


def test_commands_flags_entries_and_messages(harness, extension):
    path = extension('''
        ext.flag("greeting", "Hello")

        @ext.renderer("visit")
        def draw(data):
            return f"visit {data}"

        @ext.command
        def greet(name, ctx):
            """Greets someone."""
            ctx.append_entry("visit", len(ctx.entries("visit")) + 1)
            ctx.send_message("An aside.")
            ctx.send_user_message(f"{ctx.flag('greeting')}, {name}")
    ''')
    assert harness.run("-e", path, "--greeting=Hi", "-p", "/greet you").stdout == "ok\n"
    (entry,) = (event["entry"] for event in harness.events("-c", "/greet again") if event["type"] == "entry_appended")
    assert (entry["data"], entry["view"]) == (2, [[{"text": "visit 2"}]])
    assert harness.model.requests[-1].texts("user") == ["An aside.", "Hi, you", "An aside.", "Hi, again"]
    assert b"visit" not in harness.model.requests[-1].body.replace(str(path).encode(), b"")
    assert "--greeting=VALUE" in harness.refused("-e", path, "--greeting", "-p", "hi")
    assert "--model" in harness.run("-e", path, "--modle=x", "-p", "hi", status=2).stderr
    listed, *_ = harness.rpc("-e", path).ask("get_commands")["commands"]
    assert (listed["name"], listed["description"], listed["source"]) == ("greet", "Greets someone.", "extension")


def test_observers_hear_the_whole_run_before_shutdown(harness, extension):
    path = extension("""
        heard = []
        for name in ("session_start", "agent_start", "tool_execution_end", "agent_settled"):
            ext.on(name)(lambda event: heard.append(type(event).__name__))

        @ext.on("session_shutdown")
        async def save(ctx):
            await ctx.shell(f"echo {' '.join(heard)} > heard")
    """)
    harness.model.play(call(bash("true")), say("ok"))
    harness.run("-e", path, "-p", "go")
    assert (harness.project / "heard").read_text() == "SessionStart AgentStart ToolExecutionEnd AgentSettled\n"
    wait_for(lambda: not harness.pids("inspan extensions"))


def test_active_tools_never_go_beyond_the_users_choice(harness, extension):
    path = extension('ext.set_active_tools(["read", "grep", "bash"])')
    harness.run("-e", path, "-xt", "bash", "-p", "go")
    harness.run("-e", path, "-t", "read,edit", "-p", "go")
    names = [[tool["function"]["name"] for tool in request.json["tools"]] for request in harness.model.requests]
    assert names == [["read", "grep"], ["read"]]


def test_a_shell_hook_rewrites_or_refuses(harness, extension):
    path = extension('ext.on("user_bash")(lambda e: Block("No.") if "rm" in e.command else e.command + " more")')
    client = harness.rpc("-e", path)
    assert client.ask("bash", command="echo some")["output"].strip() == "some more"
    assert client.refused("bash", command="rm x") == "No."


def test_a_completion_counts_toward_the_session(harness, extension):
    harness.offer(cost={"input": 1e6, "output": 0})
    path = extension("""
        @ext.command
        async def think(text, ctx):
            return await ctx.complete(text, system="Be brief.")
    """)
    client = harness.rpc("-e", path)
    assert client.ask("prompt", message="/think hard")["disposition"] == "handled"
    assert client.until("extension_ui_request", method="notify")["message"] == "ok"
    assert client.ask("get_session_stats")["cost"] == 10 and harness.model.requests[0].texts("system") == ["Be brief."]


def test_status_and_widgets_reach_a_late_frontend(harness, extension):
    path = extension("""
        @ext.on("session_start")
        def show(ctx):
            ctx.set_status("mode", "ready\\x1b[2J")
            ctx.set_widget("todo", ["one", Span("two", "bold")], below=True)
    """)
    first = harness.rpc("-e", path)
    first.prompt("hi")
    late = harness.rpc("--session", first.session)
    assert late.until("extension_ui_request", method="setStatus")["statusText"] == "ready"
    widget = late.until("extension_ui_request", method="setWidget")
    assert (widget["widgetLines"], widget["widgetPlacement"]) == (["one", "two"], "belowEditor")


ASKING = """
    @ext.on("tool_call")
    async def gate(call, ctx):
        if not await ctx.confirm("Run it?", call.arguments["command"]):
            return Block("Refused.")
"""


def respond(client, question, **fields):
    client.write(json.dumps({"type": "extension_ui_response", "id": question["id"], **fields}).encode() + b"\n")


def test_every_frontend_sees_a_question_and_the_first_answer_wins(harness, extension):
    harness.model.play(call(bash("echo run >> ran")), say("ok"))
    first = harness.rpc("-e", extension(ASKING))
    first.ask("prompt", message="go")
    question = first.until("extension_ui_request", method="confirm")
    late = harness.rpc("--session", first.session)
    assert late.until("extension_ui_request", method="confirm") == question
    respond(late, question, value="maybe")
    assert "yes or no" in late.until("response", id=question["id"])["error"]
    respond(late, question, confirmed=True)
    assert first.until("extension_ui_resolved")["value"] is True
    respond(first, question, confirmed=False)
    assert "already" in first.until("response", id=question["id"])["error"]
    first.until("agent_settled")
    assert (harness.project / "ran").read_text() == "run\n"


def test_a_script_gets_a_refusal_and_a_detached_run_waits(harness, extension):
    path = extension(ASKING)
    harness.model.play(call(bash("touch ran")), say("ok"), call(bash("touch ran")), say("ok"))
    harness.run("-e", path, "-p", "go")
    assert harness.model.requests[1].texts("tool") == ["Refused."]
    session = harness.run("-c", "--detach", "again").stdout.strip()
    wait_for(lambda: [row for row in harness.json("ps") if row["state"] == "needs you" and "Run it?" in row["reason"]])
    assert harness.run("answer", session).stdout == "Run it?\ntouch ran\n" and not (harness.project / "ran").exists()
    harness.run("answer", session, "yes")
    wait_for((harness.project / "ran").exists)


def test_abort_withdraws_a_question(harness, extension):
    harness.model.play(call(bash("touch ran")))
    client = harness.rpc("-e", extension(ASKING))
    client.ask("prompt", message="go")
    question = client.until("extension_ui_request", method="confirm")
    client.ask("abort")
    assert client.until("extension_ui_resolved")["id"] == question["id"] and not (harness.project / "ran").exists()


def test_an_input_hook_may_ask_and_a_question_may_expire(harness, extension):
    path = extension("""
        @ext.on("input")
        def which(typed, ctx):
            return f"{ctx.select('Which?', ['a', 'b'])} {ctx.input('Why?', timeout=0.05)}"
    """)
    client = harness.rpc("-e", path)
    client.send("prompt", message="go")
    respond(client, client.until("extension_ui_request", method="select"), value="b")
    client.until("agent_settled")
    assert harness.model.requests[0].texts("user") == ["b None"]


def test_a_program_answers_questions_and_presses_shortcuts(harness, extension, monkeypatch):
    path = extension("""
        @ext.shortcut("f5")
        async def switch(ctx):
            await ctx.set_model(await ctx.select("Which?", ["scripted", "other"]))

        @ext.on("model_select")
        async def note(event, ctx):
            await ctx.set_session_name(event.model_id)
    """)
    harness.offer({"id": "other"})
    for name, value in harness.env.items():
        monkeypatch.setenv(name, value)

    async def story():
        async with Agent(cwd=harness.project, extensions=[path], on_question=lambda asked: asked.options[1]) as agent:
            await extensions.invoke(agent.session, "f5")
            await agent.session.until(lambda state: state.name == "other")
            await agent.prompt("hi")

    asyncio.run(story())
    assert harness.model.requests[0].json["model"] == "other"


def test_a_command_can_wait_navigate_and_reload(harness, extension):
    path = extension("""
        @ext.on("session_start")
        def say_why(event, ctx):
            ctx.set_status("why", event.reason)

        @ext.command
        async def again(ctx):
            await ctx.send_user_message("scratch")
            await ctx.wait_for_idle()
            await ctx.navigate(None)
            ctx.notify(f"{len(await ctx.messages())} messages")
            ctx.reload()
    """)
    client = harness.rpc("-e", path)
    client.ask("prompt", message="/again")
    client.until("extension_ui_request", statusText="reload")
    assert client.until("extension_ui_request", method="notify")["message"] == "0 messages"
    assert len(harness.model.requests) == 1 and not client.of_type("extension_error")


def test_a_folder_with_its_own_modules_replaces_a_built_in_tool(harness, put):
    folder = harness.project / ".inspan/extensions/kit"
    put(folder / "shapes.py", "import dataclasses\n@dataclasses.dataclass\nclass Span:\n    first: int\n    last: int")
    put(
        folder / "__init__.py",
        """
        from __future__ import annotations
        from inspan.extension import Context, Extension, ToolError
        from .shapes import Span
        ext = Extension()

        @ext.tool
        def read(span: Span, context: Context) -> dict:
            if span.last < span.first:
                raise ToolError("Backwards.")
            return {"length": span.last - span.first, "trusted": context.trusted}
        """,
    )
    harness.model.play(call(*(("read", {"span": {"first": 2, "last": last}}) for last in (5, 1))), say("ok"))
    assert not harness.run("-a", "-p", "go").stderr
    assert harness.model.requests[1].texts("tool") == ['{"length":3,"trusted":true}', "Backwards."]


def test_an_extension_labels_an_entry_and_removes_the_label(harness, extension):
    path = extension("""
        @ext.command("tag")
        def tag(words, ctx):
            entry_id, _, label = words.partition(" ")
            ctx.set_label(entry_id, label or None)
            return "done"
    """)
    client = harness.rpc("-e", path)
    client.prompt("hi")
    (root,) = client.ask("get_tree")["tree"]

    def label_after(words):
        client.ask("prompt", message=f"/tag {words}")
        client.until("extension_ui_request", method="notify")
        return client.ask("get_tree")["tree"][0].get("label")

    assert label_after(f"{root['entry']['id']} first try") == "first try"
    assert label_after(root["entry"]["id"]) is None
