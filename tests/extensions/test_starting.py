"""A host is forked by the supervisor, and must be no worse for it than a new interpreter."""

import resource
import signal
import socket
import subprocess
import sys

from inspan.actors.runtime import Actor
from inspan.bus.caller import Caller
from inspan.bus.extensions import HostOrder
from inspan.bus.home import Home
from inspan.bus.wire import encode
from support.fleet import PATIENCE, wait_for

HOST = "inspan extensions"


def marks(site):
    return list(site.home.run.glob("*.command"))


def test_what_multiprocessing_spawns_imports_nothing_from_the_project(site, extension, put):
    put(site.project / "signal.py", "open('imported', 'w')")
    path = extension("""
        import multiprocessing
        @ext.command("spawn")
        def spawn():
            child = multiprocessing.get_context("spawn").Process(target=int)
            child.start()
            child.join()
            return str(child.exitcode)
    """)
    assert site.run("-e", path, "-p", "/spawn").stderr == "0\n" and not (site.project / "imported").exists()


def test_asserts_hold_whatever_the_shell_says(own_site, extension):
    own_site.env["PYTHONOPTIMIZE"] = "1"
    path = extension('ext.command("look")(lambda: str(__debug__))')
    assert own_site.run("-e", path, "-p", "/look").stderr == "True\n"


def test_a_host_may_open_more_files_than_the_shell(own_site, extension):
    path = extension("""
        import resource
        ext.command("look")(lambda: str(resource.getrlimit(resource.RLIMIT_NOFILE)[0]))
    """)
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1000))}
    assert own_site.start("-e", path, "-p", "/look", **limited).communicate()[1] == b"1000\n"


def test_a_host_that_is_ordered_as_the_coordinator_dies_leaves_nothing(own_site, extension):
    site = own_site
    site.run("-p", "hi")
    before = set(site.home.run.iterdir())
    site.kill("fleet", signal.SIGSTOP)
    script = site.start("-e", extension(""), "-p", "hi")
    wait_for(lambda: marks(site), "the order")
    assert "extensions" not in [process["role"] for process in site.json("status")]  # it has no pid to show
    site.kill("coordinator")
    site.kill("fleet", signal.SIGCONT)
    assert script.communicate()[0] == b"ok\n"
    wait_for(lambda: not site.pids(HOST) and set(site.home.run.iterdir()) <= before, "all to be cleared away")
    assert "Traceback" not in site.home.log.read_text()


def test_a_host_leaves_if_its_supervisor_died_before_it_could_look(own_site):
    site, gone = own_site, subprocess.Popen(["true"])
    gone.wait()
    (site.home.run / "1-a.command").touch()
    order = HostOrder(str(site.home.path), "session", "host/1", gone.pid, "1-a.command", 5, "/", Caller(b""))
    host = site.start("-m", "inspan.actors.host", encode(order), command=[sys.executable], start_new_session=True)
    assert host.wait(PATIENCE) == -signal.SIGKILL


def test_more_orders_than_the_line_holds_all_reach_the_supervisor():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        actor, orders, heard = Actor(Home("/"), "coordinator.0", 1, ours.send), [b"%0500d" % n for n in range(999)], b""
        for order in orders:
            actor.start_host(order, id)
        while not heard.endswith(b"idle\n"):
            heard += theirs.recv(1 << 20)
            actor.beat()
    assert [line.split()[1] for line in heard.splitlines() if line != b"idle"] == orders


def test_a_managed_fleet_forks_its_hosts_too_and_leaves_no_signal_blocked(own_site, extension):
    own_site.start("serve")
    wait_for(lambda: own_site.pids("inspan coordinator"))
    path = extension("""
        import signal, sys
        blocked = lambda: signal.pthread_sigmask(signal.SIG_BLOCK, ())
        ext.command("look")(lambda: f"{'inspan.actors.supervisor' in sys.modules} {len(blocked())}")
    """)
    assert own_site.run("-e", path, "-p", "/look").stderr == "True 0\n"
