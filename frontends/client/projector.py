"""Turns records and progress into events. Whatever progress a follower missed is made up from the records."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from inspan.bus.codec import encode
from inspan.bus.messages.workers import Delta, Progress
from inspan.bus.model import entries
from inspan.bus.model import records as facts
from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    Message,
    ReplyBlock,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    text_of,
)
from inspan.bus.model.inputs import Input, Lane
from inspan.bus.model.questions import Question
from inspan.bus.model.registrants import EXTENSION_HOST
from inspan.bus.model.state import SessionState
from inspan.common.ids import now_ms
from inspan.frontends.client import events
from inspan.frontends.client.events import Event
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.session import new_id
from inspan.store.projections.messages import message_in

_NO_USAGE = Usage()
_CUT = "The request was cut by a restart, and is made again."


def header_event(state: SessionState) -> Event:
    created = state.header
    return events.SessionHeader(3, created.id, created.timestamp, state.config.cwd, created.parent_session)


def notification_event(fact: facts.Notified) -> Event:
    if not fact.extension:
        return events.Notification(fact.message)
    if fact.event:
        return events.ExtensionError(fact.extension, fact.event, fact.message)
    if fact.level == "draft":
        return events.ExtensionUiRequest(new_id(), "set_editor_text", text=fact.message)
    return events.ExtensionUiRequest(new_id(), "notify", message=fact.message, notify_type=fact.level)


def question_event(question: Question) -> Event:
    """A question as a UI request."""
    return events.ExtensionUiRequest(
        question.id,
        question.method,
        title=question.title,
        message=question.message if question.message or question.method == "confirm" else None,
        options=question.options or None,
        placeholder=question.text if question.method == "input" else None,
        prefill=question.text if question.method == "editor" else None,
        timeout=question.expires and max(0, question.expires - now_ms()),
        format=question.format,
        free_text=question.free_text,
    )


class Projector:
    """Turns one session's feed into events, keeping track of the reply and the calls in progress."""

    def __init__(self, state: SessionState) -> None:
        """Feed it from `start_of_run(state)`. Records up to `state.seq` only bring it up to date."""
        self._silent_until = state.seq
        self._queue = QueueTexts(state.queue)
        self._shells = {shell.started.work: 0 for shell in state.shells}  # to the characters shown
        self._mode = state.config.mode
        self._job = state.job
        self._job_retried = False
        self._messages: list[Message] = []
        self._stream: _Stream | None = None
        self._reply: AssistantMessage | None = None
        self._results: list[ToolResultMessage] = []
        self._running: dict[str, ToolCall] = {}  # by work
        self._finishing: facts.CallFinished | None = None

    def feed(self, item: FeedItem) -> list[Event]:
        if isinstance(item, Progress):
            return list(self._progress(item))
        if item.seq <= self._silent_until:
            list(self._run_fact(item.fact, item.at))
            return []
        return [*self._run_fact(item.fact, item.at), *self._session_fact(item.fact)]

    def _progress(self, progress: Progress) -> Iterator[Event]:
        if self._stream and progress.work == self._stream.work:
            for delta in progress.deltas:
                yield from self._stream.more(delta)
        elif (call := self._running.get(progress.work)) and progress.tail is not None:
            yield events.ToolExecutionUpdate(call.id, call.name, call.arguments, events.Result((Text(progress.tail),)))
        elif progress.work in self._shells:
            text = "".join(delta.text for delta in progress.deltas)
            self._shells[progress.work] += len(text)
            yield events.BashExecutionUpdate(text, progress.work)

    def _run_fact(self, fact: facts.Fact, at: int) -> Iterator[Event]:
        calls = self._reply.tool_calls if self._reply else []
        match fact:
            case facts.Added() if message := message_in(fact.entry):
                if isinstance(fact.entry, entries.MessageEntry | entries.CustomMessageEntry):
                    yield from self._message(message)
            case facts.AgentStarted():
                self._messages = []
                yield events.AgentStart()
            case facts.TurnStarted():
                self._results = []
                yield events.TurnStart()
            case facts.ModelAsked():
                if self._stream:
                    yield from self._stream.cut()
                blank = AssistantMessage(
                    (), fact.api, fact.model.provider, fact.model.id, Usage(), "pending", timestamp=at
                )
                self._stream = _Stream(fact.work, blank)
            case facts.CallOpened():
                call = calls[fact.index]
                yield events.ToolExecutionStart(call.id, call.name, call.arguments)
            case facts.CallDispatched():
                self._running[fact.work] = call = calls[fact.index]
                if call.name == "bash":
                    yield events.ToolExecutionUpdate(call.id, call.name, call.arguments, events.Result(()))
            case facts.CallFinished():
                self._running = {work: call for work, call in self._running.items() if call is not calls[fact.index]}
                self._finishing = None if fact.message else fact
                if fact.message:
                    yield _tool_end(fact, fact.message)
            case facts.TurnEnded():
                yield events.TurnEnd(self._reply, self._results)
            case facts.AgentEnded():
                yield events.AgentEnd(self._messages, fact.will_retry)
            case facts.RetryScheduled():
                yield events.AutoRetryStart(fact.attempt, fact.max_attempts, fact.delay_ms, fact.error_message)
            case facts.RetryEnded():
                yield events.AutoRetryEnd(fact.success, fact.attempt, fact.final_error)
            case facts.CheckStarted():
                yield events.CheckStart(fact.command)
            case facts.CheckFinished():
                yield events.CheckEnd(fact.result)
            case facts.AnswerRejected():
                yield events.AnswerRejected(fact.attempt, fact.problem)
            case facts.Settled():
                self._stream = None
                self._messages = []
                yield events.AgentSettled(fact.aborted, fact.paused)

    def _message(self, message: Message) -> Iterator[Event]:
        if isinstance(message, BashMessage):
            return
        self._messages.append(message)
        if isinstance(message, AssistantMessage):
            stream = self._stream or _Stream("", replace(message, content=(), stop_reason="pending"))
            self._reply = message
            self._stream = None
            yield from stream.finish(message)
            return
        if isinstance(message, ToolResultMessage):
            self._results.append(message)
            if finished := self._finishing:
                self._finishing = None
                yield _tool_end(finished, message)
        yield events.MessageStart(message)
        yield events.MessageEnd(message)

    def _session_fact(self, fact: facts.Fact) -> Iterator[Event]:
        match fact:
            case facts.Configured(config) if config.mode != self._mode:
                self._mode = config.mode
                yield events.PermissionModeChanged(config.mode)
            case facts.Added():
                yield from _bookkeeping(fact.entry)
            case facts.Queued():
                yield from self._queue.add(fact.input)
            case facts.Dequeued():
                yield from self._queue.remove(fact.inputs)
            case facts.JobStarted() | facts.JobRetried() | facts.JobEnded():
                yield from self._job_fact(fact)
            case facts.ShellStarted():
                self._shells[fact.work] = 0
            case facts.ShellFinished() if rest := fact.message.output[self._shells.pop(fact.work, 0) :]:
                yield events.BashExecutionUpdate(rest, fact.work)
            case facts.LeafMoved():
                yield events.LeafChanged(fact.leaf)
            case facts.Notified():
                yield notification_event(fact)
            case facts.Asked():
                yield question_event(fact.question)
            case facts.Answered():
                yield events.ExtensionUiResolved(fact.question, fact.value)
            case facts.InvocationEnded(error=str(error)):
                yield events.ExtensionError(EXTENSION_HOST, "command", error)

    def _job_fact(self, fact: facts.JobStarted | facts.JobRetried | facts.JobEnded) -> Iterator[Event]:
        match fact:
            case facts.JobStarted(job):
                self._job = job
                self._job_retried = False
                if job.reason != "move":
                    yield events.CompactionStart(job.reason)
            case facts.JobRetried(retry, began=False):
                self._job_retried = True
                yield events.SummarizationRetryScheduled(
                    retry.attempt, retry.max_attempts, retry.delay_ms, retry.error_message
                )
            case facts.JobRetried() if self._job and self._job.reason != "move":
                yield events.SummarizationRetryAttemptStart("compaction", self._job.reason)
            case facts.JobRetried():
                yield events.SummarizationRetryAttemptStart("branchSummary")
            case facts.JobEnded(job, result):
                if self._job_retried:
                    self._job_retried = False
                    yield events.SummarizationRetryFinished()
                if job.reason != "move":
                    will_retry = job.will_retry and result is not None
                    yield events.CompactionEnd(job.reason, fact.aborted, will_retry, result, fact.error_message)


