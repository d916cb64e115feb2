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

from inspan.frontends.testing.scripted_model import Response, call, chunk, ending, say
from support.fleet import INSPAN, Harness, bash

MIB = 1 << 20
CAPPED = ["prlimit", f"--data={2 << 30}", INSPAN]
Work = Callable[[], object]


def words(size: int) -> str:
    return "some words\n" * (size // 11)


def piped_prompt(harness: Any, size: int) -> Work:
    return lambda: harness.run("-p", stdin=words(size), status=None)


def rpc_line(harness: Any, size: int) -> Work:
    client = harness.rpc()
    client.ask("get_state")
    return lambda: client.prompt(words(size))


def streamed(harness: Any, parts: Any) -> Work:
    harness.model.play(Response(parts))
    return lambda: harness.run("-p", "go", status=None)


def reply_pieces(harness: Any, count: int) -> Work:
    return streamed(harness, [chunk({"content": "word "}) * count, ending()])


def reasoning_fragments(harness: Any, count: int) -> Work:
    fragment = {"type": "reasoning.text", "index": 0, "text": "word "}
    return streamed(harness, [chunk({"reasoning_details": [fragment]}) * count, chunk({"content": "ok"}), ending()])


def called(harness: Any, *calls: Any) -> Work:
    def work() -> None:
        harness.run("-p", "go")
        assert len(harness.model.requests[-1].texts("tool")) == len(calls)

    harness.model.play(call(*calls), say("ok"))
    return work


def distinct_reads(count: int) -> list[Any]:
    return [("read", {"path": f"none{number}"}) for number in range(count)]


def distinct_commands(count: int) -> list[Any]:
    return [bash(f"seq {number} {number + 500}") for number in range(count)]


def queued_during_turns(harness: Any, size: int) -> Work:
    client = harness.rpc()
    harness.hold(client, *[call(("read", {"path": "ran"}))] * 100, say("ok"), say("ok"))
    client.ask("follow_up", message=words(size))
    return lambda: (harness.release(), client.until("agent_settled"))


def queued_messages(harness: Any, count: int) -> Work:
    client = harness.rpc()
    client.ask("get_state")

    def queue() -> None:
        for _ in range(count):
            client.ask("follow_up", message=words(100))
            client.until("queue_update")

    return queue


def imported_line(harness: Any, size: int) -> Work:
    header = {"type": "session", "version": 3, "id": os.urandom(4).hex()}
    entry = {"type": "message", "id": "a", "parentId": None, "message": {"role": "user", "content": words(size)}}
    (harness.project / "file.jsonl").write_text(f"{json.dumps(header)}\n{json.dumps(entry)}\n")
    return lambda: harness.run("import", "file.jsonl")


def config_keys(harness: Any, count: int) -> Work:
    harness.configure(**{f"key{number}": [number] for number in range(count)})
    return lambda: harness.run("-p", "go")


GROWTH: list[tuple[str, Callable[[Any, int], Work], int]] = [
    ("piped prompt, bytes", piped_prompt, 3 * MIB),
    ("RPC line, bytes", rpc_line, 3 * MIB),
    ("reply, pieces", reply_pieces, 30_000),
    ("reasoning, fragments", reasoning_fragments, 20_000),
    ("arguments, bytes", lambda harness, size: called(harness, ("write", {"path": "a", "content": words(size)})), MIB),
    ("calls in a reply", lambda harness, count: called(harness, *distinct_reads(count)), 25),
    ("commands in a reply", lambda harness, count: called(harness, *distinct_commands(count)), 25),
    ("command output, bytes", lambda harness, size: called(harness, bash(f"yes | head -c {size}")), 30 * MIB),
    ("100 turns beside a queued message, bytes", queued_during_turns, 2 * MIB),
    ("queued messages", queued_messages, 100),
    ("imported line, bytes", imported_line, 10 * MIB),
    ("settings, keys", config_keys, 10_000),
]
REFUSALS: list[tuple[str, Callable[[Any], Work]]] = [
    ("endless @file", lambda harness: lambda: harness.refused("-p", "@/dev/zero")),
    ("endless import", lambda harness: lambda: harness.refused("import", "/dev/zero")),
    ("endless reply", lambda harness: streamed(harness, repeat(chunk({"content": words(1000)}) * 100))),
    ("endless event", lambda harness: streamed(harness, repeat(b"x" * MIB))),
]


def measure(prepare: Callable[..., Work], *size: int) -> tuple[float, int]:
    """Seconds on a warm fleet of its own, and the most memory that any of its processes has held, in MiB."""
    with Harness(CAPPED) as harness:
        harness.env["TMPDIR"] = str(harness.root)
        harness.offer(contextWindow=10**8)
        harness.run("-p", "warm")
        work, began = prepare(harness, *size), time.perf_counter()
        work()
        seconds, peak = time.perf_counter() - began, 0
        for pid in harness.pids():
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
