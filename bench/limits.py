"""How cost grows with input below each limit, and what a refusal past it takes.

python bench/limits.py [WORD]    only the rows that have WORD in their names
"""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from inspan.frontends.scripted import Response, call, chunk, ending, say
from support.fleet import INSPAN, Site, bash

MIB = 1 << 20
CAPPED = ["prlimit", f"--data={2 << 30}", INSPAN]
Work = Callable[[], object]


def words(size: int) -> str:
    return "some words\n" * (size // 11)


def piped_prompt(site: Any, size: int) -> Work:
    return lambda: site.run("-p", stdin=words(size), status=None)


def rpc_line(site: Any, size: int) -> Work:
    client = site.rpc()
    client.ask("get_state")
    return lambda: client.prompt(words(size))


def streamed(site: Any, parts: Any) -> Work:
    site.model.play(Response(parts))
    return lambda: site.run("-p", "go", status=None)


def reply_pieces(site: Any, count: int) -> Work:
    return streamed(site, [chunk({"content": "word "}) * count, ending()])


def reasoning_fragments(site: Any, count: int) -> Work:
    fragment = {"type": "reasoning.text", "index": 0, "text": "word "}
    return streamed(site, [chunk({"reasoning_details": [fragment]}) * count, chunk({"content": "ok"}), ending()])


def called(site: Any, *calls: Any) -> Work:
    site.model.play(call(*calls), say("ok"))
    return lambda: site.run("-p", "go")


def queued_during_turns(site: Any, size: int) -> Work:
    client = site.rpc()
    site.hold(client, *[call(("read", {"path": "ran"}))] * 100, say("ok"), say("ok"))
    client.ask("follow_up", message=words(size))
    return lambda: (site.release(), client.until("agent_settled"))


def queued_messages(site: Any, count: int) -> Work:
    client = site.rpc()
    client.ask("get_state")

    def queue() -> None:
        for _ in range(count):
            client.ask("follow_up", message=words(100))
            client.until("queue_update")

    return queue


def imported_line(site: Any, size: int) -> Work:
    header = {"type": "session", "version": 3, "id": os.urandom(4).hex()}
    entry = {"type": "message", "id": "a", "parentId": None, "message": {"role": "user", "content": words(size)}}
    (site.project / "file.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(entry)}\n")
    return lambda: site.run("import", "file.jsonl")


def config_keys(site: Any, count: int) -> Work:
    site.configure(**{f"key{number}": [number] for number in range(count)})
    return lambda: site.run("-p", "go")


GROWTH: list[tuple[str, Callable[[Any, int], Work], int]] = [
    ("piped prompt, bytes", piped_prompt, 3 * MIB),
    ("RPC line, bytes", rpc_line, 3 * MIB),
    ("reply, pieces", reply_pieces, 30_000),
    ("reasoning, fragments", reasoning_fragments, 20_000),
    ("arguments, bytes", lambda site, size: called(site, ("write", {"path": "a", "content": words(size)})), MIB),
    ("calls in a reply", lambda site, count: called(site, *[("read", {"path": "none"})] * count), 25),
    ("commands in a reply", lambda site, count: called(site, *[bash("seq 500")] * count), 25),
    ("command output, bytes", lambda site, size: called(site, bash(f"yes | head -c {size}")), 30 * MIB),
    ("100 turns beside a queued message, bytes", queued_during_turns, 2 * MIB),
    ("queued messages", queued_messages, 100),
    ("imported line, bytes", imported_line, 10 * MIB),
    ("settings, keys", config_keys, 10_000),
]
REFUSALS: list[tuple[str, Callable[[Any], Work]]] = [
    ("endless @file", lambda site: lambda: site.refused("-p", "@/dev/zero")),
    ("endless import", lambda site: lambda: site.refused("import", "/dev/zero")),
    ("endless reply", lambda site: streamed(site, repeat(chunk({"content": words(1000)}) * 100))),
    ("endless event", lambda site: streamed(site, repeat(b"x" * MIB))),
]


def measure(prepare: Callable[..., Work], *size: int) -> tuple[float, int]:
    """Seconds on a warm fleet of its own, and the most memory that any of its processes has held, in MiB."""
    with Site(CAPPED) as site:
        site.env["TMPDIR"] = str(site.root)
        site.offer(contextWindow=10**8)
        site.run("-p", "warm")
        work, began = prepare(site, *size), time.perf_counter()
        work()
        seconds, peak = time.perf_counter() - began, 0
        for pid in site.pids():
            with suppress(OSError, IndexError):
                peak = max(peak, int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]))
        return seconds, peak >> 10


def main(word: str = "") -> None:
    print(f"{'':42}{'size':>12}{'ms':>8}{'ms at 10x':>11}{'ratio':>7}{'MiB':>6}")
    for name, prepare, size in (row for row in GROWTH if word in row[0]):
        (small, _), (large, peak) = measure(prepare, size), measure(prepare, 10 * size)
        print(f"{name:42}{size:12,}{small * 1000:8.0f}{large * 1000:11.0f}{large / small:7.1f}{peak:6}", flush=True)
    for name, refuse in (row for row in REFUSALS if word in row[0]):
        seconds, peak = measure(refuse)
        print(f"{name:54}{seconds * 1000:8.0f}{peak:24}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
