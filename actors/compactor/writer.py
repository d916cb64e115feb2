"""Writes one summary. A history that does not fit one request goes in pieces, each updating the notes so far.

Where the provider has the conversation cached, it is first asked at the end of that. The request must then keep its
tools and `tool_choice`, or Claude's cache would miss, so the model may go on working. It then gets the transcript.
"""

import asyncio
import os
from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from inspan.actors.compactor import prompts
from inspan.actors.compactor.files import with_files, without_files
from inspan.bus.messages.compactor import (
    CachedConversation,
    SummariseBranch,
    SummariseHistory,
    SummaryInput,
    SummaryOptions,
    SummaryProgress,
)
from inspan.bus.messages.gateway import Generate
from inspan.bus.messages.workers import Cancel
from inspan.bus.model.conversation import (
    AssistantMessage,
    Message,
    ModelMessage,
    SystemMessage,
    Usage,
    UserMessage,
    text_of,
)
from inspan.bus.model.cost import priced
from inspan.bus.model.records import JobRetried, RetryScheduled, SummaryKind, SummarySpent
from inspan.bus.model.tree_jobs import Summary
from inspan.bus.transport.sockets import Link
from inspan.common.errors import InspanError
from inspan.common.ids import now_ms
from inspan.store.projections.cut_points import files_named_in

_CHARACTERS_PER_TOKEN = 3.5
_SMALLEST_PIECE = 500
_FILE_LIST_SHARE = 1 / 16  # of the compaction threshold
_MAX_FILE_LIST_TOKENS = 4000


class SummaryWriter:
    """Makes the model requests of one summary, and adds up their usage."""

    def __init__(self, link: Link, options: SummaryOptions, kind: SummaryKind) -> None:
        self.usage: Usage | None = None
        self._kind = kind
        self._attempt = os.urandom(4).hex()
        self._open: dict[str, Usage] = {}  # an estimate for each request that has no answer yet
        self._link = link
        self._options = options
        self._file_list_size = int(
            min(options.threshold * _FILE_LIST_SHARE, _MAX_FILE_LIST_TOKENS) * _CHARACTERS_PER_TOKEN
        )

    async def history(self, asked: SummariseHistory) -> Summary:
        summary_input = asked.summary_input
        text = await self._notes_from_cache(asked.cached, asked.focus) if asked.cached else None
        text = text or await self._notes_from_transcript(summary_input, asked.focus)
        return with_files(text, summary_input.files, self._file_list_size, summary_input.previous_details)

    async def _notes_from_cache(self, cached: CachedConversation, focus: str | None) -> str | None:
        messages = (*cached.messages, UserMessage(prompts.closing_request(focus), timestamp=now_ms()))
        request = self._request(messages, cached.tokens)
        reply = await self._ask(replace(request, cache_key=cached.cache_key, cache_points=cached.cache_points))
        text = text_of(reply.content).strip()
        return text if reply.stop_reason == "stop" and prompts.is_summary(text) else None

    async def _notes_from_transcript(self, summary_input: SummaryInput, focus: str | None) -> str:
        reserve = self._options.model.max_tokens
        previous = without_files(summary_input.previous_summary) if summary_input.previous_summary else None
        parts = (
            asyncio.create_task(self._notes(summary_input.history, previous, prompts.HISTORY, focus, reserve)),
            asyncio.create_task(self._notes(summary_input.prefix, None, prompts.TURN, focus, reserve)),
        )
        try:
            earlier, turn = await asyncio.gather(*parts)
        finally:
            for part in parts:
                part.cancel()
        return prompts.SPLIT.join(filter(None, (earlier, turn))) or "Nothing of note was said."

    async def branch(self, asked: SummariseBranch) -> Summary | None:
        text = await self._notes(asked.messages, None, prompts.BRANCH, asked.focus, asked.reserve_tokens)
        return with_files(text, files_named_in(asked.messages), self._file_list_size) if text else None

    async def _notes(
        self, messages: Sequence[Message], notes: str | None, instructions: str, focus: str | None, reserve: int
    ) -> str | None:
        rest = prompts.as_text(messages)
        window = self._options.model.context_window
        room = int((window - min(reserve, window // 4)) * _CHARACTERS_PER_TOKEN) - len(prompts.ROLE)
        while rest:
            size = max(room - len(prompts.request("", notes, instructions, focus)), _SMALLEST_PIECE)
            piece = prompts.first_piece(rest, size)
            request = prompts.request(piece, notes, instructions, focus)
            reply = await self._ask_with_retries(request)
            if reply.error_kind == "overflow" and len(piece) > _SMALLEST_PIECE:  # denser text than was estimated
                room = len(request) - len(piece) // 2 - 1
            else:
                notes = _accepted(reply)
                rest = rest[len(piece) :]
        return notes

    async def _ask_with_retries(self, text: str) -> AssistantMessage:
        options = self._options
        now = now_ms()
        messages = (SystemMessage(prompts.ROLE, timestamp=now), UserMessage(text, timestamp=now))
        for attempt in count(1):
            reply = await self._ask(self._request(messages, int(len(text) / _CHARACTERS_PER_TOKEN)))
            if (delay := options.retry.delay_ms(reply, attempt)) is None:
                break
            retry = RetryScheduled(attempt, options.retry.max_retries, delay, reply.error_message or "")
            self._link.send(SummaryProgress(options.work, JobRetried(retry)))
            await asyncio.sleep(delay / 1000)
            self._link.send(SummaryProgress(options.work, JobRetried(retry, began=True)))
        return reply

    def _request(self, messages: tuple[ModelMessage, ...], tokens: int) -> Generate:
        options = self._options
        return Generate(
            os.urandom(8).hex(),
            options.caller,
            options.model.ref,
            messages,
            options.thinking,
            context_tokens=tokens,
            overrides=options.overrides,
        )

    async def _ask(self, request: Generate) -> AssistantMessage:
        tokens = request.context_tokens
        estimate = Usage(cache_read=tokens) if request.cache_key else Usage(input=tokens)
        self._open[request.work] = priced(estimate, self._options.model.cost)
        self._report_spending()
        try:
            reply = await self._link.ask(request)
        except asyncio.CancelledError:
            self._link.send(Cancel(request.work))
            raise
        del self._open[request.work]
        self.usage = self.usage + reply.usage if self.usage else reply.usage
        self._report_spending()
        return reply

    @property
    def spent(self) -> Usage:
        """The usage so far, with an estimate for the requests that are open or were cancelled."""
        return sum(self._open.values(), self.usage or Usage())

    def _report_spending(self) -> None:
        work = self._options.work
        self._link.send(SummaryProgress(work, SummarySpent(work, self._attempt, self._kind, self.spent)))


def _accepted(reply: AssistantMessage) -> str:
    if reply.failed:
        raise InspanError(reply.error_message or "the request was aborted.")
    if reply.stop_reason == "length":
        raise InspanError("the summary was cut off by the model's output limit.")
    if reply.tool_calls or not (text := text_of(reply.content).strip()):
        raise InspanError("the model did not write a summary.")
    return text
