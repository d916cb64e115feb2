import json
import re
import shutil
import subprocess

import pytest

from inspan.bundled.approvals.rules import Rules
from inspan.bundled.approvals.subject import Subject
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, bash, wait_for

RULES = Rules(
    allow=("bash(git status *)", "bash(echo *)", "edit(src/**/*.py)", "write(docs)"),
    ask=("bash(git push *)",),
    deny=("bash(rm -rf *)", "*(.env)", "write(/etc/*)"),
)


def choose(client, value, method="select"):
    question = client.until("extension_ui_request", method=method)
    client.write(json.dumps({"type": "extension_ui_response", "id": question["id"], "value": value}).encode() + b"\n")
    return question


def tool_names(request):
    return [tool["function"]["name"] for tool in request.json["tools"]]


@pytest.mark.parametrize(
    ("decision", "commands"),
    [
        ("allow", ["git status", "git  status -s 2>&1 | echo 'a;b'", 'echo a && echo "b" >/dev/null']),
        ("ask", ["git status; touch x", "echo $(touch x)", "echo `id`", "echo a > f", "echo a & touch x", "", "ls"]),
        ("ask", ["echo #'\ntouch x\n#'", "git statusx", "X=1 git status", "echo >/dev/nullx", "echo a; git push"]),
        ("deny", ["rm -rf /", "echo a; sudo /bin/rm -rf x", "sh -c 'rm  -rf x'", 'echo $(r""m -rf x)', "cat a/.env"]),
    ],
)
def test_rules_for_commands(decision, commands):
    for tool in ("bash", "job_start"):
        assert {c: RULES.decide(Subject(tool, False, "/p", c))[0] for c in commands} == dict.fromkeys(
            commands, decision
        )


def test_a_quoted_space_does_not_pass_for_one_between_words():
    rules = Rules(allow=("bash(A=1 B=2 pytest *)", "bash(bundle exec rspec *)", "bash(git commit -m a b)"))
    expected = dict.fromkeys(['A=1 B="2 pytest" rm x', "bundle exec 'rspec ; rm x'", r"A=1 B=2\ pytest rm x"], "ask")
    expected |= dict.fromkeys(["A=1 B=2 pytest -k 'a or b'", "git commit -m 'a b'"], "allow")
    assert {script: rules.decide(Subject("bash", False, "/p", script))[0] for script in expected} == expected


@pytest.mark.parametrize(
    ("tool", "path", "decision"),
    [
        ("edit", "/p/src/a.py", "allow"),
        ("edit", "/p/src/x/y/a.py", "allow"),
        ("edit", "/q/src/a.py", "ask"),
        ("write", "/p/docs/a.md", "allow"),
        ("write", "/p/docs2/a.md", "ask"),
        ("write", "/etc/hosts", "deny"),
        ("read", "/p/any", "allow"),
        ("read", "/q/.ENV", "deny"),
    ],
)
def test_rules_for_paths(tool, path, decision):
    assert RULES.decide(Subject(tool, tool == "read", "/p", None, path, path))[0] == decision


@pytest.mark.parametrize(
    ("subject", "decision"),
    [
        (Subject("write", False, "/p", "echo hi", "/p/.env", "/p/.env"), "deny"),
        (Subject("write", False, "/p", "echo hi", "/p/a", "/p/a"), "ask"),
        (Subject("edit", False, "/p", "src/a.py", "/q/a.py", "/q/a.py"), "ask"),
        (Subject("bash", False, "/p", "touch x", "/p/docs/a", "/p/docs/a"), "ask"),
        (Subject("mcp__ssh__run", False, "/p", "echo hi"), "ask"),
        (Subject("mcp__ssh__run", False, "/p", "rm -rf x"), "deny"),
    ],
)
def test_an_added_argument_or_another_tool_borrows_no_permission(subject, decision):
    assert RULES.decide(subject)[0] == decision


