"""Writes one summary. A history that does not fit one request goes in pieces, each updating the notes so far."""

import asyncio
import os
from collections.abc import Sequence
from itertools import count

from inspan.actors.compactor import prompts
from inspan.actors.compactor.files import with_files, without_files
from inspan.bus.messages.compactor import Retrying, SummariseBranch, SummariseHistory, SummaryOptions
from inspan.bus.messages.gateway import Generate
from inspan.bus.messages.workers import Cancel
from inspan.bus.model.conversation import AssistantMessage, Message, SystemMessage, Usage, UserMessage, text_of
from inspan.bus.model.records import JobRetried, RetryScheduled, Summary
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

    def __init__(self, link: Link, options: SummaryOptions) -> None:
        self.usage: Usage | None = None
        self._link = link
        self._options = options
        self._file_list_size = int(
            min(options.threshold * _FILE_LIST_SHARE, _MAX_FILE_LIST_TOKENS) * _CHARACTERS_PER_TOKEN
        )

    async def history(self, asked: SummariseHistory) -> Summary:
        summary_input = asked.summary_input
        reserve = self._options.model.max_tokens
        previous = without_files(summary_input.previous_summary) if summary_input.previous_summary else None
        parts = (
            asyncio.create_task(self._notes(summary_input.history, previous, prompts.HISTORY, asked.focus, reserve)),
            asyncio.create_task(self._notes(summary_input.prefix, None, prompts.TURN, asked.focus, reserve)),
        )
        try:
            earlier, turn = await asyncio.gather(*parts)
        finally:
            for part in parts:
                part.cancel()
        text = prompts.SPLIT.join(filter(None, (earlier, turn))) or "Nothing of note was said."
        return with_files(text, summary_input.files, self._file_list_size, summary_input.previous_details)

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
        for attempt in count(1):
            reply = await self._ask(text)
            if (delay := options.retry.delay_ms(reply, attempt)) is None:
                break
            retry = RetryScheduled(attempt, options.retry.max_retries, delay, reply.error_message or "")
            self._link.send(Retrying(options.work, JobRetried(retry)))
            await asyncio.sleep(delay / 1000)
            self._link.send(Retrying(options.work, JobRetried(retry, began=True)))
        return reply

    async def _ask(self, text: str) -> AssistantMessage:
        options = self._options
        work = os.urandom(8).hex()
        now = now_ms()
        messages = (SystemMessage(prompts.ROLE, timestamp=now), UserMessage(text, timestamp=now))
        tokens = int(len(text) / _CHARACTERS_PER_TOKEN)
        request = Generate(
            work,
            options.caller,
            options.model.ref,
            messages,
            options.thinking,
            context_tokens=tokens,
            overrides=options.overrides,
        )
        try:
            reply = await self._link.ask(request)
        except asyncio.CancelledError:
            self._link.send(Cancel(work))
            raise
        self.usage = self.usage + reply.usage if self.usage else reply.usage
        return reply


def _accepted(reply: AssistantMessage) -> str:
    if reply.failed:
        raise InspanError(reply.error_message or "the request was aborted.")
    if reply.stop_reason == "length":
        raise InspanError("the summary was cut off by the model's output limit.")
    if reply.tool_calls or not (text := text_of(reply.content).strip()):
        raise InspanError("the model did not write a summary.")
    return text
