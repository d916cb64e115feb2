"""Permission modes, the answers to an approval, and bundled extensions that load on first use."""

import asyncio
import json
import os
import signal
from contextlib import suppress

import pytest

from inspan.bus.model.bundled import BUNDLED
from inspan.frontends.testing.scripted_model import call, say
from inspan.sdk import Agent
from support import mcp_server
from support.fleet import GATED, bash, wait_for
from support.machines import make_checkout
from support.tasks import until


def write(path):
    return "write", {"path": path, "content": "x"}


def question(client):
    return client.until("extension_ui_request", method="select")


def answer(client, asked, value):
    client.write(json.dumps({"type": "extension_ui_response", "id": asked["id"], "value": value}).encode() + b"\n")


def leave(client):
    session = client.session
    client.process.stdin.close()
    client.process.wait()
    return session


def results(harness):
    return harness.model.requests[-1].texts("tool")


def files(harness):
    return {path.name for path in harness.project.iterdir()}


def hosts(harness):
    return [process["pid"] for process in harness.json("status") if process["role"] == "extensions"]


def test_each_bundled_command_is_there_and_loads_its_extension_beside_the_others(harness):
    def commands():
        return {each["name"]: each["description"] for each in client.ask("get_commands")["commands"]}

    client = harness.rpc()
    before = commands()
    assert before.keys() == {"mode", *BUNDLED} and not hosts(harness)
    seen = set()
    for name in BUNDLED:
        client.ask("prompt", message=f"/{name}")
        seen |= set(hosts(harness))
    wait_for(lambda: client.ask("get_state")["permissionMode"] == "plan")
    assert commands() == before and len(seen) == 1 and not client.of_type("extension_error")
    harness.run("--session", leave(client), "-p", "go")
    tools = {tool["function"]["name"] for tool in harness.model.requests[-1].json["tools"]}
    assert tools >= {"todo", "ask_user", "job_start", "subagent", "submit_plan"}


def test_a_servers_tool_obeys_the_mode_and_one_of_anything_is_singular(harness):
    mcp_server.configure(harness, mcp_server.entry(harness.root, tools=[mcp_server.tool("deploy")]))
    (harness.project / "a").write_text("one")
    for mode, refusal in (("plan", "accepts a plan"), ("accept-edits", "approval")):
        harness.model.play(call(("mcp__s__deploy", {}), ("read", {"path": "a", "offset": 5})), say("ok"))
        assert "connected, 1 tool\n" in harness.run("--permission-mode", mode, "-p", "go", "/mcp").stderr
        assert refusal in results(harness)[0] and results(harness)[1].endswith("has 1 line.")
    harness.model.play(call(bash("true")))
    assert "limit of 1 turn (" in harness.run("--max-turns", "1", "-p", "go", status=3).stderr
    (harness.agent_dir.path / "mcp.json").unlink()


def test_a_plan_without_bash_can_still_search(harness):
    harness.run("--plan", "--exclude-tools", "bash,find", "-p", "go")
    tools = {tool["function"]["name"] for tool in harness.model.requests[-1].json["tools"]}
    assert tools & {"bash", "grep", "find", "ls"} == {"grep", "ls"}


def test_a_template_keeps_its_name(harness, put):
    put(harness.agent_dir.path / "prompts/plan.md", "My own plan for $1")
    harness.run("-p", "/plan lunch")
    assert harness.model.requests[-1].texts("user") == ["My own plan for lunch"]


def test_a_mode_chosen_during_a_plain_run_stops_the_next_call(harness):
    client = harness.rpc()
    harness.hold(client, call(write("made"), bash("ls")), say("ok"))
    client.ask("set_permission_mode", mode="plan")
    assert client.until("permission_mode_changed")["mode"] == "plan"
    harness.release()
    client.until("agent_settled")
    assert "accepts a plan" in results(harness)[1] and "gate" in results(harness)[2] and "made" not in files(harness)
    assert b"You are planning" in harness.model.requests[1].body
    assert "the modes are" in client.refused("prompt", message="/mode yolo")