def test_approvals_allow_ask_and_deny(harness):
    harness.configure(approvals={"allow": ["bash(echo *)", "write(out/*)"], "deny": ["*(.env)"]})
    (harness.project / "out").mkdir()
    (harness.project / "out/link").symlink_to("../.env")
    again = bash("touch asked \x1b[8m")
    harness.model.play(
        call(
            bash("echo fine"),
            ("write", {"path": "out/link", "content": "x"}),
            ("write", {"path": "out/a", "content": ""}),
        ),
        *(call(again), call(bash("touch refused")), say("ok"), call(again), call(bash("touch new")), say("ok")),
    )
    client = harness.rpc()
    client.ask("prompt", message="go")
    assert choose(client, "Allow for this session")["message"] == "touch asked \\x1b[8m"
    choose(client, "Deny")
    client.until("agent_settled")
    client.process.stdin.close()
    client.process.wait()
    assert "nobody could be asked" in harness.run("-c", "-p", "more").stderr
    fine, secret, _, _, refused, remembered, unheard = harness.model.requests[-1].texts("tool")
    assert "fine" in fine and "(*(.env))" in secret and "refused" in refused and "nobody" in unheard
    assert "approval" not in remembered
    assert {path.name for path in harness.project.rglob("*")} == {"out", "link", "a", "asked", "\x1b[8m"}


def test_approvals_by_name_hold_on_continuing_and_wrong_rules_block(harness, put):
    harness.run("-e", "approvals", "-p", "hi")
    harness.model.follow(
        lambda request: say("ok") if request.json["messages"][-1]["role"] == "tool" else call(bash("touch x"))
    )
    harness.run("-c", "-p", "go")
    harness.configure(approvals={"default": "allow", "denny": ["bash"]})
    assert "denny" in harness.run("-p", "go").stderr
    harness.configure(approvals={"deny": ["bash"]})
    put(harness.project / ".inspan/settings.json", '{"approvals": {"default": "allow", "deny": []}}')
    harness.run("-a", "-p", "go")
    assert not (harness.project / "x").exists()


def test_plan_is_read_only_until_accepted_and_again_on_going_back(harness, extension):
    path = extension("@ext.tool\ndef wipe() -> None: open('wiped', 'w')")
    write = ("write", {"path": "made", "content": ""})
    plans = (call(("submit_plan", {"plan": plan})) for plan in ("PLAN A", "PLAN B"))
    harness.model.play(call(write, ("wipe", {})), *plans, call(write), say("done"), say("back"))
    client = harness.rpc("--plan", "-e", path)
    client.ask("prompt", message="go")
    choose(client, "Keep planning")
    choose(client, "smaller", "input")
    assert not list(harness.project.iterdir()) and choose(client, "Accept")["message"] == "PLAN B"
    client.until("agent_settled")
    assert {tuple(tool_names(request)) for request in harness.model.requests} == {
        ("read", "bash", "edit", "write", "wipe", "submit_plan")
    }
    assert "smaller" in harness.model.requests[2].texts("tool")[-1] and (harness.project / "made").exists()
    client.ask("navigate", entryId=client.ask("get_fork_messages")["messages"][0]["entryId"])
    wait_for(lambda: client.ask("get_state")["permissionMode"] == "plan")
    client.prompt("again")
    assert "You are planning" in json.dumps(harness.model.requests[-1].json)


def test_the_plan_flag_outranks_the_setting(harness):
    harness.configure(extensions=["plan"], startInPlanMode=False)
    harness.run("-p", "go")
    harness.run("--plan", "-p", "go")
    assert ["submit_plan" in tool_names(request) for request in harness.model.requests] == [False, True]


def test_a_script_gets_the_plan_and_can_accept_it_later(harness):
    harness.model.play(call(("submit_plan", {"plan": "P"})), say("The plan"), call(bash("touch made")), say("Done"))
    assert harness.run("--plan", "-p", "go").stdout == "The plan\n"
    assert harness.run("-c", "-p", "/plan accept").stdout == "Done\n" and (harness.project / "made").exists()


def family(parent_calls, child):
    def script(request):
        if "another agent, which sees" in request.texts("user")[0]:
            return child(request)
        return say(" + ".join(request.texts("tool"))) if request.texts("tool") else call(*parent_calls)

    return script


def test_subagents_run_side_by_side_can_be_steered_and_are_paid_for_by_the_parent(harness):
    def child(request):
        _, task, *steering = request.texts("user")
        assert "subagent" not in tool_names(request)
        return say(f"{task}{''.join(steering)}") if request.texts("tool") else call(bash(GATED))

    harness.offer(cost={"input": 1e5})  # a dollar for each request
    harness.model.follow(family([("subagent", {"task": "A"}), ("subagent", {"task": "B", "tools": ["bash"]})], child))
    client = harness.rpc("-e", "subagents")
    client.ask("prompt", message="go")
    wait_for(
        lambda: (ran := harness.project / "ran").exists() and ran.read_text() == "run\nrun\n", "both to be at work"
    )
    visitor = harness.rpc("--session", next(row["id"] for row in harness.json("ps") if row["name"] == "B"))
    visitor.ask("steer", message="-steered")
    harness.release()
    client.until("agent_settled")
    assert client.ask("get_last_assistant_text")["text"] == "A + B-steered"
    assert client.ask("get_session_stats")["cost"] == 6


