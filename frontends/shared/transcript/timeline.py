"""One branch of a session as a list of blocks. It grows at its end with the log, and at its start a page at a time.

A block's index counts from where the timeline began, so earlier pages take negative indexes and move nothing.
"""

from collections.abc import Iterable

from inspan.bus.messages.workers import Progress
from inspan.bus.model import records as facts
from inspan.bus.model.conversation import BashMessage, ToolResultMessage
from inspan.bus.model.entries import ContextEditEntry, Entry, reply_in
from inspan.bus.model.records import Record
from inspan.bus.model.snapshots import Restoration
from inspan.bus.model.state import SessionState
from inspan.bus.model.tree_jobs import Compacted
from inspan.common.text import pluralise
from inspan.frontends.shared.formatting import count
from inspan.frontends.shared.transcript.blocks import Banner, Block, Note, Prompt, ShellBlock, ToolCallBlock
from inspan.frontends.shared.transcript.entries import Calls, StreamedCall, StreamedText, blocks_of
from inspan.store.projections.messages import message_in

_LIVE_OUTPUT = 50_000  # characters kept of a running `!` command
_LEVELS = {"info": ("", "·"), "warning": ("warning", "!"), "error": ("error", "✗")}


class Timeline:
    """The blocks of a branch: pages of history, what was logged since, and what is still streaming."""

    def __init__(self, state: SessionState, banner: Banner | None = None) -> None:
        self.earlier = state.leaf  # where the next page ends; None once the start is here
        self.banner = banner
        self._since = state.seq
        self._before: list[Block] = []  # latest first
        self._after: list[Block] = []
        self._live: list[Block] = []
        self._calls: Calls = {}
        self._early_results: dict[str, ToolResultMessage] = {}  # their calls are on a page that is yet to come
        self._reply: dict[int, StreamedText | StreamedCall] = {}
        self._shells = {shell.started.work: _running_shell(shell.started, state.updated) for shell in state.shells}
        self._warnings: set[str] = set()
        self._stale = True
        if self.earlier is None:
            self.prepend([], more=False)

    @property
    def indexes(self) -> range:
        if self._stale:
            arriving = (block for part in self._reply.values() for block in part.blocks())
            self._live = [*arriving, *self._shells.values()]
            self._stale = False
        return range(-len(self._before), len(self._after) + len(self._live))

    def __getitem__(self, index: int) -> Block:
        if index < 0:
            return self._before[-1 - index]
        return self._after[index] if index < len(self._after) else self._live[index - len(self._after)]

    @property
    def prompts(self) -> list[str]:
        return [block.text for block in (*reversed(self._before), *self._after) if isinstance(block, Prompt)]

    def append(self, block: Block) -> None:
        self._after.append(block)

    def notify(self, notification: facts.Notified) -> None:
        """Adds a notification as a note. A warning that comes again, as with each prompt, is shown only once."""
        if notification.level == "warning":
            if notification.message in self._warnings:
                return
            self._warnings.add(notification.message)
        self.append(Note(notification.message, *_LEVELS[notification.level]))

    def prepend(self, entries: list[Entry], *, more: bool) -> None:
        """Adds a page of history at the start. `more` says whether there is an earlier one."""
        calls: Calls = {}
        later = self._early_results
        self._early_results = {}
        made = self._read(entries, calls)
        for result in later.values():
            self._deliver(result, calls)
        self._calls = calls | self._calls
        self._before += reversed(made)
        self.earlier = entries[0].parent_id if more else None
        if self.banner and not more:
            self._before.append(self.banner)

    def apply_record(self, record: Record, state: SessionState) -> None:
        """Adds what a record shows. Those of a run under way come again after opening, and only say when things
        began.
        """
        fact = record.fact
        if isinstance(fact, facts.CallDispatched) and (call := self._call_doing(fact.work, state)):
            call.started = record.at
            ended = state.run and state.run.calls[fact.index].finished
            if ended and ended.message:
                _finish(call, ended.message)
        if record.seq <= self._since:
            return
        self._stale = True
        match fact:
            case facts.Added():
                self._add(fact.entry, state)
            case facts.ModelAsked() | facts.Settled():
                self._reply = {}
            case facts.CallFinished(message=ToolResultMessage() as result) if call := self._calls.get(
                result.tool_call_id
            ):
                _finish(call, result)
            case facts.ShellStarted():
                self._shells[fact.work] = _running_shell(fact, record.at)
            case facts.ShellFinished(message=ran):
                self._shells[fact.work] = ShellBlock(ran.output, ran.command, ran.exclude_from_context, ran)
            case facts.Notified() if fact.level != "draft":
                self.notify(fact)
        if note := _note_for(fact, state):
            self.append(note)

    def apply_progress(self, progress: Progress, state: SessionState) -> None:
        """Adds streamed text to the reply, tool call or `!` command that it belongs to."""
        if state.run and state.run.stage == "asking" and progress.work == state.run.request:
            self._stale = True
            for delta in progress.deltas:
                if delta.index not in self._reply:
                    self._reply[delta.index] = (
                        StreamedCall(delta) if delta.kind == "toolcall" else StreamedText(delta.kind)
                    )
                self._reply[delta.index].add(delta.text)
        elif (block := self._shells.get(progress.work) or self._call_doing(progress.work, state)) and block.started:
            text = block.text + "".join(delta.text for delta in progress.deltas)
            block.text = text[-_LIVE_OUTPUT:] if progress.tail is None else progress.tail
            block.revision += 1

    def _add(self, entry: Entry, state: SessionState) -> None:
        if reply_in(entry):
            self._reply = {}
        elif isinstance(message_in(entry), BashMessage):
            left = {shell.started.work for shell in state.shells}
            self._shells = {work: shell for work, shell in self._shells.items() if work in left}
        self._after += self._read([entry], self._calls)

    def _read(self, entries: Iterable[Entry], calls: Calls) -> list[Block]:
        made: list[Block] = []
        for entry in entries:
            if isinstance(message := message_in(entry), ToolResultMessage):
                self._deliver(message, calls)
            elif made and isinstance(made[-1], Note) and _hides_its_parent(entry):
                made.append(Note("Asked again", "warning", "↻", gap=False))  # all that the tree keeps of a retry
            else:
                made += blocks_of(entry, calls)
        return made

    def _deliver(self, result: ToolResultMessage, calls: Calls) -> None:
        if call := calls.pop(result.tool_call_id, None):
            _finish(call, result)
        else:
            self._early_results[result.tool_call_id] = result

    def _call_doing(self, work: str, state: SessionState) -> ToolCallBlock | None:
        calls = state.run.calls if state.run else ()
        asked = (call.asked.id for call in calls if call.dispatched and call.dispatched.work == work)
        return self._calls.get(next(asked, ""))


