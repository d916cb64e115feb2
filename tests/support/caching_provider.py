"""A provider's side of Anthropic's Messages API: a prompt cache with its rules, bound thinking, and the bill.

A request may have four markers. Each saves the prefix that ends there, and finds a saved one within 20 blocks.
"""

import json
import time
from hashlib import blake2s
from typing import NamedTuple

from inspan.frontends.testing.scripted_model import Response
from support.gateway import sse

PRICES = {"input": 4, "output": 20, "cacheRead": 0.2, "cacheWrite": 5}
_LOOKBACK = 20
_IMAGE_TOKENS = 1500


class Charge(NamedTuple):
    """The tokens of one request."""

    input: int
    read: int
    written: int
    output: int
    is_refresh: bool

    @property
    def prompt(self):
        return self.input + self.read + self.written


class CachingProvider:
    def __init__(self, prices=PRICES, lifetime=300, clock=time.time):
        self.prices = prices
        self.lifetime = lifetime
        self.clock = clock
        self.charges = []
        self.stale_thinking = 0  # blocks that came back after something before them had changed
        self._expiries = {}  # by the digest of a prefix

    @property
    def dollars(self):
        return sum(map(self.price_of, self.charges))

    def price_of(self, charge):
        rates = (self.prices[name] for name in ("input", "cacheRead", "cacheWrite", "output"))
        return sum(tokens * rate for tokens, rate in zip(charge, rates, strict=False)) / 1e6

    def charge(self, body, output):
        """Bills a request. Returns the charge, and the signature for any thinking in the reply."""
        prefixes = []  # for each block, the digest and the tokens up to its end
        markers = []
        digest = blake2s()
        bound = blake2s()  # the same without thinking, as that may be dropped from the front
        tokens = 0
        for index, (role, block) in enumerate(_blocks(body)):
            if "cache_control" in block:
                markers.append(index)
            text = repr((role, {name: value for name, value in block.items() if name != "cache_control"})).encode()
            digest.update(text)
            if block.get("type") == "thinking":
                self.stale_thinking += block["signature"] != bound.hexdigest()
            else:
                bound.update(text)
            tokens += len(text) // 4 + _IMAGE_TOKENS * text.count(b"'base64'")
            prefixes.append((digest.digest(), tokens))
        assert len(markers) <= 4, f"a request has {len(markers)} cache markers"
        now = self.clock()
        searched = {at for marker in markers for at in range(max(0, marker + 1 - _LOOKBACK), marker + 1)}
        found = [at for at in searched if self._expiries.get(prefixes[at][0], 0) > now]
        read = prefixes[max(found)][1] if found else 0
        written = prefixes[markers[-1]][1] - read if markers else 0
        for at in markers:
            self._expiries[prefixes[at][0]] = now + self.lifetime
        self.charges.append(Charge(tokens - read - written, read, written, output, body["max_tokens"] == 1))
        return self.charges[-1], bound.hexdigest()

    def respond(self, request, *content):
        """The HTTP response with these blocks: text, or a call as (name, arguments)."""
        charge, _ = self.charge(request.json, len(json.dumps(content)) // 4)
        blocks = [
            {"type": "text", "text": block}
            if isinstance(block, str)
            else {"type": "tool_use", "id": f"call_{len(self.charges)}_{at}", "name": block[0], "input": block[1]}
            for at, block in enumerate(() if charge.is_refresh else content)
        ]
        usage = {
            "input_tokens": charge.input,
            "cache_read_input_tokens": charge.read,
            "cache_creation_input_tokens": charge.written,
            "output_tokens": charge.output,
        }
        starts = ({"type": "content_block_start", "index": at, "content_block": b} for at, b in enumerate(blocks))
        stop = {"type": "message_delta", "delta": {"stop_reason": "max_tokens" if charge.is_refresh else "end_turn"}}
        opening = {"type": "message_start", "message": {"usage": usage}}
        return Response([sse(opening, *starts, stop, {"type": "message_stop"})])


def _blocks(body):
    """Each block in the order of the cache, and the fields that void the cached messages when they change."""
    yield from (("tool", tool) for tool in body.get("tools", ()))
    yield from (("system", block) for block in body.get("system", ()))
    yield "options", {name: body.get(name) for name in ("thinking", "output_config", "tool_choice")}
    for message in body["messages"]:
        yield from ((message["role"], block) for block in message["content"])