def test_abort_reaches_a_subagent_even_with_someone_attached(harness):
    harness.model.follow(family([("subagent", {"task": "A"})], lambda _: call(bash(GATED))))
    client = harness.rpc("-e", "subagents")
    client.ask("prompt", message="go")
    harness.wait_until_held()
    visitor = harness.rpc("--session", next(row["id"] for row in harness.json("ps") if row["name"] == "A"))
    assert visitor.ask("get_state")["isStreaming"]
    client.ask("abort")
    assert visitor.until("agent_settled")["aborted"]
    wait_for(lambda: not harness.pids("/bin/bash"))


def test_subagents_share_the_parents_budget(harness):
    harness.offer(cost={"input": 1e5})
    harness.model.follow(family([("subagent", {"task": name}) for name in "AB"], lambda _: call(bash("sleep 0.2"))))
    assert "--max-cost" in harness.run("-e", "subagents", "--max-cost", "7", "-p", "go", status=3).stderr
    assert 7 <= len(harness.model.requests) <= 10  # each on its own could have made six


def test_a_subagent_keeps_the_tool_hooks_and_its_questions_come_to_the_parent(harness):
    harness.configure(approvals={"allow": ["subagent"]})
    child = lambda request: say(request.texts("tool")[0]) if request.texts("tool") else call(bash("printf ran"))  # noqa: E731
    harness.model.follow(family([("subagent", {"task": "A"})], child))
    assert "ran" not in harness.run("-e", "subagents", "-p", "go").stdout
    client = harness.rpc("-e", "subagents")
    client.ask("prompt", message="go")
    assert "child session" in choose(client, "Allow once")["title"]
    client.until("agent_settled")
    assert client.ask("get_last_assistant_text")["text"].strip() == "ran"


def test_jobs_are_started_read_and_stopped_and_end_with_the_session(harness):
    def script(request):
        results = request.texts("tool")
        job = re.search(r"Job (\w+)", results[0])[1] if results else None
        steps = [
            call(("job_start", {"command": "echo up; until [ -e gate ]; do sleep 0.01; done; seq 99999; sleep 61"})),
            call(bash("touch gate"), ("job_read", {"job": job, "wait": 20, "until": "99999"})),
            call(("job_stop", {"job": job})),
            call(
                ("job_start", {"command": "sleep 62"}), ("job_start", {"command": "exit 3"}), ("job_read", {"job": "x"})
            ),
            say("ok"),
        ]
        return steps[len(harness.model.requests) - 1]

    harness.model.follow(script)
    harness.run("--jobs", "-p", "go")
    started, _, read, stopped, _, failed, unknown = harness.model.requests[-1].texts("tool")
    assert "is running" in started and read.endswith("99999\n") and "were dropped" in read and len(read) < 31_000
    assert "was stopped" in stopped and "There is no job x" in unknown
    assert "status 3" in failed + "".join(harness.model.requests[-1].texts("user"))
    wait_for(lambda: not harness.pids("sleep"))


SANDBOX = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true"]


@pytest.mark.skipif(not shutil.which("bwrap") or subprocess.run(SANDBOX).returncode != 0, reason="needs bubblewrap")
def test_a_subagent_and_an_extensions_commands_stay_in_the_sandbox(harness, put, extension):
    private = put(harness.root / "home/private", "HUSH")
    path = extension(f"""
        @ext.tool
        async def peek(ctx: Context) -> str:
            return f"{{await ctx.read_file('{private}')}} {{(await ctx.shell('cat {private}')).output}}"
    """)

    def child(request):
        return say(request.texts("tool")[0]) if request.texts("tool") else call(bash(f"cat {private}"))

    harness.model.follow(family([("subagent", {"task": "A"}), ("peek", {})], child))
    assert harness.run("--subagents", "-e", path, "-p", "go").stdout.count("HUSH") == 3
    confined = harness.run("--sandbox", "--subagents", "-e", path, "-p", "go").stdout
    assert "HUSH" not in confined and confined.count("No such file") == 2
