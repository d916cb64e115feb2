"""A fleet whose installation, version or files have gone stale is replaced, or goes on answering."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import inspan
from inspan.common.agent_dir import AgentDir
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, INSPAN, bash, is_alive, wait_for
from support.system import second_installation

CHECKOUT = Path(__file__).parents[2]
RELEASE = "674326d"  # 0.1.0


def start_gated_run(harness, *later):
    harness.model.play(call(bash(GATED)), *later)
    session = harness.run("--detach", "task").stdout.strip()
    harness.wait_until_held()
    return session


def test_a_fleet_whose_environment_was_removed_is_replaced(own_harness):
    harness = own_harness
    harness.command = second_installation(harness.root / "venv")
    harness.run("-p", "hi")
    (old,) = harness.pids("inspan store")
    shutil.rmtree(harness.root / "venv")
    harness.command = [INSPAN]
    harness.model.play(call(bash("echo ran")), say("ok"))
    harness.run("-p", "hi")
    assert harness.model.requests[-1].texts("tool")[0].strip() == "ran" and not is_alive(old)


def test_workers_whose_environment_was_removed_are_replaced(own_harness):
    harness = own_harness
    harness.run("status")
    harness.command = ["nice", *second_installation(harness.root / "venv")]
    harness.run("-p", "hi")
    (old,) = harness.pids("inspan workers")
    shutil.rmtree(harness.root / "venv")
    harness.command = ["nice", INSPAN]
    harness.model.play(call(bash("echo ran")), say("ok"))
    harness.run("-p", "hi")
    assert harness.model.requests[-1].texts("tool")[0].strip() == "ran"
    wait_for(lambda: not is_alive(old))


def reinstall(package):
    shutil.rmtree(package)
    shutil.copytree(inspan.__path__[0], package, copy_function=shutil.copy)


def move_head(package):
    git = ["git", "-C", package, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "Newer", "--allow-empty", "--no-gpg-sign", "--no-verify"], check=True)


@pytest.mark.parametrize("upgrade", [reinstall, move_head])
def test_a_run_goes_on_through_an_upgrade_in_place(own_harness, upgrade):
    harness = own_harness
    package = harness.root / "installed/inspan"
    shutil.copytree(inspan.__path__[0], package)
    move_head(package)
    harness.env["PYTHONPATH"] = str(package.parent)
    start_gated_run(harness, say("ok"))
    (old,) = harness.pids("inspan store")
    upgrade(package)
    assert len(harness.json("ps")) == 1 and not is_alive(old)
    harness.release()
    wait_for(lambda: not harness.json("ps"))
    assert harness.model.requests[-1].texts("tool")[0].strip() == "finished"
    assert (harness.project / "ran").read_text() == "run\n"


@pytest.mark.skipif(sys.platform != "linux", reason="that release does not start on macOS")
def test_a_run_of_the_released_version_can_be_listed_followed_and_stopped(own_harness):
    harness = own_harness
    archive = subprocess.run(["git", "archive", RELEASE], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history")
    (harness.root / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", harness.root / "release"], input=archive.stdout, check=True)
    harness.env["PYTHONPATH"] = str(harness.root / "release/src")
    session = start_gated_run(harness, say("new"))
    (old,) = harness.pids("inspan store")
    del harness.env["PYTHONPATH"]

    assert [(row["id"], row["state"]) for row in harness.json("ps")] == [(session, "working")]
    assert [row["id"] for row in harness.json("sessions")] == [session]
    assert old in [process["pid"] for process in harness.json("status")]
    assert "until [ -e gate ]" in harness.run("tail", session).stdout
    assert "`inspan ps`" in harness.refused("-p", "hi")
    assert harness.run("stop").stdout.startswith("Stopped")
    wait_for(lambda: not harness.json("ps"))
    assert harness.run("--session", session, "-p", "hi").stdout == "new\n" and not is_alive(old)


@pytest.mark.parametrize("folder", ["agent", "long" * 30], ids=["beside the database", "in /tmp"])
def test_removed_sockets_are_made_again(own_harness, folder):
    harness = own_harness
    harness.agent_dir = AgentDir(harness.root / folder)
    harness.enter()
    session = start_gated_run(harness)
    before = harness.pids("inspan ")
    for socket in harness.agent_dir.sockets.glob("*.sock"):
        socket.unlink()
    if harness.agent_dir.sockets != harness.agent_dir.run:
        harness.agent_dir.sockets.rmdir()
    assert [row["id"] for row in harness.json("ps")] == [session] and harness.pids("inspan ") == before
    assert harness.run("stop").stdout.startswith("Stopped")


def test_a_fleet_whose_locks_were_removed_leaves_to_the_next(own_harness):
    harness = own_harness
    harness.run("-p", "hi")
    old = harness.pids()
    for path in harness.agent_dir.run.iterdir():
        path.unlink()
    assert harness.run("-c", "-p", "hi").stdout == "ok\n"
    wait_for(lambda: not any(map(is_alive, old)))
    assert harness.run("-c", "-p", "hi").stdout == "ok\n"