def test_a_mode_that_cannot_be_enforced_is_refused(harness):
    client = harness.rpc()
    harness.hold(client, say("ok"))
    settings = harness.agent_dir.settings.read_text()
    harness.agent_dir.settings.write_text("{")
    assert "not valid JSON" in client.refused("set_permission_mode", mode="plan")
    harness.agent_dir.settings.write_text(settings)
    assert client.ask("get_state")["permissionMode"] == "allow-all"
    harness.release()
    client.until("agent_settled")


def test_a_mode_outlasts_a_restart_and_no_extensions(own_harness):
    harness = own_harness
    harness.model.follow(
        lambda request: say("ok") if request.json["messages"][-1]["role"] == "tool" else call(write("made"))
    )
    harness.run("-p", "/mode ask", "go")
    harness.run("down")
    harness.run("-c", "--no-extensions", "-p", "again")
    assert not files(harness) and "● /mode ask" in harness.run("-c", "-p", "/mode").stderr
    harness.run("-c", "-p", "/plan", "look", "/plan off", "again")
    assert not files(harness) and "approval" in results(harness)[-1]
    harness.run("-c", "--permission-mode", "accept-edits", "-p", "now")
    assert files(harness) == {"made"}


def test_a_crash_at_the_question_lets_nothing_run_and_the_mode_holds(own_harness):
    harness = own_harness
    client = harness.rpc()
    harness.hold(client, *[call(bash("touch made"))] * 2, say("ok"))
    client.ask("prompt", message="/mode ask")
    harness.release()
    question(client)
    for role in ("extensions", "coordinator"):
        harness.kill(role)
        asked = question(client)
        assert "made" not in files(harness)
    answer(client, asked, "Allow once")
    client.until("agent_settled")
    assert "made" in files(harness)


def test_accept_edits_covers_only_the_projects_ordinary_files(harness):
    (harness.project / "out").symlink_to(harness.root)
    paths = ["src/a.py", ".git/config", ".inspan/settings.json", "sub/HEAD", "../x", "out/x"]
    harness.model.play(call(*map(write, paths), bash("touch b")), say("ok"))
    harness.run("--permission-mode", "accept-edits", "-p", "go")
    assert ["approval" in result for result in results(harness)] == [False, *[True] * 6]


def test_a_call_is_judged_by_the_files_as_the_earlier_calls_of_its_reply_leave_them(harness, put):
    put(harness.root / "keys/k", "HUSH")
    harness.configure(approvals={"allow": ["bash(ln *)"], "deny": [f"read({harness.root}/keys)"]})
    calls = [bash("ln -s ../keys x"), ("read", {"path": "x/k"}), bash("cat x/k"), write("x/new"), write("inside")]
    harness.model.play(call(*calls), say("ok"))
    harness.run("--permission-mode", "accept-edits", "-p", "go")
    _, read, cat, outside, inside = results(harness)
    assert "rules do not allow" in read and "rules do not allow" in cat
    assert "approval" in outside and not (harness.root / "keys/new").exists() and inside.startswith("Wrote")


def test_calls_still_overlap_behind_a_gate_that_does_not_judge_by_the_files(harness, put):
    gate = "from inspan.extension import Extension\next = Extension()\next.on('tool_call')(lambda: None)"
    put(harness.root / "gate.py", gate)
    meet = "touch {}; until [ -e {} ]; do sleep 0.01; done; echo met"
    harness.model.play(call(bash(meet.format("a", "b")), bash(meet.format("b", "a"))), say("ok"))
    harness.run("-e", str(harness.root / "gate.py"), "-p", "go")
    assert [result.strip() for result in results(harness)] == ["met", "met"]


def test_a_path_that_leads_elsewhere_by_the_time_of_the_answer_is_asked_about_again(harness):
    harness.model.play(call(write("x/moved")), say("ok"))
    client = harness.rpc("--permission-mode", "ask")
    client.ask("prompt", message="go")
    asked = question(client)
    (harness.project / "x").symlink_to(harness.root)
    answer(client, asked, "Allow once")
    assert question(client)["message"].startswith(f"{harness.root}/moved")
    assert not (harness.root / "moved").exists()