class _Stream:
    """One reply as it comes in."""

    def __init__(self, work: str, blank: AssistantMessage) -> None:
        self.work = work
        self._blank = blank
        self._blocks: dict[int, list[str]] = {}

    def more(self, delta: Delta) -> Iterator[Event]:
        if not self._blocks:
            yield events.MessageStart(self._blank)
        if delta.index not in self._blocks:
            self._blocks[delta.index] = []
            ids = {"id": delta.call_id, "tool_name": delta.tool_name} if delta.kind == "toolcall" else {}
            yield _update(replace(events.BlockEvent(f"{delta.kind}_start", delta.index), **ids))
        if delta.text:
            self._blocks[delta.index].append(delta.text)
            yield _update(events.BlockEvent(f"{delta.kind}_delta", delta.index, delta.text))

    def finish(self, reply: AssistantMessage) -> Iterator[Event]:
        for index, block in enumerate(reply.content):
            whole = _as_delta(index, block)
            shown = "".join(self._blocks.get(index, ()))
            yield from self.more(replace(whole, text=whole.text[len(shown) :] if whole.text.startswith(shown) else ""))
            end = events.BlockEvent(f"{whole.kind}_end", index)
            end = replace(end, tool_call=block) if isinstance(block, ToolCall) else replace(end, content=whole.text)
            yield _update(end, reply.usage)
        if not self._blocks:
            yield events.MessageStart(self._blank)
        yield events.MessageEnd(reply)

    def cut(self) -> Iterator[Event]:
        if self._blocks:
            yield events.MessageEnd(replace(self._blank, stop_reason="error", error_message=_CUT))


