"""A provider's reply as it arrives. Adapters append to its blocks; nothing is joined or parsed until it is wanted."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Literal

import msgspec

from inspan.actors.gateway.response import think_tags
from inspan.actors.gateway.response.arguments import parse_arguments
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.actors.gateway.response.repetition import MAX_REPEATS, repeats
from inspan.bus.messages.workers import Delta
from inspan.bus.model.conversation import THINK_TAG, ReplyBlock, ToolCall, Usage
from inspan.runtime.reply_builder import BlockKind, PartialBlock, ReplyBuilder
from inspan.store.projections.messages import CHARS_PER_TOKEN

_MAX_TOKENS = 1 << 31
_LEADING_PIECES = 32  # enough for a tag that comes a character at a time, after some white space


class ProviderReply(ReplyBuilder):
    """A reply from a wire API: its blocks, usage and stop reason, with `<think>` tags and endless repeats handled."""

    def __init__(self, tool_names: Mapping[str, str] | None = None) -> None:
        super().__init__(partial(ProviderFailure, "other"))
        self.usage = Usage()
        self.charged: float | None = None  # what the provider says it cost
        self.stop: Literal["stop", "length"] | None = None  # None until the provider says that it is whole
        self.closed = False  # the stream's last event has come
        self.raw_stop: str | None = None
        self.response_id: str | None = None
        self.response_model: str | None = None
        self.repetitive = False  # the model repeats its calls without end, so the rest is not read
        # Each call's identity, with the size that it was worked out at
        self._identities: dict[PartialBlock, tuple[int, bytes | None]] = {}
        self._split: list[PartialBlock] = []  # the two parts of a first block that opens with `<think>`
        self._tool_names = tool_names or {}  # the real names of tools that went out under another

    def open(self, kind: BlockKind, call_id: str | None = None, name: str | None = None) -> PartialBlock:
        if self.repetitive or (kind == "toolcall" and self._repeats() >= MAX_REPEATS):
            self.repetitive = True
            self.closed = True
            return PartialBlock(kind)  # for the rest of the event that is being read
        if kind == "toolcall" and not call_id:
            call_id = os.urandom(5).hex()[:9]
        return super().open(kind, call_id, name)

    def drop_repeated_calls(self) -> None:
        """Keep each distinct call once, if the model was repeating them when it was stopped or ran out of tokens."""
        self.repetitive |= self.stop == "length" and self._repeats() > 0
        if not self.repetitive:
            return
        first: dict[bytes | None, PartialBlock] = {}
        for block in self.blocks:
            first.setdefault(self._identity(block), block)
        first.pop(None, None)
        calls = list(first.values())
        leading = self.blocks[: self.blocks.index(calls[-1]) + 1]
        self.blocks = [block for block in leading if block in calls or not self._identity(block)]
        self.stop = "stop"
        self.raw_stop = "repeated_calls"

    def _repeats(self) -> int:
        calls = [block for block in self.blocks if block.kind == "toolcall"]
        return repeats(list(filter(None, map(self._identity, calls)))) if len(calls) > 1 else 0

    def _identity(self, block: PartialBlock) -> bytes | None:
        """What two equal calls share, whatever their spacing and ids. None until the arguments are whole."""
        size, identity = self._identities.get(block, (0, None))
        if block.kind == "toolcall" and block.pieces and size != block.size():
            arguments, error = parse_arguments("".join(block.pieces))
            identity = None if error else msgspec.json.encode([block.name, arguments], order="sorted")
            self._identities[block] = block.size(), identity
        return identity

    def count(self, prompt: int, output: int, cache_read: int, cache_write: int, reasoning: int = 0) -> None:
        """Sets the usage. Providers report running totals, so the latest wins. `prompt` includes cached tokens."""
        counts = prompt, output, cache_read, cache_write, reasoning
        if min(counts) < 0 or max(counts) > _MAX_TOKENS:  # nonsense would stay in the session's totals for good
            return
        fresh = max(0, prompt - cache_read - cache_write)
        total = fresh + cache_read + cache_write + output
        self.usage = Usage(fresh, output, cache_read, cache_write, reasoning, total)

    def estimate_usage(self, prompt_tokens: int) -> None:
        """Fill in the counts of a stream that was not read to its end."""
        usage = self.usage
        output = max(usage.output, self.measure() // CHARS_PER_TOKEN)
        self.count(usage.prompt_tokens or prompt_tokens, output, usage.cache_read, usage.cache_write, usage.reasoning)

    def take_deltas(self) -> tuple[Delta, ...]:
        """What is new since the last call, as one delta for each block."""
        deltas = []
        for index, block in enumerate(self._with_think_tag_split(complete=False)):
            if block.shown is None:
                deltas.append(Delta(index, block.kind, "".join(block.pieces), block.call_id, self._name(block)))
            elif text := "".join(block.pieces[block.shown :]):
                deltas.append(Delta(index, block.kind, text))
            block.shown = len(block.pieces)
        return tuple(deltas)

    def content(self) -> tuple[ReplyBlock, ...]:
        return tuple(self._finished(block) for block in self._with_think_tag_split(complete=True))

    def _with_think_tag_split(self, *, complete: bool) -> list[PartialBlock]:
        """The blocks, with a leading `<think>` element as a block of its own. Empty while that is uncertain."""
        if not self.blocks or self.blocks[0].kind != "text":
            return self.blocks
        first, *rest = self.blocks
        start = "".join(piece[:256] for piece in first.pieces[:_LEADING_PIECES])
        if think_tags.may_open(start) and not (complete or rest or len(first.pieces) > _LEADING_PIECES):
            return []
        if not think_tags.opens(start):
            return self.blocks
        self._split = self._split or [PartialBlock("thinking"), PartialBlock("text")]
        thinking, answer = self._split
        parts = think_tags.split("".join(first.pieces), complete=complete or bool(rest))
        thinking.set_text(parts.thinking)
        thinking.signature = THINK_TAG
        answer.set_text(parts.answer)
        answer.signature = first.signature
        return [thinking, answer, *rest] if parts.answer or rest else [thinking]

    def _finished(self, block: PartialBlock) -> ReplyBlock:
        if block.kind != "toolcall":
            return block.as_prose()
        arguments, error = parse_arguments("".join(block.pieces))
        if self.stop == "length" and block is self.blocks[-1]:  # even if it parses: no arguments yet reads as none
            error = "The output limit cut this call off, so it was not run. Do the work in smaller calls."
        return ToolCall(block.call_id, self._name(block), arguments, block.signature, error)

    def _name(self, block: PartialBlock) -> str:
        return self._tool_names.get(block.name, block.name)
