"""Three machines in network namespaces, each blind to the others' folders. One of them is reached by a real sshd."""

import os
import signal
from collections import Counter

import pytest
from msgspec.structs import replace
from zmq.utils import z85

from inspan.bus.remote.access import Token, new_secret
from inspan.frontends.testing.scripted_model import call, say
from support.fleet import GATED, Lines, bash, files_named, wait_for
from support.machines import FLEET_IP, Network, executors, git, make_checkout, obedient


@pytest.fixture
def network():
    with Network() as network:
        harness = network.harness
        make_checkout(harness.project)
        harness.model.follow(obedient)
        network.token = harness.run("invite", "--listen", f"{FLEET_IP}:7433").stdout.strip()
        yield network


def show(harness, name):
    (branch,) = git(harness.project, "branch", "--list", "inspan/*").split()
    return git(harness.project, "show", f"{branch}:{name}")


def held_in(machine):
    return wait_for(lambda: files_named("ran", machine.folder), "the command to start")[0].parent


def test_a_batch_of_24_is_spread_over_three_machines_and_a_stranger_is_refused(network):
    harness = network.harness
    one, two, three = map(network.add, ("one", "two", "three"))
    stranger = replace(Token.parse(network.token), secret=z85.decode(new_secret()))
    assert "refused" in one.refused("executor", "--join", stranger.text)
    for machine in (one, two):
        machine.join(network.token, "--capacity", "2", "--label", "pool")
    over_ssh = ("executor", "--ssh", three.ip, "--ssh-command", network.sshd(three))
    assert "--remote-command" in harness.run(*over_ssh, "--remote-command", "no-such-program", status=1).stderr
    tunnel = harness.start(*over_ssh, "--remote-command", harness.command[-1], "--name=three", "--capacity=2", "-lpool")
    said = Lines(tunnel.stderr)
    said.until("Joined")
    os.kill(next(each["pid"] for each in executors(harness) if "three" in each["role"]), signal.SIGKILL)
    assert "starting another" in said.until("Joined")
    wait_for(lambda: len(executors(harness)) == 3)

    (harness.project / "README").write_text("uncommitted\n")
    task = "test ! -e {} && echo {} $MACHINE $(cat README) > out-{}\n"
    (harness.root / "tasks").write_text("".join(task.format(harness.project, number, number) for number in range(24)))
    rows = harness.json("batch", harness.root / "tasks", "--on", "pool")
    for number, row in enumerate(rows):
        assert git(harness.project, "diff", "--name-only", "main", row["branch"]).split() == [f"out-{number}"]
        assert git(harness.project, "show", f"{row['branch']}:out-{number}") == f"{number} {row['host']} uncommitted\n"
    spread = Counter(row["host"] for row in rows)
    assert len(rows) == 24 and len(spread) == 3 and min(spread.values()) >= 2
    tunnel.terminate()
    assert tunnel.wait(30) == 0


def test_a_partition_in_the_middle_of_a_call_heals_and_the_command_runs_once(network):
    harness, one = network.harness, network.add("one")
    one.join(network.token)
    run = harness.start("--on", "one", "-p", f"{GATED}; touch done")
    work = held_in(one)
    network.unplug(one)
    (work / "gate").touch()
    wait_for((work / "done").exists)
    Lines(run.stderr).until("waiting for one to come back")
    network.plug_in(one)
    assert run.wait(30) == 0 and run.stdout.read().strip() == b"finished"
    assert show(harness, "ran") == "run\n" and len(harness.model.requests) == 2


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_lost_machines_task_is_finished_elsewhere_and_it_cannot_write_afterwards(network, comes_back):
    harness, one, two = network.harness, network.add("one"), network.add("two")
    harness.configure(executorLostSeconds=1)
    one.join(network.token)
    lost = f"echo lost > second; {GATED}"
    harness.model.play(
        call(bash("echo $MACHINE > first")), call(bash(lost)), call(bash("echo $MACHINE >> second")), say("ok")
    )
    run = harness.start("--on", "any", "-p", "go")
    held_in(one)
    two.join(network.token)
    network.unplug(one) if comes_back else network.cut_the_power(one)
    assert run.wait(40) == 0 and (show(harness, "first"), show(harness, "second")) == ("one\n", "two\n")
    note = harness.model.requests[2].texts("user")[-1]
    assert "missing" in note and lost in note and "> first" not in note
    if comes_back:
        log = harness.run("tail", "--json").stdout
        network.plug_in(one)
        wait_for(lambda: not harness.pids("/bin/bash -c echo lost"), "its command to be ended")
        assert len(executors(harness)) == 2 and show(harness, "second") == "two\n"
        assert harness.run("tail", "--json").stdout == log