class QueueTexts:
    """The steering and follow-up messages that wait. Each event lists them all, so a text is worked out only once."""

    def __init__(self, queue: Iterable[Input]) -> None:
        self._lanes: dict[Lane, dict[str, str]] = {"steer": {}, "followUp": {}}  # by the input's id
        for queued in queue:
            self._keep(queued)

    def update(self) -> events.QueueUpdate:
        return events.QueueUpdate(list(self._lanes["steer"].values()), list(self._lanes["followUp"].values()))

    def add(self, queued: Input) -> list[Event]:
        return [self.update()] if self._keep(queued) else []

    def remove(self, inputs: Sequence[str]) -> list[Event]:
        removed = [lane.pop(taken) for lane in self._lanes.values() for taken in inputs if taken in lane]
        return [self.update()] if removed else []

    def _keep(self, queued: Input) -> bool:
        if is_listed := queued.lane in self._lanes:
            self._lanes[queued.lane][queued.id] = text_of(queued.message.content)
        return is_listed


def _as_delta(index: int, block: ReplyBlock) -> Delta:
    if isinstance(block, Text):
        return Delta(index, "text", block.text)
    if isinstance(block, Thinking):
        return Delta(index, "thinking", block.thinking)
    return Delta(index, "toolcall", encode(block.arguments).decode(), block.id, block.name)


def _update(block: events.BlockEvent, usage: Usage = _NO_USAGE) -> Event:
    return events.MessageUpdate(block, usage)


def _tool_end(finished: facts.CallFinished, message: ToolResultMessage) -> Event:
    content = message.content
    details = message.details
    result = events.Result(
        content, details, finished.structured_content, message.usage, finished.terminate, message.view
    )
    return events.ToolExecutionEnd(
        message.tool_call_id, message.tool_name, result, message.is_error, message.duration_ms
    )


def _bookkeeping(entry: entries.Entry) -> Iterator[Event]:
    match entry:
        case entries.SessionInfoEntry():
            yield events.SessionInfoChanged(entry.name or None)
        case entries.ThinkingLevelEntry():
            yield events.ThinkingLevelChanged(entry.thinking_level)
        case entries.CustomEntry() | entries.UsageEntry() | entries.ContextEditEntry() | entries.LabelEntry():
            yield events.EntryAppended(entry)
