import signal
import stat
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import zmq

from inspan.actors.supervision.supervisor import restart_delay
from inspan.common.agent_dir import AgentDir
from inspan.frontends.testing.scripted_model import call, say
from inspan.runtime.fleet_control import ROLES
from support.fleet import GATED, Lines, bash, wait_for
from support.system import UNSHARE, needs_namespaces

CHECKOUT = Path(__file__).parents[2]


def roles(harness):
    return Counter(process["role"] for process in harness.json("status"))


def honcho(harness, *options):
    harness.env["PATH"] = f"{Path(sys.executable).parent}:{harness.env['PATH']}"
    return harness.start("start", *options, command=["honcho"], cwd=CHECKOUT, stdout=subprocess.DEVNULL)


def test_twenty_commands_at_once_get_one_fleet(own_harness):
    scripts = [own_harness.start("-p", "hi") for _ in range(20)]
    assert [script.communicate() for script in scripts] == [(b"ok\n", b"")] * 20
    assert roles(own_harness) == dict.fromkeys(ROLES, 1) and len(own_harness.pids()) == 6
    assert own_harness.run("logs").stdout.count("started") == 5


def test_the_agent_directory_is_private(own_harness):
    own_harness.agent_dir.path.chmod(0o755)
    own_harness.run("-p", "hi")
    private = (
        own_harness.agent_dir.path,
        own_harness.agent_dir.run,
        own_harness.agent_dir.database,
        own_harness.agent_dir.log,
    )
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private)


def test_down_ends_everything_and_an_open_frontend_does_not_undo_it(own_harness):
    client = own_harness.rpc()
    own_harness.hold(client)
    assert own_harness.run("down").stdout == "The fleet has stopped.\n"
    assert client.process.wait() == 1 and b"fleet was stopped" in client.process.stderr.read()
    assert not own_harness.pids() and own_harness.run("down").stdout == "No fleet is running.\n"


def test_an_idle_fleet_exits_but_not_while_a_run_goes_on(own_harness):
    own_harness.configure(fleetIdleSeconds=1)
    own_harness.model.play(call(bash("sleep 4; touch survived")), say("ok"))
    own_harness.run("--detach", "task")
    wait_for(lambda: not own_harness.pids())
    assert (own_harness.project / "survived").exists() and len(own_harness.model.requests) == 2


def test_honcho_takes_over_in_the_middle_of_a_detached_run(own_harness):
    harness = own_harness
    harness.env["FLAVOUR"] = "kept"
    harness.model.play(call(bash(GATED)), call(bash("echo $FLAVOUR")), say("ok"))
    harness.run("--detach", "task")
    harness.wait_until_held()
    del harness.env["FLAVOUR"]
    old = {process["role"]: process["pid"] for process in harness.json("status")}
    manager = honcho(harness, "-c", "executor=4")
    wait_for(lambda: old["coordinator"] not in harness.pids() and roles(harness)["executor"] == 5)
    harness.release()
    wait_for(lambda: len(harness.model.requests) == 3)
    assert [text.strip() for text in harness.model.requests[-1].texts("tool")] == ["finished", "kept"]
    wait_for(lambda: not set(old.values()) & set(harness.pids()))
    harness.kill("store")
    assert harness.run("--session-id", "x", "--mode", "json", "hi").stdout and manager.poll() is None
    manager.send_signal(signal.SIGINT)
    manager.wait()
    wait_for(lambda: not harness.pids())


def test_an_executor_that_still_drains_is_not_taken_for_the_next_fleets(own_harness):
    harness = own_harness
    client = harness.rpc()
    harness.hold(client, say("ok"))
    (draining,) = harness.pids("inspan executor")
    manager = honcho(harness)
    wait_for(lambda: len(harness.pids("inspan executor")) == 2 and roles(harness)["executor"] == 2)
    manager.terminate()
    manager.wait()
    wait_for(lambda: roles(harness)["executor"] == 2)
    assert draining in harness.pids()
    harness.release()
    client.until("agent_settled")
    assert harness.model.requests[-1].texts("tool")[0].strip() == "finished"


