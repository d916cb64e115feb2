import base64
import io
import json
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from inspan.frontends.testing.scripted_model import call, fail, say
from support.fleet import Lines, bash, wait_for


def offered(harness):
    return [tool["function"]["name"] for tool in harness.model.requests[-1].json.get("tools", ())]


def test_the_first_prompt_is_piped_input_then_files_then_the_message(harness):
    (harness.project / "a b.txt").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    harness.run("-p", "@a b.txt", "review", "and then this", stdin="  piped\n")
    first = f'piped\n\n<file name="{harness.project}/a b.txt">\none\ntwo\n</file>\n\nreview'
    assert harness.model.requests[-1].texts("user") == [first, "and then this"]


def test_an_image_file_is_attached_and_made_to_fit(harness):
    Image.new("RGB", (4000, 100)).save(harness.project / "wide.png")
    harness.run("-p", "@wide.png", "what is this")
    (url,) = (
        p["image_url"]["url"] for p in harness.model.requests[0].json["messages"][-1]["content"] if "image_url" in p
    )
    assert Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).width == 2000


@pytest.mark.parametrize("prompt", ["- a list\n- of things", "--help me out", "@alice wants this", "status"])
def test_text_stays_a_prompt(harness, prompt):
    harness.run("-p", prompt)
    assert harness.model.requests[-1].texts("user") == [prompt]


def test_a_near_miss_of_a_subcommand_costs_nothing(harness):
    assert "`inspan status`" in harness.refused("stauts")
    assert not harness.model.requests
    assert harness.run("--", "stauts").stdout == "ok\n"


@pytest.mark.parametrize(
    ("flags", "tools"),
    [
        ([], ["read", "bash", "edit", "write"]),
        (["-t", "read, grep"], ["read", "grep"]),
        (["--tools", "+ls,-bash"], ["read", "edit", "write", "ls"]),
        (["-xt", "w*,edit"], ["read", "bash"]),
        (["-nt"], []),
        (["-nbt"], []),
    ],
)
def test_a_choice_of_tools_holds_until_it_is_changed(harness, flags, tools):
    harness.run(*flags, "-p", "one")
    assert offered(harness) == tools
    harness.run("-c", "-p", "two")
    assert offered(harness) == tools


def test_prompt_flags(harness):
    (harness.project / "AGENTS.md").write_text("PROJECT-RULE")
    (harness.project / "more.md").write_text("FROM-A-FILE")
    harness.run("--system-prompt", "Be a poet.", "--append-system-prompt", "more.md", "-nc", "-p", "hi")
    (system,) = harness.model.requests[0].texts("system")
    assert system.startswith("Be a poet.") and "FROM-A-FILE" in system
    assert "PROJECT-RULE" not in system and "<rules>" not in system


def test_sessions_by_id_name_and_folder(harness):
    harness.run("--session-id", "build.7", "-n", "the build", "-p", "one")
    harness.run("--session-id", "build.7", "-p", "two")
    harness.run("--session", "the build", "-p", "three")
    harness.run("--fork", "build.7", "-p", "aside")
    harness.run("--session", "build", "-p", "four")
    assert harness.model.requests[-1].texts("user") == ["one", "two", "three", "four"]
    harness.enter()
    harness.run("-c", "-p", "elsewhere")
    assert harness.model.requests[-1].texts("user") == ["elsewhere"]


def test_a_session_dir_gets_a_file_that_is_continued(harness):
    harness.run("--session-dir", "kept", "-p", "one")
    harness.run("-p", "unrelated")
    harness.run("--session-dir", "kept", "-c", "-p", "two")
    (file,) = (harness.project / "kept").iterdir()
    assert harness.model.requests[-1].texts("user") == ["one", "two"] and '"two"' in file.read_text()


def test_no_session_and_no_environment_reach_the_disk(own_harness):
    own_harness.env["TOKEN"] = "ENV-VALUE"
    own_harness.run("-p", "saved")
    own_harness.model.play(call(bash("true")), say("SECRET-ANSWER"), say("ok"))
    own_harness.run("--no-session", "-p", "SECRET-PROMPT")
    own_harness.run("--no-session", "-c", "-p", "SECRET-PROMPT")
    assert own_harness.model.requests[-1].texts("user") == ["saved", "SECRET-PROMPT"]
    stored = b"".join(path.read_bytes() for path in own_harness.root.rglob("*") if path.is_file())
    assert b"saved" in stored and b"SECRET-" not in stored and b"ENV-VALUE" not in stored


