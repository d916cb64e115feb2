import json
import socket
import subprocess
import sys
from pathlib import Path

from inspan.bundled.mcp.config import tool_name
from inspan.frontends.scripted import call, say
from support.fleet import wait_for

TOY = str(Path(__file__).with_name("toy_server.py"))


def configure(site, **servers):
    (site.home.path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))


def test_a_third_party_server_is_used_through_the_agent(site):
    subprocess.run(["git", "init", "-q", site.project], check=True)
    (site.project / "fresh.txt").touch()
    site.run("mcp", "add", "git", "--", sys.executable, "-m", "mcp_server_git")
    assert [row["name"] for row in site.json("mcp", "list")] == ["git"]
    here = {"repo_path": str(site.project)}
    site.model.play(
        call(("mcp__git__git_add", here | {"files": ["fresh.txt"]})), call(("mcp__git__git_status", here)), say("ok")
    )
    assert not site.run("-p", "stage it").stderr
    assert "new file:   fresh.txt" in site.model.requests[-1].texts("tool")[1]
    wait_for(lambda: not site.pids(f"{sys.executable} -m mcp_server_git"), "the server to end with the session")
    site.model.play(say("ok"), say("ok"))
    site.run("--no-mcp", "-p", "hi")
    site.run("mcp", "remove", "git")
    site.run("-p", "hi")
    assert not any(b"mcp__" in request.body for request in site.model.requests)


def test_a_stdio_server_its_resources_long_results_and_its_death(site):
    site.env["FLAVOUR"] = "mint"
    configure(site, toy={"command": sys.executable, "args": [TOY], "env": {"A": "${FLAVOUR}", "B": "!echo run"}})
    site.model.play(
        call(("mcp__toy__env", {"name": "A"}), ("mcp__toy__env", {"name": "none"}), ("mcp__toy__long", {})),
        call(("list_mcp_resources", {"server": "toy"}), ("read_mcp_resource", {"server": "toy", "uri": "toy://note"})),
        call(("mcp__toy__die", {})),
        call(("mcp__toy__env", {"name": "B"})),
        say("ok"),
    )
    site.env["TMPDIR"] = str(site.project)
    site.run("-p", "go")
    a, missing, long, listed, note, died, b = site.model.requests[-1].texts("tool")
    assert (a, note, b) == ("mint", "NOTE-TEXT", "run") and "Error" in missing and "toy://note" in listed
    assert long.startswith("start") and long.endswith("end") and len(long) < 51_000
    assert len(next(site.project.glob("inspan-result-*")).read_text()) == 200_008
    assert "may have had an effect" in died and (site.project / "died").read_text() == "once\n"
    assert "TOY-INSTRUCTIONS" in site.model.requests[0].texts("system")[0]


def test_an_http_server_gets_its_headers_and_progress_puts_the_timeout_off(site):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site.start(TOY, str(listener.fileno()), command=[sys.executable], pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        with socket.create_connection(listener.getsockname()) as probe:
            probe.sendall(b"GET /ready HTTP/1.0\r\n\r\n")
            assert probe.recv(4) == b"HTTP"
    site.env["TOKEN"] = "abc"
    configure(site, web={"url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}, "timeout": 2})
    crawls = [("mcp__web__crawl", {"steps": steps, "pause": pause}) for steps, pause in ((12, 0.2), (1, 30))]
    site.model.play(call(("mcp__web__who_am_i", {}), *crawls), say("ok"))
    site.run("-p", "go")
    who, steady, silent = site.model.requests[-1].texts("tool")
    assert (who, steady) == ("Bearer abc", "arrived") and "in time" in silent


def test_broken_servers_are_named_and_skipped(site):
    broken = {
        "absent": {"command": "no-such-program"},
        "quits": {"command": "sh", "args": ["-c", "echo no licence >&2"]},
        "silent": {"command": "sleep", "args": ["60"], "timeout": 0.2},
        "unset": {"command": "true", "env": {"A": "${UNSET}"}},
        "old": {"type": "sse", "url": "http://127.0.0.1:9"},
        "empty": {},
        "wrong": {"command": 5},
    }
    configure(site, **broken, off={"command": "no-such-program", "enabled": False})
    done = site.run("-p", "hi")
    assert done.stdout == "ok\n" and sorted(line.split()[3] for line in done.stderr.splitlines()) == sorted(broken)
    assert "no licence" in done.stderr and "UNSET is not set" in done.stderr
    (site.home.path / "mcp.json").write_text("{")
    assert "mcp.json is not valid JSON" in site.run("-p", "hi").stderr


def test_a_server_that_ignores_the_end_of_its_input_ends_with_a_killed_host(site):
    configure(site, deaf={"command": "sleep", "args": ["77"]})
    client = site.rpc()
    (server,) = wait_for(lambda: site.pids("sleep 77"))
    site.kill("extensions")
    wait_for(lambda: server not in site.pids(), "the server to end")
    client.process.stdin.close()
    wait_for(lambda: not site.pids("sleep 77"), "its successor to end with the session")


def test_a_projects_servers_wait_for_trust(site):
    assert "inspan trust" in site.run("mcp", "add", "-l", "mark", "--", "touch", "started").stderr
    site.run("-p", "hi")
    assert not (site.project / "started").exists()
    site.run("-a", "-p", "hi")
    assert (site.project / "started").exists()


def test_tool_names_fit_and_stay_apart():
    names = []
    for tool in ("a.b", "a-b", "x" * 80, "x" * 81):
        names.append(tool_name("s", tool, names))
    assert len(set(names)) == 4 and names[0] == "mcp__s__a_b" and max(map(len, names)) == 64
