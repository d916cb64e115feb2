"""The scripted model of `chaos.py`. Every command that it asks for appends a token of its own to one file."""

import re
import time
from collections import Counter
from itertools import count

from inspan.frontends.testing.scripted_model import Response, call, call_chunks, chunk, say
from support.fleet import assert_paired

# The context of the first is soon compacted. That of the second is pruned, and its cache is worth a refresh.
SMALL = {"contextWindow": 12_000, "maxTokens": 1000}
LARGE = {
    "id": "large",
    "contextWindow": 110_000,
    "maxTokens": 1000,
    "cost": {"input": 3, "output": 15, "cacheRead": 0.5},
    "promptCache": {"short": 1.2},
}
FOR_TASKS = {"id": "worker", "contextWindow": 200_000}
UNFINISHED = "unfinished"  # a file that a task makes at first, and that fails its check
ENDLESS = "sleep 600"
REFRESH_ANSWER = "a refreshed token"
LAST_PROMPT = "last prompt to "
_LONG_OUTPUT = f"yes {'x' * 49} | head -n 400"


def token_in(command):
    return int(re.match(r"echo (\d+) >>", command)[1])


class ChaosModel:
    """Answers at random, and remembers what the audit has to know of the requests."""

    def __init__(self, chance, effects):
        self.chance = chance
        self.effects = effects
        self.tokens = count()
        self.asked_at = {}  # by token
        self.last_requests = {}  # by session, the first that has its last prompt
        self.served = Counter()
        self.is_over = False

    def reply(self, request):
        body = request.json
        if "tools" not in body:
            return say("summary")
        try:
            assert_paired(request)
        except AssertionError:
            self.served["unpaired"] += 1
        prompt_tokens = len(request.body) // 4
        if body.get("max_tokens", body.get("max_completion_tokens", 1000)) <= 16:
            self.served["refreshes"] += 1
            return Response([chunk({"content": REFRESH_ANSWER}), _ending("length", prompt_tokens)])
        if body["model"] == FOR_TASKS["id"]:
            return self._reply_to_task(request)
        if self.is_over:
            for session in re.findall(rf"{LAST_PROMPT}([\w-]+)", request.body.decode()):
                self.last_requests.setdefault(session, request.body.decode())
            return say("that is all")
        tools = ("bash", "hosted") if b"Run a command." in request.body else ("bash",)
        return Response(self._parts(prompt_tokens, tools, is_large=body["model"] == LARGE["id"]))

    def _parts(self, prompt_tokens, tools, is_large):
        chance = self.chance
        yield chunk({"content": "thinking aloud " * 20})
        time.sleep(chance.random() * 0.05)
        calls = []
        for _ in range(chance.choice((0, 1, 1, 1, 2, 3))):
            if chance.random() < 0.1:
                calls.append(("sleep", {"seconds": round(chance.random() * 2, 2)}))
            else:
                command = self._command(ENDLESS if chance.random() < 0.01 else self._short_sleep())
                calls.append((chance.choice(tools), {"command": command + f"; {_LONG_OUTPUT}" * is_large}))
        yield from call_chunks(*calls)
        yield _ending("tool_calls" if calls else "stop", prompt_tokens)

    def _reply_to_task(self, request):
        """Leaves the work unfinished until the check has failed. Each command also writes a file named by its token."""
        if request.json["messages"][-1]["role"] == "tool":
            return say("finished")
        has_failed = any("not done until it passes" in text for text in request.texts("user"))
        work = f"{'rm -f' if has_failed else 'touch'} {UNFINISHED}; echo TOKEN >> TOKEN.txt; {self._short_sleep()}"
        return call(("bash", {"command": self._command(work)}))

    def _command(self, work):
        token = next(self.tokens)
        self.asked_at[token] = time.monotonic()
        return f"echo TOKEN >> {self.effects}; {work}; echo done TOKEN".replace("TOKEN", str(token))

    def _short_sleep(self):
        return f"sleep {self.chance.random() * 0.6:.2f}"


def _ending(finish, prompt_tokens):
    """The end of a reply, which says that the whole prompt was read from the cache."""
    details = {"cached_tokens": prompt_tokens}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5, "prompt_tokens_details": details}
    return chunk({}, finish, usage=usage) + b"data: [DONE]\n\n"
