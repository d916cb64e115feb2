"""Times other machines, sandboxes and snapshots through the real command: `python bench/remote.py [WORKLOAD...]`.

The executors run on loopback, with CURVE. A turn is timed from one request to the next, and the model answers at once
unless a line says otherwise.
"""

import socket
import statistics
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from inspan.frontends.scripted import Received, Response, call, say
from support.fleet import Site, bash
from support.hosts import Machine, free_port, git, invite, make_checkout, obedient

READ, ECHO = ("read", {"path": "README"}), bash("echo hi")
WRITE, TOUCH = ("write", {"path": "out", "content": "hi"}), bash("echo more >> out")


def report(name: str, value: float, unit: str = "ms", beside: str = "") -> None:
    print(f"{name:58}{value:9.2f} {unit:3} {beside}", flush=True)


def timed(site: Site, *arguments: object) -> float:
    began = time.perf_counter()
    site.run(*arguments)
    return (time.perf_counter() - began) * 1000


def prompt(site: Site, command: str, *flags: str) -> float:
    site.model.follow(obedient)
    return statistics.median(timed(site, *flags, "-p", command) for _ in range(5))


def turn(site: Site, tool: tuple[str, dict], *flags: str, turns: int = 200, thinking: float = 0) -> float:
    def script(_: Received) -> Response:
        gaps.append(time.perf_counter() - answered[0])
        time.sleep(thinking)
        answered[0] = time.perf_counter()
        return call(tool) if len(gaps) <= turns else say("done")

    gaps, answered = [], [0.0]
    site.model.follow(script)
    site.run(*flags, "-p", "go")
    return statistics.median(gaps[1:]) * 1000


def delayed(port: int, seconds: float) -> int:
    """A port that passes everything on to `port`, that much later in each direction."""

    def copy(source: socket.socket, target: socket.socket) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(seconds)
                target.sendall(data)

    def accept() -> None:
        near, far = server.accept()[0], socket.create_connection(("127.0.0.1", port))
        for ends in ((near, far), (far, near)):
            threading.Thread(target=copy, args=ends, daemon=True).start()

    server = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=accept, daemon=True).start()
    return server.getsockname()[1]


def calls(site: Site) -> None:
    make_checkout(site.project)
    port = free_port()
    Machine(site, "near").join(site.run("invite", "--listen", f"127.0.0.1:{port}").stdout.strip())
    Machine(site, "far").join(invite(site, "--address", f"127.0.0.1:{delayed(port, 0.025)}"))
    places = {
        "another machine": ("--on", f"near:{site.project}"),
        "a sandbox": ("--sandbox",),
        "a travelling workspace": ("--on", "near"),
    }
    for name, tool in (("read", READ), ("bash", ECHO)):
        for place, flags in places.items():
            pairs = [(turn(site, tool, turns=100), turn(site, tool, *flags, turns=100)) for _ in range(3)]
            here, there = map(statistics.median, zip(*pairs, strict=True))
            report(f"turn with {name}, added by {place}", there - here, beside=f"to {here:.2f}")
    far = turn(site, READ, "--on", f"far:{site.project}", turns=30, thinking=0.1)
    report("turn with read, over a round trip of 50 ms", far)
    for place, flags in {"here": (), **places}.items():
        report(f"one prompt with a command, {place}", prompt(site, "true", *flags))


def scale(site: Site) -> None:
    """Each executor has room for one workspace, and four tasks that each wait for three seconds."""
    make_checkout(site.project)
    site.model.follow(obedient)
    token, rates, joined = invite(site), {}, 0
    for count in (1, 16):
        for number in range(joined, joined := count):
            Machine(site, f"machine{number}").join(token, "--capacity", "1")
        (tasks := site.root / f"tasks{count}").write_text(
            "".join(f"sleep 3; echo {n} > out\n" for n in range(4 * count))
        )
        rates[count] = 4 * count * 60_000 / timed(site, "batch", tasks, "--on", "any")
        report(f"tasks a minute, {count} executors", rates[count], "", f"{rates[count] / rates[1]:.1f}x")


def snapshots(site: Site) -> None:
    for size in (100, 20_000):
        site.enter()
        for number in range(size):
            (folder := site.project / f"d{number // 50}").mkdir(exist_ok=True)
            (folder / f"f{number}.py").write_text(f"value = {number}\n" * 200)
        make_checkout(site.project)
        git(site.project, "gc", "-q")
        site.model.follow(obedient)
        site.run("--no-session", "-p", "true")
        report(f"{size} files: first prompt with a command", timed(site, "-p", "touch first"))
        time.sleep(1)
        figures: dict[str, Callable[[], float]] = {
            "prompt with a command": lambda: (site.model.follow(obedient), timed(site, "-p", "echo more >> out"))[1],
            "turn with write": lambda: turn(site, WRITE),
            "turn with bash": lambda: turn(site, TOUCH),
            "turn with bash, model takes 0.5 s": lambda: turn(site, TOUCH, turns=6, thinking=0.5),
        }
        for name, figure in figures.items():
            site.configure(snapshots={"enabled": False})
            without = figure()
            site.configure()
            report(f"{size} files: {name}", figure(), beside=f"{without:.2f} without snapshots")
        report(f"{size} files: rewind", timed(site, "rewind", "--yes"))
        site.model.follow(obedient)
        report(f"{size} files: prompt in a worktree", timed(site, "--worktree", "-p", "touch made"))
        report(f"{size} files: apply", timed(site, "apply"))


WORKLOADS = {"calls": calls, "scale": scale, "snapshots": snapshots}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or WORKLOADS:
        with Site() as fresh:
            WORKLOADS[chosen](fresh)
