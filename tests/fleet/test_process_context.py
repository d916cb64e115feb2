"""Work runs with the priority, limits and namespaces of the shell that prompted it, whoever started the fleet."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from inspan.common.process_context import cgroup_limits
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, INSPAN, bash, is_alive, wait_for
from support.machines import make_checkout
from support.system import UNSHARE, linux_only, needs_namespaces

PROBE = "echo nice $(ps -o nice= -p $$) core $(ulimit -Hc) stack $(ulimit -Hs) cpus $(nproc 2>/dev/null)"
LIMITED = ["nice", "-n", "7", "bash", "-c", 'ulimit -c 0 -s 4096; exec "$@"', "limited"]
if sys.platform == "linux":
    LIMITED += ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
EXTENSION = f"""
import subprocess
from inspan.extension import Extension
ext = Extension()
ext.command("probe")(lambda: subprocess.check_output(["bash", "-c", {PROBE!r}], text=True).strip())
"""


def in_shell(prefix, command=PROBE):
    return subprocess.check_output([*prefix, "bash", "-c", command], text=True).strip()


def in_tool(harness, prefix, *arguments, command=PROBE):
    harness.command = [*prefix, INSPAN]
    harness.model.play(call(bash(command)), say("ok"))
    harness.run(*arguments, "-p", "probe")
    return harness.model.requests[-1].texts("tool")[-1].strip()


@pytest.mark.parametrize(("first", "second"), [(LIMITED, []), ([], LIMITED)], ids=["limited first", "limited second"])
def test_tools_hosts_and_key_commands_get_their_own_callers_limits(own_harness, first, second):
    harness = own_harness
    assert in_shell(first) != in_shell(second)
    (harness.root / "probe.py").write_text(EXTENSION)
    (harness.root / "key.sh").write_text(f"{PROBE} > {harness.root}/key-context; echo a-key-from-a-command")
    models = json.loads(harness.agent_dir.models.read_text())
    models["providers"]["test"]["apiKey"] = f"!bash {harness.root}/key.sh"
    harness.agent_dir.models.write_text(json.dumps(models))

    harness.command = [*first, INSPAN]
    harness.rpc().ask("get_state")  # an attached session keeps the first caller's fleet from being replaced
    for prefix in (first, second, first):
        assert in_tool(harness, prefix, "--session-id", "shared", "-e", harness.root / "probe.py") == in_shell(prefix)
        assert (harness.root / "key-context").read_text().strip() == in_shell(prefix)
        assert harness.run("--session-id", "shared", "-p", "/probe").stderr.strip() == in_shell(prefix)
    harness.command = [*second, INSPAN]
    assert harness.rpc().ask("bash", command=PROBE)["output"].strip() == in_shell(second)
    assert len(harness.pids("inspan workers")) == 1

    harness.leave()
    harness.run("down")
    assert not harness.pids()


def test_a_limited_fleet_that_nobody_uses_is_replaced_by_a_caller_with_more_room(own_harness):
    in_tool(own_harness, LIMITED)
    (limited,) = own_harness.pids("inspan store")
    assert in_tool(own_harness, []) == in_shell([]) and not is_alive(limited)
    (unlimited,) = own_harness.pids("inspan store")
    assert os.getpriority(os.PRIO_PROCESS, unlimited) == os.getpriority(os.PRIO_PROCESS, 0)
    assert in_tool(own_harness, LIMITED) == in_shell(LIMITED) and is_alive(unlimited)


def test_a_worktree_follows_its_session_to_another_caller(own_harness):
    make_checkout(own_harness.project, text="one\n")
    in_tool(own_harness, [], "--session-id", "mine", "--worktree", command="echo made > made")
    seen = in_tool(own_harness, LIMITED, "--session-id", "mine", command=f"cat made; {PROBE}")
    assert seen == f"made\n{in_shell(LIMITED)}"


def test_a_detached_run_keeps_its_context_through_restarts(own_harness):
    harness = own_harness
    harness.run("status")
    harness.command = [*LIMITED, INSPAN]
    harness.model.play(call(bash(GATED)), call(bash(PROBE)), say("ok"))
    harness.run("--detach", "task")
    harness.wait_until_held()
    harness.kill("coordinator")
    harness.kill("executor")
    wait_for(lambda: len(harness.model.requests) == 3)
    assert harness.model.requests[-1].texts("tool")[-1].strip() == in_shell(LIMITED)


def test_a_run_whose_workers_are_gone_waits_rather_than_use_the_fleets(own_harness):
    harness = own_harness
    harness.run("status")
    harness.command = [*LIMITED, INSPAN]
    harness.model.play(call(bash(GATED)), say("went on"))
    session = harness.run("--detach", "task").stdout.strip()
    harness.wait_until_held()
    harness.kill("workers")
    harness.command = [INSPAN]
    wait_for(lambda: "waiting for workers" in harness.run("ps").stdout)
    assert len(harness.model.requests) == 1
    harness.command = [*LIMITED, INSPAN]
    assert harness.run("--session", session, "-p").stdout == "went on\n"


def test_a_detached_run_keeps_its_context_when_a_managed_fleet_takes_over(own_harness):
    harness = own_harness
    harness.command = [*LIMITED, INSPAN]
    harness.model.play(call(bash(GATED)), call(bash(PROBE)), say("ok"))
    harness.run("--detach", "task")
    harness.wait_until_held()
    (coordinator,) = harness.pids("inspan coordinator")
    harness.start("serve", command=[INSPAN])
    wait_for(lambda: not is_alive(coordinator))
    harness.release()
    wait_for(lambda: len(harness.model.requests) == 3)
    assert harness.model.requests[-1].texts("tool")[-1].strip() == in_shell(LIMITED)


def test_workers_start_only_when_needed_and_only_the_latest_stay(own_harness):
    harness = own_harness
    harness.configure(fleetIdleSeconds=1)
    harness.rpc().prompt("keeps the fleet running")
    harness.command = [*LIMITED, INSPAN]
    harness.run("ps")
    assert not harness.pids("inspan workers")
    harness.run("--no-session", "-p", "hi")
    (oldest,) = harness.pids("inspan workers")
    for level in "1234":
        harness.command = ["nice", "-n", level, INSPAN]
        harness.run("--no-session", "-p", "hi")
    wait_for(lambda: not is_alive(oldest))
    assert len(harness.pids("inspan workers")) == 4
    harness.leave()
    wait_for(lambda: not harness.pids())


def test_a_launched_host_ends_with_the_coordinator(own_harness):
    harness = own_harness
    harness.run("status")
    (harness.root / "probe.py").write_text(EXTENSION)
    harness.command = [*LIMITED, INSPAN]
    harness.rpc("-e", str(harness.root / "probe.py")).ask("get_state")
    (host,) = harness.pids("inspan extensions")
    os.kill(host, signal.SIGSTOP)
    harness.kill("coordinator")
    wait_for(lambda: not is_alive(host))


@needs_namespaces
@pytest.mark.parametrize("kind", ["uts", "pid", "mount"])
def test_tools_run_in_their_callers_namespace(own_harness, kind):
    own_harness.run("status")
    link = f"readlink /proc/self/ns/{kind.replace('mount', 'mnt')}"
    prefix = [*UNSHARE, f"--{kind}", "--fork", "sh", "-c", f'{link} > expected; exec "$@"', "sh"]
    assert in_tool(own_harness, prefix, command=link) == (own_harness.project / "expected").read_text().strip()


@needs_namespaces
def test_a_fleet_started_without_a_network_serves_a_caller_that_has_one(own_harness):
    own_harness.command = [*UNSHARE, "--net", INSPAN]
    own_harness.run("status")
    assert in_tool(own_harness, [], command="echo reached") == "reached"


@linux_only
@pytest.mark.skipif(os.getuid() != 0 or not shutil.which("setpriv"), reason="only root can change its groups")
def test_tools_get_their_callers_groups(own_harness):
    assert "4242" in in_tool(own_harness, ["setpriv", "--groups=4242"], command="id -G")
    assert in_tool(own_harness, [], command="id -G") == in_shell([], "id -G")


def test_the_first_callers_temporary_folder_may_go(own_harness):
    harness = own_harness
    make_checkout(harness.project, text="one\n")
    (harness.root / "probe.py").write_text(
        f"{EXTENSION}\nimport tempfile\next.command('tmp')(lambda: tempfile.mkdtemp())"
    )
    for name in ("first", "second"):
        (folder := harness.root / name).mkdir()
        harness.env["TMPDIR"] = str(folder)
        assert in_tool(harness, [], "--worktree", command="echo $TMPDIR") == str(folder)
        assert Path(harness.run("-e", harness.root / "probe.py", "-p", "/tmp").stderr.strip()).parent == folder
        in_tool(harness, [], command="echo two >> text")
        harness.run("rewind", "--yes")
        assert (harness.project / "text").read_text() == "one\n"
        shutil.rmtree(folder)


def test_only_a_control_group_that_sets_a_limit_counts(tmp_path):
    for group, memory in (("user", "max"), ("user/tab1", "max"), ("user/tab2", "max"), ("jail", "4096")):
        (tmp_path / group).mkdir()
        (tmp_path / group / "memory.max").write_text(f"{memory}\n")
    groups = "user/tab1", "user/tab2", "jail/inner"
    tab1, tab2, jailed = (cgroup_limits(f"0::/{group}\n", str(tmp_path)) for group in groups)
    assert tab1 == tab2 != jailed


def test_a_key_command_runs_one_at_a_time_across_gateways_and_extension_hosts(own_harness):
    harness = own_harness
    command = (
        f"cd {harness.root}; mkdir running || touch overlapped; sleep 0.3; rmdir running; echo a-key-from-a-command"
    )
    harness.rpc().ask("get_state")  # an attached session keeps the first caller's fleet from being replaced
    harness.command = [*LIMITED, INSPAN]
    harness.run("-p", "hi")
    models = json.loads(harness.agent_dir.models.read_text())
    models["providers"]["test"]["apiKey"] = f"!{command}"
    harness.agent_dir.models.write_text(json.dumps(models))
    extension = harness.root / "secret.py"
    handler = f'async def secret(ctx):\n    return (await ctx.secret({command!r}, "a key")).upper()'  # or it is masked
    extension.write_text(f'{EXTENSION}@ext.command("secret")\n{handler}')

    scripts = []
    for prefix, arguments in (([], ["hi"]), (LIMITED, ["hi"]), ([], ["-e", extension, "/secret"])):
        harness.command = [*prefix, INSPAN]
        scripts.append(harness.start("-p", *arguments))
    assert [b"".join(script.communicate()) for script in scripts] == [b"ok\n", b"ok\n", b"A-KEY-FROM-A-COMMAND\n"]
    assert len(harness.pids("inspan gateway")) == 2
    assert not (harness.root / "overlapped").exists()