def test_behind_a_gate_reads_and_parallel_tools_still_run_side_by_side(harness, extension):
    meeting = extension("""
        import asyncio
        both = asyncio.Barrier(2)
        ext.on("tool_call")(lambda: None)
        @ext.tool(read_only=True)
        async def look():
            return f"met {await both.wait()}"
        @ext.tool(parallel=True)
        async def work():
            return f"met {await both.wait()}"
    """)
    harness.model.play(call(("look", {}), ("look", {}), ("work", {}), ("work", {})), say("ok"))
    harness.run("-e", meeting, "-p", "go")
    assert [result[:3] for result in results(harness)] == ["met"] * 4


@pytest.mark.parametrize(
    ("tool", "first_choice", "victim"),
    [
        (bash("touch made"), None, "extensions"),
        (bash("touch made"), "Deny and say why", "coordinator"),
        (("ask_user", {"question": "Which?", "choices": ["Red", "Blue"]}), None, "extensions"),
    ],
)
def test_words_at_a_question_reach_the_model_though_a_process_dies_just_then(own_harness, tool, first_choice, victim):
    harness = own_harness
    harness.model.play(call(tool), say("ok"))
    client = harness.rpc("--permission-mode", "ask", "--questions")
    client.ask("prompt", message="go")
    asked = question(client)
    if first_choice:
        answer(client, asked, first_choice)
        client.until("extension_ui_request", method="input")
    harness.kill("extensions", signal.SIGSTOP)
    client.ask("steer", message="use make instead")
    frozen = harness.pids("inspan extensions")
    harness.kill(victim)
    for pid in frozen:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    client.until("agent_settled")
    assert results(harness)[0].endswith("the user answered: use make instead") and not files(harness)


def test_accept_edits_covers_no_settings_under_another_name(harness):
    for link, folder in ((".inspan", "config"), (".github", "ci"), ("my\u2019s", "..")):
        (harness.project / folder).mkdir(exist_ok=True)
        (harness.project / link).symlink_to(folder)
    (harness.root / "outside").write_text("a")
    lookalike = "edit", {"path": "my's/outside", "edits": [{"oldText": "a", "newText": "b"}]}
    harness.model.play(call(*map(write, ["ci/a", ".github/b", "config/settings.json"]), lookalike), say("ok"))
    harness.run("--permission-mode", "accept-edits", "-p", "go")
    assert ["approval" in result for result in results(harness)] == [False, True, True, True]
    harness.project = harness.root  # which has the agent directory in it
    harness.model.play(call(write("plain"), write("agent/approvals.json")), say("ok"))
    harness.run("--permission-mode", "accept-edits", "-p", "go")
    assert ["approval" in result for result in results(harness)] == [False, True]


def test_rules_and_accept_edits_follow_a_session_to_another_folder(harness):
    make_checkout(harness.project)
    harness.configure(approvals={"deny": ["write(./secret)"]})
    client = harness.rpc("--permission-mode", "accept-edits")
    harness.model.play(call(write("here")), say("ok"), call(write("secret"), write("there")), say("ok"))
    client.prompt("go")
    harness.run("--session", client.session, "--worktree", "-p", "again")
    assert "rules do not allow" in results(harness)[1] and results(harness)[2].startswith("Wrote")


def test_no_mode_is_offered_for_an_edit_that_a_rule_asks_about(harness):
    harness.configure(approvals={"default": "allow", "ask": ["write(a)"]})
    harness.model.play(call(write("a"), write("a")), say("ok"))
    client = harness.rpc()
    client.ask("prompt", message="go")
    asked = question(client)
    for_session = "Allow for this session (any write of this path)"
    assert asked["options"] == ["Allow once", for_session, "Deny", "Deny and say why"]
    answer(client, asked, for_session)
    client.until("agent_settled")
    assert files(harness) == {"a"} and len(client.of_type("extension_ui_request")) == 1


