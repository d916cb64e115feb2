"""A checkout with a session and a task in each state, for pictures of the browser frontend. The model is scripted."""

import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from random import Random

from inspan.frontends.testing.scripted_model import Received, Response, call_chunks, chunk, fail
from support.fleet import Harness, bash
from support.machines import make_checkout
from support.tasks import start, until

LIMITER = '''"""Limits how often each client may call the API."""

import time
from collections import defaultdict


class RateLimiter:
    def __init__(self, limit, window=60):
        self.limit = limit
        self.window = window
        self.counts = defaultdict(int)
        self.started = time.time()

    def allow(self, client):
        if time.time() - self.started > self.window:
            self.counts.clear()
            self.started = time.time()
        self.counts[client] += 1
        return self.counts[client] <= self.limit
'''
TEST = """import unittest

from limiter import RateLimiter


class LimiterTest(unittest.TestCase):
    def test_refuses_past_the_limit(self):
        limiter = RateLimiter(2)
        self.assertEqual([limiter.allow("a") for _ in range(3)], [True, True, False])
"""
CHECK = "python3 -B -m unittest"
ANSWER = """The limiter now uses a **sliding window**, so a burst can no longer straddle a reset.

- Each client keeps the times of its recent calls in a `deque`.
- `time.monotonic()` replaces `time.time()`, so a clock change cannot lock anyone out.

| Burst at a window's edge | Before | After |
|---|--:|--:|
| Calls let through, with a limit of 100 | 200 | 100 |
"""
Step = tuple[str, list[tuple[str, dict]]]


def edit(path: str, *pairs: tuple[str, str]) -> tuple[str, dict]:
    return "edit", {"path": path, "edits": [{"oldText": old, "newText": new} for old, new in pairs]}


def write(path: str, content: str) -> tuple[str, dict]:
    return "write", {"path": path, "content": content}


SLIDING = edit(
    "limiter.py",
    ("import defaultdict", "import defaultdict, deque"),
    ("self.counts = defaultdict(int)\n        self.started = time.time()", "self.calls = defaultdict(deque)"),
    (
        LIMITER[LIMITER.index("        if time.time()") :],
        "        now = time.monotonic()\n        calls = self.calls[client]\n"
        "        while calls and now - calls[0] > self.window:\n            calls.popleft()\n"
        "        calls.append(now)\n        return len(calls) <= self.limit\n",
    ),
)
CHANGELOG = write("CHANGELOG.md", "# Changelog\n\n- The rate limiter uses a sliding window.\n")
SCRIPTS: dict[str, list[Step]] = {
    "Clients can send twice the limit at a window's edge. Fix it": [
        (
            "I'll start with the limiter and its test.",
            [("read", {"path": "limiter.py"}), ("read", {"path": "test_limiter.py"})],
        ),
        ("The counts reset all at once, so a burst on each side of a reset passes.", [SLIDING, CHANGELOG]),
        ("", [bash(CHECK)]),
        (ANSWER, []),
    ],
    "Publish version 2.4": [("", [bash("git tag v2.4.0 && git push origin v2.4.0")])],
    "Move the limiter's state to Redis": [
        ("", [edit("limiter.py", ("import time", "import time\nimport redis_pool"))]),
        *[("The Redis client is not installed here.", [])] * 4,
    ],
    "Load test the login endpoint": [
        ("Running it for ten minutes.", [bash("seq -f '%g00 requests, p99 41 ms' 9; sleep 600")])
    ],
    "Document the rate limits": [
        ("", [write("docs/limits.md", "# Rate limits\n\nEach client may make 100 calls a minute.\n")]),
        ("I added `docs/limits.md`, with the limit and what a client should do on a 429.", []),
    ],
    "Why is the first request slow?": [("The connection pool is only filled on first use.", [])],
}
FIX, PUBLISH, REDIS, LOAD_TEST, DOCUMENT, QUESTION = SCRIPTS


def reply(request: Received) -> Response:
    steps = SCRIPTS.get(request.texts("user")[0], [])
    step = len(request.texts("assistant"))
    return Response(_chunks(steps[step], step)) if step < len(steps) else fail(401, "The API key has been revoked.")


def _chunks(step: Step, number: int) -> Iterator[bytes]:
    text, calls = step
    time.sleep(0.15 + number % 3 * 0.1)  # so that the chart of time has something to show
    if number == 1:
        yield chunk({"reasoning_content": "A fixed window forgets everything at its edge.\n\nA sliding one would not."})
    yield chunk({"content": text})
    yield from call_chunks(*calls)
    cached = {"cached_tokens": 9000 * number}
    usage = {"prompt_tokens": 9000 * (number + 1), "completion_tokens": 400, "prompt_tokens_details": cached}
    yield chunk({}, "tool_calls" if calls else "stop", usage=usage) + b"data: [DONE]\n\n"


def prepare(harness: Harness) -> None:
    harness.project = harness.root / "home/api"
    harness.project.mkdir()
    make_checkout(harness.project, **{"limiter.py": LIMITER, "test_limiter.py": TEST})
    prices = {"input": 3, "output": 15, "cacheRead": 0.3}
    harness.offer({"id": "small", "cost": {"input": 1, "output": 5}}, reasoning=True, cost=prices)
    harness.model.follow(reply)


def populate(harness: Harness) -> dict[str, str]:
    """Starts everything, and returns the sessions' ids by their prompts."""
    _import_earlier_weeks(harness)
    ids = {QUESTION: harness.run("--detach", QUESTION).stdout.strip()}
    ids[FIX] = start(harness, FIX, "--check", CHECK)
    ids[PUBLISH] = start(harness, PUBLISH, "-e", "approvals")
    ids[REDIS] = start(harness, REDIS, "--check", CHECK)
    ids[LOAD_TEST] = start(harness, LOAD_TEST)
    ids[DOCUMENT] = start(harness, DOCUMENT, "--best-of", "2").split()[0]
    for prompt, state in ((FIX, "ready to review"), (PUBLISH, "needs you"), (REDIS, "failed")):
        until(harness, ids[prompt], state=state)
    return ids


def _import_earlier_weeks(harness: Harness) -> None:
    random = Random(1)
    lines: list[dict] = [{"type": "session", "version": 3, "id": "earlier", "cwd": str(harness.project)}]
    for number in range(90):
        at = time.time() - (90 - number) * 28_800
        parts = {name: random.random() * most for name, most in (("input", 0.2), ("output", 0.6), ("cacheRead", 0.9))}
        usage = {
            "input": 40_000,
            "output": 20_000,
            "cacheRead": 900_000,
            "cost": parts | {"total": sum(parts.values())},
        }
        answer = {
            "role": "assistant",
            "content": [{"type": "text", "text": "Done."}],
            "usage": usage,
            "stopReason": "stop",
        }
        answer |= {"api": "openai-completions", "provider": "test", "model": random.choice(("scripted", "small"))}
        for message in ({"role": "user", "content": "Upgrade the dependencies"}, answer):
            entry = {"type": "message", "id": f"{len(lines):08x}", "parentId": lines[-1]["id"] if lines[1:] else None}
            timestamp = datetime.fromtimestamp(at, UTC).isoformat()
            lines.append(entry | {"timestamp": timestamp, "message": message | {"timestamp": int(at * 1000)}})
    lines[0]["timestamp"] = lines[1]["timestamp"]
    path = harness.root / "earlier.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    harness.run("import", path)