def test_the_demo_leaves_nothing_behind(own_harness):
    own_harness.env["TMPDIR"] = str(own_harness.project)
    output = own_harness.run("demo").stdout
    assert "scripted" in output and output.index("FAILED") < output.index("  OK") < output.index("and passes")
    assert "app.json has a merge conflict" in output and output.count("Committed") == 3
    assert (
        not own_harness.pids()
        and not list(own_harness.project.iterdir())
        and not own_harness.agent_dir.database.exists()
    )


def test_an_agent_directory_whose_name_is_not_text_is_refused(own_harness):
    own_harness.env["INSPAN_DIR"] = f"{own_harness.root}/caf\udce9"
    assert "is not UTF-8; set INSPAN_DIR" in own_harness.refused("-p", "hi") and not own_harness.pids()


def test_a_long_agent_directory_gets_a_short_socket_path(own_harness):
    settings = own_harness.agent_dir.settings
    models = own_harness.agent_dir.models
    own_harness.agent_dir = AgentDir(own_harness.root / ("long" * 30))
    own_harness.agent_dir.prepare()
    settings.rename(own_harness.agent_dir.settings)
    models.rename(own_harness.agent_dir.models)
    assert own_harness.run("--agent-dir", own_harness.agent_dir.path, "-p", "hi").stdout == "ok\n"


@pytest.mark.parametrize("hub", ["store", "coordinator"])
def test_malformed_messages_are_logged_and_dropped(own_harness, hub):
    before = own_harness.json("status")
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.rcvtimeo = 30_000
        socket.linger = 0
        socket.connect(own_harness.agent_dir.endpoint(hub))
        socket.send(b"")
        header = b" ".join(socket.recv().split()[:2])
        for frames in ([b"\xff" * 300], [b"a", b"b"], [b"99 x Open 1\n{}"], [b"%b Hello 0\n[" % header]):
            socket.send_multipart(frames)
        socket.send(b'%b Append 7\n{"session": 5}' % header)
        while b" failed 7\n" not in socket.recv():
            pass
    assert [p["pid"] for p in own_harness.json("status")] == [p["pid"] for p in before]
    assert own_harness.run("logs").stdout.count("dropped a malformed") == 5


def other_version(harness, version):
    patched = f"import inspan.bus; inspan.bus.VERSION = '{version}'; from inspan.frontends.cli import main; main()"
    return [sys.executable, "-c", patched]


def test_an_older_fleet_is_replaced_only_when_idle(own_harness):
    harness = own_harness
    current = own_harness.command
    harness.command = other_version(harness, "0.0.1")
    harness.model.play(call(bash(GATED)), say("ok"), say("new"))
    harness.run("--detach", "task")
    harness.wait_until_held()
    old = harness.pids("inspan store")
    tail = Lines(harness.start("tail", "-f").stdout)
    tail.until("● bash")
    harness.command = current
    assert old[0] in [process["pid"] for process in harness.json("status")]
    harness.release()
    tail.until("· done")
    harness.leave()
    assert harness.run("-p", "hi").stdout == "new\n" and harness.pids("inspan store") != old


@needs_namespaces
def test_a_frontend_that_sees_another_folder_at_the_projects_path_is_refused(own_harness):
    own_harness.run("status")
    cover = 'mount -t tmpfs none "$PWD" && cd "$PWD" && exec "$@"'
    own_harness.command = [*UNSHARE, "--mount", "sh", "-c", cover, "sh", *own_harness.command]
    assert "mount namespace" in own_harness.refused("-p", "hi")


def test_restarts_back_off_within_a_bound():
    delays = [restart_delay(deaths) for deaths in range(2000)]
    assert delays == sorted(delays) and delays[0] == 0 and 1 < delays[-1] <= 10


def test_an_actor_that_cannot_start_is_named_instead_of_waited_for(own_harness):
    broken = "import sys; sys.modules['inspan.actors.executor'] = None; from inspan.frontends.cli import main; main()"
    own_harness.command = [sys.executable, "-c", broken]
    assert "has no executor" in own_harness.refused("-p", "hi")
    assert "ModuleNotFoundError" in own_harness.agent_dir.log.read_text() and not own_harness.model.requests
