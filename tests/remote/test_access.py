"""Who gets in, and what each role can do there (rows M3 to M6). Everything listens on loopback."""

import importlib
import json
import os
import pkgutil
import socket
import time
from itertools import product
from typing import get_args

import pytest
import zmq
from msgspec.structs import replace
from zmq.utils import z85

import inspan.bus
from inspan.bus import VERSION
from inspan.bus.messages.commands import Command, DescribeFleet, Open, ReloadAccess, Resume
from inspan.bus.messages.store import Append, ListSessions, Load
from inspan.bus.messages.store_admin import Backup, Delete
from inspan.bus.messages.workers import Hello
from inspan.bus.model.caller import Caller
from inspan.bus.model.placement import RemoteMachine
from inspan.bus.remote.access import Role, Token, key_id, new_secret
from inspan.bus.remote.acl import kinds_allowed
from inspan.bus.remote.link import RemoteLink
from inspan.bus.transport.wire import Notification, Request
from inspan.common.errors import InspanError
from support.bus import BusHarness
from support.fleet import INSPAN, wait_for
from support.machines import Machine, executors, free_port, invite, obedient


@pytest.fixture
def bench():
    bench = BusHarness("")
    yield bench
    bench.close()


@pytest.fixture
def box(harness):
    wait_for(lambda: not executors(harness), "the last test's executors to be gone")
    harness.model.follow(obedient)
    return Machine(harness, f"box{harness.project.name.removeprefix('project')}")


def dial(bench, token, hub):
    return bench.keep(RemoteLink(bench.loop, Token.parse(token), hub, on_refused=bench.gone.append))


def is_open(address):
    host, _, port = address.partition(":")
    with socket.socket() as probe:
        return not probe.connect_ex((host, int(port)))


