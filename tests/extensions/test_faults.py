import os
import signal

import pytest

from inspan.actors.extension_host import loader
from inspan.bus.model.resources import ExtensionSource
from inspan.common.agent_dir import AgentDir
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash, own_commands, wait_for
from support.system import linux_only

HOST = "inspan extensions"


def test_a_session_without_extensions_has_no_host(harness):
    client = harness.rpc()
    client.prompt("hi")
    assert "extensions" not in [process["role"] for process in harness.json("status")] and not harness.pids(HOST)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("def broken(:", ":3: SyntaxError"),
        ("x = 1\nimport no_such_module", ":4: ModuleNotFoundError"),
        ("raise SystemExit(3)", ":3: SystemExit"),
        ('ext.on("tool_cal")', ":3: ValueError: there is no event"),
        ("@ext.tool\ndef untyped(x): pass", ":3: To be a tool"),
        ("import ctypes\nctypes.string_at(0)", ":4."),
        ("while True: pass", ":3."),
    ],
)
def test_a_load_error_is_named_and_the_others_load(harness, extension, code, said):
    harness.configure(extensionTimeoutMs=700)
    path = extension(code)
    extension('ext.section("good", "GOOD-LOADED")', harness.agent_dir.path / "extensions/good.py")
    done = harness.run("-e", path, "-p", "hi")
    assert done.stdout == "ok\n" and f"{path}{said}" in done.stderr and done.stderr.count("\n") == 1
    assert b"GOOD-LOADED" in harness.model.requests[0].body


@pytest.mark.parametrize(
    ("kind", "line", "said"),
    [
        ("def", "1 / 0", ":6: ZeroDivisionError"),
        ("def", "return False", ":4: a handler of tool_call cannot return a bool"),
        ("def", "sys.exit()", ":6: SystemExit"),
        ("async def", "sys.exit()", ":6: SystemExit"),
        ("def", "time.sleep(60)", ":6: it did not finish within 0.7 s"),
        ("async def", "await asyncio.sleep(60)", ":6: it did not finish within 0.7 s"),
        ("async def", "time.sleep(60)", ":6."),
        ("def", "ctypes.string_at(0)", ":6."),
        ("def", "os._exit(7)", ":4."),
    ],
)
def test_a_tool_hook_that_fails_blocks_and_the_session_lives(harness, extension, kind, line, said):
    harness.configure(extensionTimeoutMs=700)
    path = extension(f"""
        import asyncio, ctypes, os, sys, time
        @ext.on("tool_call")
        {kind} gate(call):
            if "bad" in call.arguments["command"]: {line}
    """)
    harness.model.play(call(bash("touch bad")), call(bash("touch good")), say("done"))
    done = harness.run("-e", path, "-p", "go")
    assert done.stdout == "done\n" and f"{path}{said}" in done.stderr
    assert f"{path}{said}" in harness.model.requests[1].texts("tool")[0]
    assert [file.name for file in harness.project.iterdir()] == ["good"]


def test_other_hooks_that_fail_are_skipped(harness, extension):
    path = extension("""
        for name in ("input", "context", "turn_end", "agent_before_settle", "before_agent_start"):
            ext.on(name)(lambda: 1 / 0)
        ext.on("context")(lambda: ["not a message"])
    """)
    done = harness.run("-e", path, "-p", "hi")
    assert done.stdout == "ok\n" and done.stderr.count(f"{path}:4: ZeroDivisionError") == 5
    assert f"{path}:5: a handler of context cannot return" in done.stderr


TOOL_HOOK = 'ext.on("tool_call")(lambda call: Block("Gated.") if "bad" in str(call.arguments) else None)\n'


@pytest.mark.parametrize("damage", [lambda path: path.write_text(path.read_text() + "def ("), os.remove])
def test_a_tool_hook_that_no_longer_loads_is_not_dropped(harness, extension, damage):
    path = extension(TOOL_HOOK)
    harness.run("-e", path, "-p", "hi")
    damage(path)
    harness.model.play(call(bash("touch ran")), say("ok"), call(bash("touch ran")), say("ok"))
    assert "blocked until it loads" in harness.run("-c", "-p", "go").stderr and not (harness.project / "ran").exists()
    harness.run("-c", "--no-extensions", "-p", "go")
    assert (harness.project / "ran").exists()


def test_continuing_keeps_a_sessions_extensions_and_more_can_be_added(harness, extension, tmp_path):
    harness.run("-e", extension(TOOL_HOOK), "-p", "hi")
    harness.model.play(call(bash("touch bad")), say("ok"))
    harness.run("-c", "-e", extension('ext.section("more", "MORE")', tmp_path / "more.py"), "-p", "go")
    assert harness.model.requests[1].texts("tool") == ["Gated."] and b"MORE" in harness.model.requests[1].body


def test_reload_picks_up_edits(harness, extension):
    path = extension('ext.section("version", "FIRST")')
    client = harness.rpc("-e", path)
    client.prompt("one")
    extension('ext.section("version", "LATER")\next.command("added")(lambda: None)')
    client.prompt("two")
    client.ask("prompt", message="/reload")
    assert own_commands(client) == ["added"]
    client.prompt("three")
    assert [b"LATER" in request.body for request in harness.model.requests] == [False, False, True]