def test_each_prompt_brings_its_own_environment_and_umask(harness):
    for flavour, umask in (("one", 0o077), ("two", 0o022)):
        harness.env["FLAVOUR"] = flavour
        harness.model.play(call(bash("echo $FLAVOUR $(umask) $PWD")), say("ok"))
        assert harness.start("-c", "-p", "go", umask=umask).wait() == 0
        assert harness.model.requests[1].texts("tool")[-1].split() == [flavour, f"{umask:04o}", str(harness.project)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "zzzz"], 'No model matches "zzzz"'),
        (["--model", "anthropic/claude-x"], "ANTHROPIC_API_KEY"),
        (["--session", "zzzz"], "no session 'zzzz'"),
        (["--session-id", "../up"], "session id"),
        (["--tools", "raed"], "no tool called raed"),
    ],
)
def test_a_refusal_is_one_line_and_the_prompt_is_kept(harness, arguments, cause):
    line = harness.refused(*arguments, "-p", stdin="hard to type again")
    assert cause in line and not harness.model.requests
    assert Path(re.search(r"saved in (.*)\.\)", line)[1]).read_text() == "hard to type again"


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["-p"], "", "no prompt"),
        (["-p", "@missing.txt"], "", "No such file"),
        (["-p", "@."], "", "directory"),
        (["-p", "@/dev/zero"], "", "over the limit"),
        (["-p", "x"], "wide".encode("utf-16"), "not UTF-8"),
        (["-c", "--fork", "x", "-p", "x"], "", "give one of them"),
        (["--nonsense"], "", "No such option"),
        (["-r", "-p", "x"], "", "--session"),
    ],
)
def test_bad_arguments(harness, arguments, stdin, cause):
    assert cause in harness.refused(*arguments, stdin=stdin)


def test_a_stray_byte_in_piped_input_or_an_attached_file_is_replaced(harness):
    (harness.project / "old.log").write_bytes(b"na\xefve")
    harness.run("-p", "@old.log", "review", stdin="+\u00e9 caf".encode() + b"\xe9\n")
    (sent,) = harness.model.requests[-1].texts("user")
    assert "+\u00e9 caf\ufffd" in sent and "na\ufffdve" in sent


@pytest.mark.parametrize("closing", [">&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("command", ["-p x", "--mode json -p x", "--mode rpc", "sessions", "ps", "--help"])
def test_closed_standard_streams_act_like_dev_null(harness, command, closing):
    process = harness.start("-c", f'"$0" {command} {closing}', harness.command[0], command=["sh"])
    assert process.communicate(timeout=30)[1].count(b"Traceback") == 0 and process.returncode == 0


def test_a_broken_settings_file_is_named(harness):
    harness.agent_dir.settings.write_text('{"defaultModel": ')
    assert "settings.json is not valid JSON" in harness.refused("-p", "hi")


def test_after_an_unreachable_provider_the_prompt_can_be_sent_again(harness):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        provider = harness.model.provider() | {"baseUrl": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        harness.agent_dir.models.write_text(json.dumps({"providers": {"test": provider}}))
        line = harness.refused("-p", "hello")
    harness.offer()
    assert "127.0.0.1" in line and harness.run(*line.partition("To continue: inspan ")[2].split()).stdout == "ok\n"
    assert harness.model.requests[-1].texts("user") == ["hello"]


def test_a_folder_that_is_gone_is_named(harness):
    harness.run("--session-id", "homeless", "-p", "one")
    gone = harness.project
    harness.enter()
    gone.rmdir()
    assert str(gone) in harness.refused("--session", "homeless", "-p", "two")


def test_exit_statuses(harness):
    harness.model.play(say("half", finish="length"), fail(401, "Incorrect API key"), fail(401, "Incorrect API key"))
    assert harness.run("-p", "go", status=1).stdout == "half\n"
    assert "Incorrect API key" in harness.refused("-p", "go")
    assert harness.events("go")[-1]["type"] == "agent_settled"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_script_that_goes_takes_its_run_with_it(harness, how):
    harness.model.play(call(bash("sleep 984; touch late")))
    script = harness.start("-p", "task")
    wait_for(lambda: harness.pids("sleep 984"))
    script.send_signal(how)
    assert script.wait() == (-how if how == signal.SIGKILL else 128 + how)
    wait_for(lambda: not harness.pids("sleep 984"))
    assert len(harness.model.requests) == 1


def test_a_silent_pipe_is_reported(harness):
    script = harness.start("-p", "hi", stdin=subprocess.PIPE)
    assert "piped input" in Lines(script.stderr).next()
    assert script.communicate(b"late")[0] == b"ok\n"


def test_a_prompt_to_a_busy_session_waits_its_turn(harness):
    client = harness.rpc()
    harness.hold(client, say("first answer"), say("second answer"))
    script = harness.start("-c", "-p", "second")
    client.until("queue_update")
    harness.release()
    assert script.communicate()[0] == b"second answer\n"


def test_a_prompt_left_in_the_queue_by_an_abort_says_so(harness):
    client = harness.rpc()
    harness.hold(client)
    script = harness.start("-c", "-p", "second")
    client.until("queue_update")
    client.ask("abort")
    assert b"still queued" in script.communicate()[1] and script.returncode == 1


def test_asking_for_a_plan_again_plans_again(harness):
    def can_write(*arguments):
        harness.model.play(call(bash("touch made")), say("done"))
        harness.run("-c", "-p", *arguments)
        was_made = (harness.project / "made").exists()
        (harness.project / "made").unlink(missing_ok=True)
        return was_made

    assert not can_write("--plan", "one")
    assert can_write("/plan accept")
    assert not can_write("--plan", "two")


def test_a_call_outlives_a_change_of_the_active_tools(harness):
    harness.model.play(call(("submit_plan", {"plan": "Do it"})), say("done"))
    client = harness.rpc("--plan")
    client.ask("prompt", message="go")
    client.send("extension_ui_response", id=client.until("extension_ui_request", method="select")["id"], value="Accept")
    client.until("agent_settled")
    assert "is accepted" in harness.model.requests[-1].texts("tool")[0]
