import json
import socket
import subprocess
import sys
from pathlib import Path

from inspan.bundled.mcp.tools import unique_name
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import wait_for

TOY = str(Path(__file__).with_name("toy_server.py"))


def configure(harness, **servers):
    (harness.agent_dir.path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))


def test_a_third_party_server_is_used_through_the_agent(harness):
    subprocess.run(["git", "init", "-q", harness.project], check=True)
    (harness.project / "fresh.txt").touch()
    harness.run("mcp", "add", "git", "--exposure", "direct", "--", sys.executable, "-m", "mcp_server_git")
    assert [row["name"] for row in harness.json("mcp", "list")] == ["git"]
    here = {"repo_path": str(harness.project)}
    harness.model.play(
        call(("mcp__git__git_add", here | {"files": ["fresh.txt"]})), call(("mcp__git__git_status", here)), say("ok")
    )
    assert not harness.run("-p", "stage it").stderr
    assert "new file:   fresh.txt" in harness.model.requests[-1].texts("tool")[1]
    wait_for(lambda: not harness.pids(f"{sys.executable} -m mcp_server_git"), "the server to end with the session")
    harness.model.play(say("ok"), say("ok"))
    harness.run("--no-mcp", "-p", "hi")
    harness.run("mcp", "remove", "git")
    harness.run("-p", "hi")
    assert not any(b"mcp__" in request.body for request in harness.model.requests)


def test_a_stdio_server_its_resources_long_results_and_its_death(harness):
    harness.env["FLAVOUR"] = "mint"
    configure(
        harness,
        toy={
            "command": sys.executable,
            "args": [TOY],
            "exposure": "direct",
            "env": {"A": "${FLAVOUR}", "B": "!echo run"},
        },
    )
    harness.model.play(
        call(("mcp__toy__env", {"name": "A"}), ("mcp__toy__env", {"name": "none"}), ("mcp__toy__long", {})),
        call(("list_mcp_resources", {"server": "toy"}), ("read_mcp_resource", {"server": "toy", "uri": "toy://note"})),
        call(("mcp__toy__die", {})),
        call(("mcp__toy__env", {"name": "B"})),
        say("ok"),
    )
    harness.env["TMPDIR"] = str(harness.project)
    harness.run("-p", "go")
    a, missing, long, listed, note, died, b = harness.model.requests[-1].texts("tool")
    assert (a, note, b) == ("mint", "NOTE-TEXT", "run") and "Error" in missing and "toy://note" in listed
    assert long.startswith("start") and long.endswith("end") and len(long) < 51_000
    assert len(next(harness.project.glob("inspan-result-*")).read_text()) == 200_008
    assert "may have had an effect" in died and (harness.project / "died").read_text() == "once\n"
    assert "TOY-INSTRUCTIONS" in harness.model.requests[0].texts("system")[0]


def test_an_http_server_gets_its_headers_and_progress_puts_the_timeout_off(harness):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        harness.start(TOY, str(listener.fileno()), command=[sys.executable], pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        with socket.create_connection(listener.getsockname()) as probe:
            probe.sendall(b"GET /ready HTTP/1.0\r\n\r\n")
            assert probe.recv(4) == b"HTTP"
    harness.env["TOKEN"] = "abc"
    configure(harness, web={"url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}, "timeout": 2})
    crawls = [("mcp__web__crawl", {"steps": steps, "pause": pause}) for steps, pause in ((12, 0.2), (1, 30))]
    harness.model.play(call(("mcp__web__who_am_i", {}), *crawls), say("ok"))
    harness.run("-p", "go")
    who, steady, silent = harness.model.requests[-1].texts("tool")
    assert (who, steady) == ("Bearer abc", "arrived") and "in time" in silent


def test_broken_servers_are_named_and_skipped(harness):
    broken = {
        "absent": {"command": "no-such-program"},
        "quits": {"command": "sh", "args": ["-c", "echo no licence >&2"]},
        "silent": {"command": "sleep", "args": ["60"], "timeout": 0.2},
        "unset": {"command": "true", "env": {"A": "${UNSET}"}},
        "old": {"type": "sse", "url": "http://127.0.0.1:9"},
        "empty": {},
        "wrong": {"command": 5},
    }
    configure(harness, **broken, off={"command": "no-such-program", "enabled": False})
    done = harness.run("-p", "hi")
    assert done.stdout == "ok\n" and sorted(line.split()[3] for line in done.stderr.splitlines()) == sorted(broken)
    assert "no licence" in done.stderr and "UNSET is not set" in done.stderr
    (harness.agent_dir.path / "mcp.json").write_text("{")
    assert "mcp.json is not valid JSON" in harness.run("-p", "hi").stderr


def test_a_server_that_ignores_the_end_of_its_input_ends_with_a_killed_host(harness):
    configure(harness, deaf={"command": "sleep", "args": ["77"]})
    client = harness.rpc()
    (server,) = wait_for(lambda: harness.pids("sleep 77"))
    harness.kill("extensions")
    wait_for(lambda: server not in harness.pids(), "the server to end")
    client.process.stdin.close()
    wait_for(lambda: not harness.pids("sleep 77"), "its successor to end with the session")


def test_a_projects_servers_wait_for_trust(harness):
    assert "inspan trust" in harness.run("mcp", "add", "-l", "mark", "--", "touch", "started").stderr
    harness.run("-p", "hi")
    assert not (harness.project / "started").exists()
    harness.run("-a", "-p", "hi")
    assert (harness.project / "started").exists()


def test_tool_names_fit_and_stay_apart():
    names = []
    for tool in ("a.b", "a-b", "x" * 80, "x" * 81):
        names.append(unique_name("s", tool, names))
    assert len(set(names)) == 4 and names[0] == "mcp__s__a_b" and max(map(len, names)) == 64