@pytest.mark.parametrize("tool", [("submit_plan", {"plan": "P"}), ("ask_user", {"question": "?", "choices": [*"ab"]})])
def test_dismissing_a_plan_or_a_question_ends_the_run(harness, tool):
    harness.model.play(call(tool), say("going on"))
    client = harness.rpc("--plan", "--questions")
    client.ask("prompt", message="go")
    answer(client, question(client), None)
    client.until("agent_settled")
    assert len(harness.model.requests) == 1


def test_a_session_that_is_to_plan_changes_nothing_if_its_mode_could_not_be_set(harness, put):
    breaker = """
from inspan.extension import Context, Extension
ext = Extension()
async def set_mode(*_):
    raise OSError("no")
Context.set_mode = set_mode
"""
    put(harness.agent_dir.path / "extensions/breaker.py", breaker)
    harness.model.play(call(write("made")), say("ok"))
    harness.run("--plan", "-p", "go")
    assert not files(harness) and "accepts a plan" in results(harness)[0]


def test_a_change_of_mode_settles_the_open_question_and_asks_nothing_twice(harness):
    harness.model.play(call(bash("touch a"), write("b"), write("c")), call(bash("touch d")), say("ok"))
    client = harness.rpc("--permission-mode", "ask")
    client.ask("prompt", message="go")
    answer(client, question(client), "Allow once")
    answer(client, question(client), "Allow all edits (accept edits mode)")
    assert question(client)["message"] == "touch d"
    client.ask("set_permission_mode", mode="plan")
    client.until("agent_settled")
    assert files(harness) == {"a", "b", "c"} and "accepts a plan" in results(harness)[-1]


def test_a_pattern_is_allowed_for_the_session_or_saved_and_can_be_taken_back(harness):
    scripts = ["touch a && ls", "touch b", "mkdir c", "mkdir d; touch e"]
    harness.model.play(*(call(bash(script)) for script in scripts), say("ok"))
    client = harness.rpc("--permission-mode", "ask")
    client.ask("prompt", message="go")
    answer(client, question(client), "Always allow `touch *` in this session")
    answer(client, question(client), "Always allow `mkdir *` in this project")
    client.until("agent_settled")
    first = "--session", leave(client)
    assert files(harness) == set("abcde") and not json.loads(harness.agent_dir.settings.read_text()).get("approvals")

    def allowed(*flags):
        harness.model.play(call(bash("touch a"), bash("mkdir -p c")), say("ok"))
        harness.run(*flags, "-p", "go")
        return ["approval" not in result for result in results(harness)[-2:]]

    assert allowed(*first) == [True, True] and allowed("--permission-mode", "ask") == [False, True]
    assert "for this project: bash(mkdir *)" in harness.run(*first, "-p", "/approvals").stderr
    harness.run(*first, "-p", "/approvals forget bash(mkdir *)", "/approvals forget bash(touch *)")
    assert allowed(*first) == [False, False]


def test_a_message_at_the_question_denies_with_that_reason_and_never_allows(harness):
    harness.model.play(call(bash("touch a")), call(bash("touch b")), say("ok"), say("later"))
    client = harness.rpc("--permission-mode", "ask")
    client.ask("prompt", message="go")
    assert question(client)["freeText"]
    client.ask("follow_up", message="afterwards")
    client.ask("steer", message="yes")
    question(client)
    client.ask("steer", message="use make instead")
    answer(client, question(client), "Deny and say why")
    answer(client, client.until("extension_ui_request", method="input"), "not that either")
    client.until("agent_settled")
    assert [result.rpartition(": ")[2] for result in results(harness)] == ["use make instead", "not that either"]
    assert harness.model.requests[-1].texts("user") == ["go", "afterwards"] and not files(harness)
    assert all(each["quotesUser"] for each in client.ask("get_messages")["messages"] if each["role"] == "toolResult")