@linux_only
@pytest.mark.parametrize("zone", ["AAA3", "BBB-5"], ids=["forked", "a new interpreter"])
def test_nothing_of_the_shell_that_started_the_fleet_reaches_a_host(own_harness, extension, put, zone):
    harness = own_harness
    library = put(harness.root / "library/only_there.py", "").parent
    harness.env |= {"TZ": "AAA3", "PYTHONPATH": str(library), "FIRST_ONLY": "1"}
    harness.run("--api-key", "a-secret", "-p", "hi")
    path = extension("""
        import importlib.util, os, sys, time
        held = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
        locks = [path for path in held if path.endswith((".lock", ".slot", ".auto"))]
        module = importlib.util.find_spec("only_there")
        found = time.tzname[0], os.environ.get("FIRST_ONLY"), module, sys.argv[1:], locks
        ext.command("look")(lambda: repr(found))
    """)
    del harness.env["FIRST_ONLY"]
    harness.env["TZ"] = zone
    assert harness.run("-e", path, "-p", "/look").stderr == f"('{zone[:3]}', None, None, [], [])\n"


def test_what_an_extension_started_ends_though_the_whole_fleet_dies_at_once(own_harness, extension):
    own_harness.rpc("-e", extension("import subprocess\nsubprocess.Popen(['sleep', '600'])")).prompt("hi")
    own_harness.leave()
    own_harness.kill("", signal.SIGSTOP)
    own_harness.kill("")
    assert own_harness.pids("sleep")
    own_harness.run("-p", "hi")
    wait_for(lambda: not own_harness.pids("sleep"))


def test_each_session_has_its_own_host_with_its_callers_environment(harness, extension):
    path = extension("""
        import os
        ext.command("who")(lambda: f"{os.environ['WHO']} {os.getpid()}")
    """)
    said = []
    for who in ("first", "second"):
        harness.env["WHO"] = who
        client = harness.rpc("-e", path)
        client.ask("prompt", message="/who")
        said.append(client.until("extension_ui_request")["message"].split())
    assert [name for name, _ in said] == ["first", "second"] and said[0][1] != said[1][1]


SLOW = f"""
{TOOL_HOOK}
@ext.tool
async def slow(ctx: Context) -> str:
    await ctx.shell("echo run >> ran; sleep 60")
"""


@pytest.mark.parametrize("victim", ["extensions", "coordinator", "fleet"])
def test_a_restart_runs_no_tool_twice_and_skips_no_hook(own_harness, extension, victim):
    harness = own_harness
    harness.model.play(call(("slow", {})), call(bash("touch bad")), say("done"))
    client = harness.rpc("-e", extension(SLOW))
    client.ask("prompt", message="go")
    harness.wait_until_held()
    before = harness.pids(HOST)
    harness.kill(victim)
    client.until("agent_settled")
    first, second = harness.model.requests[-1].texts("tool")
    assert "Outcome unknown" in first and second == "Gated." and (harness.project / "ran").read_text() == "run\n"
    wait_for(
        lambda: not harness.pids("sleep") and not set(before) & set(harness.pids()), "the old host and its command"
    )


def test_a_pending_question_is_asked_again_after_a_restart(own_harness, extension):
    harness = own_harness
    path = extension("""
        @ext.on("tool_call")
        async def gate(ctx):
            return None if await ctx.confirm("Sure?") else Block("Refused.")
    """)
    harness.model.play(call(bash("touch ran")), say("done"))
    client = harness.rpc("-e", path)
    client.ask("prompt", message="go")
    old = client.until("extension_ui_request", method="confirm")
    harness.kill("coordinator")
    assert client.until("extension_ui_request", method="confirm")["id"] != old["id"]
    assert not (harness.project / "ran").exists()
    harness.run("answer", client.session, "y")
    client.until("agent_settled")
    assert (harness.project / "ran").exists()


@pytest.mark.parametrize("how", ["down", "killed"])
def test_a_host_never_outlives_its_fleet(own_harness, extension, how):
    harness = own_harness
    harness.model.play(call(("slow", {})))
    harness.run("-e", extension(SLOW), "--detach", "go")
    harness.wait_until_held()
    if how == "down":
        harness.run("down")
    else:
        harness.kill("fleet", signal.SIGSTOP)
        harness.kill("coordinator")
        harness.kill("fleet")
    wait_for(lambda: not harness.pids(), "every process to end")


def test_the_code_of_a_project_on_another_machine_is_what_was_sent(tmp_path, put):
    local = put(tmp_path / "e.py", "raise SystemExit('this machine has a file of that name too')")
    code = "from inspan.extension import Extension\next = Extension()\next.flag('sent')"
    source = ExtensionSource(str(local), "project", files={str(local): code, "/../../outside.py": ""})
    (loaded,) = loader.load(source, loader.local_path(source, agent_dir := AgentDir(tmp_path / "agent")))
    (stray,) = tmp_path.rglob("outside.py")
    assert list(loaded.flags) == ["sent"] and stray.is_relative_to(agent_dir.run / "code")


def test_a_tool_that_raises_or_hangs_is_named_and_abort_cancels_one(harness, extension):
    path = extension("""
        import asyncio
        @ext.tool
        def broken() -> str:
            return {}["key"]

        @ext.tool(timeout=0.1)
        async def stuck() -> str:
            await asyncio.sleep(60)

        @ext.tool
        async def slow(ctx: Context) -> str:
            await ctx.shell("touch ran; sleep 60")
    """)
    harness.model.play(call(("broken", {}), ("stuck", {})), call(("slow", {})))
    client = harness.rpc("-e", path)
    client.ask("prompt", message="go")
    harness.wait_until_held()
    client.ask("abort")
    said = [f"{path}:6: KeyError: 'key'", f"{path}:10: it did not finish within 0.1 s"]
    assert harness.model.requests[1].texts("tool") == said
    assert sorted(error["error"] for error in client.of_type("extension_error")) == sorted(said)
    wait_for(lambda: not harness.pids("sleep"))