def test_a_fleet_listens_only_when_told_to_and_until_told_not_to(own_harness):
    own_harness.run("-p", "hi")
    assert "--listen" in own_harness.refused("invite") and own_harness.json("keys") == {
        "listen": None,
        "keys": [],
        "devices": [],
    }
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in own_harness.refused("invite", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert own_harness.json("keys") == {"listen": None, "keys": [], "devices": []}
    token = Token.parse(invite(own_harness))
    saved = own_harness.agent_dir.access
    assert is_open(token.address) and saved.stat().st_mode & 0o077 == 0
    assert z85.encode(token.secret).decode() not in str(json.loads(saved.read_text()))
    own_harness.run("revoke", "--all")
    wait_for(lambda: not is_open(token.address), "the port to close")


def test_a_listener_without_a_key_refuses_to_start(own_harness):
    address = f"127.0.0.1:{free_port()}"
    own_harness.agent_dir.access.write_text(json.dumps({"listen": address}))
    own_harness.run("-p", "hi")
    assert "lacks a key" in own_harness.run("logs").stdout and not is_open(address)


def test_a_peer_without_encryption_hears_nothing(harness):
    address = Token.parse(invite(harness)).address
    with zmq.Context.instance().socket(zmq.DEALER) as plain:
        plain.linger, plain.probe_router = 0, 1
        failures = plain.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        plain.connect(f"tcp://{address}")
        plain.send(b"store")
        assert failures.poll(30_000) and not plain.poll(0)
        plain.disable_monitor()
        failures.close()


def test_each_kind_of_bad_token_gets_its_own_message(harness, box):
    text = invite(harness)
    token = Token.parse(text)

    def refusal(given):
        return box.refused("executor", "--join", given if isinstance(given, str) else given.text)

    assert "not a whole" in refusal(text[:-3]) and "not a whole" in refusal("héllo")
    assert "Cannot read" in refusal("@nowhere")
    assert "expired" in refusal(replace(token, expires=int(time.time()) - 1))
    assert "revoked or unknown" in refusal(replace(token, secret=z85.decode(new_secret())))
    assert "not the fleet" in refusal(replace(token, fleet=z85.decode(zmq.curve_keypair()[0])))
    assert "--role executor" in refusal(invite(harness, "--role", "watch"))
    assert "--role frontend" in box.refused("ps", "--join", text)
    assert not executors(harness)
    (box.folder / "token").write_bytes(b"\xef\xbb\xbf" + text.encode() + b"\r\n\r\n")
    box.join("@token")


def test_another_version_is_told_so(harness, box):
    other = "import inspan.bus; inspan.bus.VERSION = '0.0.0'; from inspan.frontends.cli import main; main()"
    python = [os.path.join(os.path.dirname(INSPAN), "python"), "-c", other]
    process = box.start("executor", "--join", invite(harness), command=python)
    assert f"inspan {VERSION} and the one that joins it is 0.0.0" in process.communicate(timeout=30)[1].decode()
    assert process.returncode == 1


def test_revoking_or_expiry_ends_a_live_connection_and_disturbs_no_other(harness, box):
    staying = box.join(invite(harness))
    run = harness.start(
        "--on", f"{box.name}:{box.folder}", "-p", "echo x >> ran; until [ -e gate ]; do sleep 0.01; done"
    )
    wait_for((box.folder / "ran").exists)
    revoked = Machine(harness, "revoked").join(invite(harness, "doomed"))
    expiring = Machine(harness, "expiring").join(invite(harness, "--expires", "4s"))
    harness.run("revoke", "doomed")
    assert revoked.wait(30) == 1 and revoked.said.until("revoked")
    assert expiring.wait(30) == 1 and expiring.said.until("expired")
    (box.folder / "gate").touch()
    assert run.wait(30) == 0 and (box.folder / "ran").read_text() == "x\n" and staying.poll() is None
    assert "no key called" in harness.refused("revoke", "nobody")


def test_an_executors_key_can_neither_read_nor_prompt_nor_pose_as_another(harness, box, bench):
    harness.run("--session-id", "secret", "-p", "true")
    token = invite(harness)
    link, store = dial(bench, token, "coordinator"), dial(bench, token, "store")
    listing = store.ask(ListSessions())
    for request in (DescribeFleet(), Open("secret", Caller(b""), ""), Command("secret", "1", Caller(b""), Resume())):
        with pytest.raises(InspanError, match="may not"):
            bench.wait(link.ask(request))
    own = f"@{key_id(Token.parse(token).public)}.1"
    for hello in (
        Hello("gateway", own, f"{own}/1", 1, machine=RemoteMachine("a")),
        Hello("executor", own, f"{own}/1", 1),
        Hello("executor", "executor.0", "executor.0/1", 1, machine=RemoteMachine("a")),
        Hello("executor", own, "@0123456789abcdef.1/1", 1, machine=RemoteMachine("a")),
        Hello("executor", own, f"{own}/1", 1, machine=RemoteMachine("honest", key="someone else's")),
    ):
        link.send(hello)
    (joined,) = bench.until(lambda: executors(harness))
    assert joined["role"] == "executor@honest" and "key executor" in joined["load"]
    assert not listing.done() and harness.run("-p", "echo local").stdout.strip() == "local"


def test_a_watcher_reads_and_a_frontend_works_but_neither_gets_at_keys_or_the_log(harness, box, bench):
    harness.env["ONLY_HERE"] = "fleet side"
    harness.run("--session-id", "shared", "-p", "echo hello")
    watch, frontend = (invite(harness, "--role", role) for role in ("watch", "frontend"))
    assert "hello" in box.run("tail", "shared", "--join", watch).stdout
    assert "may not" in box.refused("send", "shared", "more", f"--join={watch}")
    answer = box.run("--join", frontend, "--session", "shared", "-p", "pwd; echo $MACHINE$ONLY_HERE").stdout
    assert answer.split("\n")[:2] == [str(harness.project), "fleet side"]
    assert "--on fleet:/path" in box.refused("--join", frontend, "--no-session", "-p", "pwd")
    fresh = box.run("--join", frontend, "--on", f"fleet:{harness.project}", "-p", "pwd; echo $MACHINE$ONLY_HERE")
    assert fresh.stdout.strip() == str(harness.project) and not (box.folder / "agent/inspan.db").exists()
    forbidden = [(frontend, "store", each) for each in (Load("shared"), Append("shared", "1", 9, [], False))]
    forbidden += [(frontend, "store", Backup(str(box.folder / "copy"))), (frontend, "coordinator", ReloadAccess())]
    for token, hub, request in (*forbidden, (watch, "store", Delete(("shared",)))):
        with pytest.raises(InspanError, match="may not"):
            bench.wait(dial(bench, token, hub).ask(request))


def test_every_right_names_a_real_message():
    for module in pkgutil.iter_modules(inspan.bus.__path__):
        importlib.import_module(f"inspan.bus.{module.name}")
    kinds = {kind.__name__.encode() for kind in (*Request.__subclasses__(), *Notification.__subclasses__())}
    for role, hub in product(get_args(Role), ("store", "coordinator")):
        assert kinds_allowed(role, hub) <= {*kinds, b"ok", b"failed"}