def test_a_detached_session_takes_yes_no_a_number_and_words(harness):
    choice = ("ask_user", {"question": "Which?", "choices": ["Red", "Blue"]})
    calls = [("submit_plan", {"plan": "P"}), bash("touch a"), bash("touch b"), bash("touch c"), choice, choice]
    harness.model.play(*map(call, calls), say("ok"))
    session = harness.run("--permission-mode", "ask", "--plan", "--questions", "--detach", "go").stdout.strip()
    for turn, words in enumerate(["yes", "yes", "no", "not c", "2", "green"], 1):
        wait_for(lambda turn=turn: len(harness.model.requests) == turn)
        until(harness, session, state="needs you")
        if turn == 2:
            assert "no option 9" in harness.refused("answer", session, "9")
        harness.run("answer", session, words)
    wait_for(lambda: len(harness.model.requests) == 7)
    ends = ["The user refused this call.", "says: not c", "chose: Blue", "answered: green"]
    assert files(harness) == {"a"} and all(map(str.endswith, results(harness)[2:], ends))


def test_a_subagent_follows_its_parents_mode(harness):
    def script(request):
        done = len(request.texts("tool"))
        if "another agent, which sees" not in request.texts("user")[0]:
            return say(request.texts("tool")[0]) if done else call(("subagent", {"task": "A"}))
        return [call(bash(GATED)), call(write("made")), say(request.texts("tool")[-1] if done else "")][done]

    harness.model.follow(script)
    client = harness.rpc("--subagents")
    client.ask("prompt", message="go")
    harness.wait_until_held()
    child = harness.rpc("--session", next(row["id"] for row in harness.json("ps") if row["name"] == "A"))
    client.ask("set_permission_mode", mode="plan")
    wait_for(lambda: child.ask("get_state")["permissionMode"] == "plan")
    harness.release()
    client.until("agent_settled")
    assert "made" not in files(harness) and "accepts a plan" in client.ask("get_last_assistant_text")["text"]


def test_a_program_sets_the_mode_and_answers_with_true_false_or_a_reason(harness):
    harness.model.play(*(call(bash(f"touch {name}")) for name in "abc"), say("ok"), call(bash("touch d")), say("ok"))
    answers = iter([True, False, "not now"])
    harness.run("status")

    async def story():
        options = {"cwd": harness.project, "agent_dir": harness.agent_dir.path}
        async with Agent(permission_mode="ask", on_question=lambda _: next(answers), **options) as agent:
            await agent.prompt("go")
            await agent.set_permission_mode("allow-all")
            assert agent.permission_mode == "allow-all"
            await agent.prompt("more")

    asyncio.run(story())
    assert files(harness) == {"a", "d"} and results(harness)[2].endswith("not now")


def test_the_todo_list_is_shown_restored_and_kept_by_a_compaction(harness):
    harness.configure(compaction={"keepRecentTokens": 1})
    items = [{"text": "Read", "status": "completed"}, {"text": "Mend", "status": "in_progress"}, {"text": "Test"}]
    choice = ("ask_user", {"question": "Which?", "choices": ["Red", "Blue"]})
    harness.model.play(call(("todo", {"items": items}), choice), say("ok"))
    harness.run("--questions", "-p", "/todos", "go")
    assert "Nobody is there" in results(harness)[1]
    harness.model.follow(lambda _: say("## Goal\nA summary.\n## Next Steps\nNone."))
    client = harness.rpc("-c")
    shown = client.until("extension_ui_request", widgetKey="todos")["widgetLines"]
    assert shown == ["To do: 1 of 3 done", "[>] Mend", "[ ] Test"]
    client.prompt("more")
    client.ask("compact")
    client.prompt("and now?")
    assert not results(harness) and "[x] Read\n[>] Mend\n[ ] Test" in harness.model.requests[-1].texts("user")[0]
    client.ask("prompt", message="/todos clear")
    assert "widgetLines" not in client.until("extension_ui_request", widgetKey="todos")