def _running_shell(started: facts.ShellStarted, at: int) -> ShellBlock:
    return ShellBlock("", started.command, started.excluded, started=at)


def _hides_its_parent(entry: Entry) -> bool:
    return isinstance(entry, ContextEditEntry) and entry.target_id == entry.parent_id and not entry.replacement


def _finish(call: ToolCallBlock, result: ToolResultMessage) -> None:
    call.text = ""
    call.result = result
    call.started = None
    call.revision += 1


def _note_for(fact: facts.Fact, state: SessionState) -> Note | None:
    match fact:
        case facts.RetryScheduled():
            return Note(f"Retry {fact.attempt} of {fact.max_attempts}", "warning", "↻", gap=False)
        case facts.JobRetried(began=False):
            return Note(f"The summary failed and is asked for again: {fact.retry.error_message}", "warning", "↻")
        case facts.ModelAsked() if state.run and state.run.interrupted_requests:
            return Note("A restart cut the reply, so it is asked for again.", "warning", "↻")
        case facts.JobEnded(error_message=str(problem)):
            return Note(problem, "error", "✗")
        case facts.JobEnded(aborted=True):
            return Note("The summary was cancelled.", "warning", "■")
        case facts.JobEnded(result=Compacted() as result):
            return Note(f"About {count(result.estimated_tokens_after)} tokens are left in the context.", gap=False)
        case facts.CheckFinished(check) if check and check.passed:
            return Note(f"The check passed: {check.command}", "success", "✓")
        case facts.Settled(paused=str(reason)):
            return Note(f"Paused. {reason} /continue goes on.", "warning", "■")
        case facts.InvocationEnded(error=str(problem)):
            return Note(problem, "error", "✗")
    return None


def restoration_note(done: Restoration) -> Note:
    """What a rewind did to the files."""
    text = f"Restored {pluralise(len(done.files), 'file')}; /rewind undo takes that back."
    kept = [f"Left as they are, as someone else has changed them: {', '.join(done.conflicts)}"] * bool(done.conflicts)
    if done.uncertain:
        paths = ", ".join(each.path for each in done.uncertain)
        kept.append(f"Left as they are, as they may be someone else's: {paths}")
    kept += [f"Not restored: {each.path}, as {each.reason}" for each in done.unrestored]
    return Note("\n".join((text, *kept, *done.notes)), "warning" if done.is_incomplete else "success", "↺")
