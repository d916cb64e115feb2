"""Decides when a session's folder is looked at.

A span opens with a snapshot, just before a command, and closes with another once the session's calls
have paused. So what people change while the model is thinking is no part of it, and calls that follow
each other closely share one pair of snapshots. A span that a crash cuts short is forgotten: afterwards
nobody could tell whose changes were whose.
"""

import asyncio
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from inspect import iscoroutine
from pathlib import Path

from inspan.actors.executor.git import checkout_top
from inspan.actors.executor.snapshots.archive import Archive, Snapshot, Step, Version, read_file
from inspan.actors.executor.snapshots.scanning import TooLarge
from inspan.actors.executor.workspace import explain
from inspan.bus.errors import InspanError
from inspan.bus.ledger import Eventually, Recent
from inspan.bus.rewinding import Recording, SnapshotSettings
from inspan.bus.tools import ToolResult, Workspace

_PAUSE_SECONDS = 0.1
_PRUNE_DELAY_SECONDS = 120
_PRUNE_EVERY_SECONDS = 6 * 3600


class _Span:
    def __init__(self, archive: Archive, recording: Recording, opening: asyncio.Task[Snapshot | None]) -> None:
        self.archive, self.recording, self.opening = archive, recording, opening
        self.steps: list[Step] = []  # by `write` and `edit`, which may touch what snapshots leave out
        self.foreign: list[Step] = []  # by those of other sessions, meanwhile
        self.running = 0
        self.pause: asyncio.TimerHandle | None = None


class Recorder:
    def __init__(self, home: Path, travelling: Path) -> None:
        self._home, self._travelling = home, travelling
        self._spans: dict[str, _Span] = {}  # by session
        self._closing: dict[str, asyncio.Task[None]] = {}
        self._watching: set[_Span] = set()  # those too that are being closed
        self._problems: Recent[str, str] = Recent(1024)
        self._prune_at = 0.0

    def archive(self, workspace: Workspace) -> Archive:
        """Of the whole checkout, whose ignore files apply and which a command can reach just as well."""
        cwd, variables = os.path.realpath(workspace.cwd), workspace.caller.variables
        top = checkout_top(cwd)
        root = cwd if top in (None, "/", variables.get("HOME")) else str(top)
        directory = self._home / "snapshots" / hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
        if Path(root).is_relative_to(self._travelling):
            directory = Path(root).with_name("snapshots")  # it goes when the workspace does
        return Archive(directory, root, variables, hidden=str(self._home))

    def copy_ahead(self, workspace: Workspace, limits: SnapshotSettings) -> None:
        """Opens no span. It only leaves the snapshot before the command with next to nothing to read."""

        def copy() -> None:
            with suppress(OSError, InspanError):  # that snapshot will meet the same fault, and report it
                try:
                    archive.snapshot(limits)
                except TooLarge as error:  # which is raised only once
                    self._note_problem(workspace.session, archive, error)

        if not (archive := self.archive(workspace)).has_first_copy:
            asyncio.get_running_loop().run_in_executor(None, copy)

    def around(
        self, workspace: Workspace, start: Callable[[], Eventually[ToolResult]], *, notes_itself: bool
    ) -> Eventually[ToolResult]:
        """Runs a call that may change files. One that `notes_itself` goes through `noting`, and opens no span."""
        session, recording = workspace.session, workspace.recording
        assert recording
        self._prune_later(workspace, recording)
        if not (span := self._spans.get(session)):
            if notes_itself:
                closing = self._closing.get(session)
                return _after(closing, start) if closing else start()
            archive = self.archive(workspace)
            opening = asyncio.create_task(self._open(session, archive, recording))
            span = self._spans[session] = _Span(archive, recording, opening)
            self._watching.add(span)
        if span.pause:
            span.pause.cancel()
        span.running += 1
        return self._within(session, span, start)

    def noting(self, workspace: Workspace, path: str, change: Callable[[], ToolResult]) -> Callable[[], ToolResult]:
        """`change`, which writes that one file, with the file's versions kept. It may run on a thread."""
        if not (recording := workspace.recording):
            return change
        span = self._spans.get(workspace.session)
        archive = span.archive if span else self.archive(workspace)

        def version(real: bytes) -> Version | None:
            held = read_file(real, recording.limits.max_file_megabytes << 20)
            return held and Version(held[0], archive.keep(held[1]))

        def noted() -> ToolResult:
            try:
                before = version(real := os.fsencode(os.path.realpath(path)))
            except OSError:
                return change()
            result = change()
            with suppress(OSError):
                steps = [Step(real, before, version(real))]
                if span:
                    span.steps += steps
                else:
                    archive.file(recording.turn, steps)
                for other in self._watching - {span}:
                    other.foreign += steps
            return result

        return noted

    async def finish(self, session: str) -> str | None:
        """Returns once all that the session has changed is filed, or with why some of it is not."""
        self._close(session)
        if closing := self._closing.get(session):
            await asyncio.shield(closing)
        return self._problems.pop(session, None)

    async def finish_all(self) -> None:
        for session in {*self._spans, *self._closing}:
            await self.finish(session)

    async def _within(self, session: str, span: _Span, start: Callable[[], Eventually[ToolResult]]) -> ToolResult:
        try:
            return await _after(span.opening, start)
        finally:
            span.running -= 1
            if not span.running and self._spans.get(session) is span:
                span.pause = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._close, session)

    async def _open(self, session: str, archive: Archive, recording: Recording) -> Snapshot | None:
        if closing := self._closing.get(session):
            await closing
        return await asyncio.to_thread(self._snapshot, session, archive, recording)

    def _close(self, session: str) -> None:
        async def close(span: _Span) -> None:
            try:
                await asyncio.to_thread(self._file, session, span, await span.opening)
            except (OSError, InspanError) as error:
                self._note_problem(session, span.archive, error)
            finally:
                self._watching.remove(span)
                if self._closing.get(session) is asyncio.current_task():
                    del self._closing[session]

        if span := self._spans.pop(session, None):
            if span.pause:
                span.pause.cancel()
            self._closing[session] = asyncio.create_task(close(span))

    def _file(self, session: str, span: _Span, before: Snapshot | None) -> None:
        archive, steps = span.archive, span.steps
        if before and (after := self._snapshot(session, archive, span.recording)):
            found = _without(span.foreign, archive.compare(before, after))
            unseen = archive.unseen(step.path for step in steps) - {step.path for step in found} if steps else set()
            steps = [*found, *(step for step in steps if step.path in unseen)]
        archive.file(span.recording.turn, steps)

    def _snapshot(self, session: str, archive: Archive, recording: Recording) -> Snapshot | None:
        try:
            return archive.snapshot(recording.limits)
        except (OSError, InspanError) as error:
            self._note_problem(session, archive, error)
            return None

    def _note_problem(self, session: str, archive: Archive, error: Exception) -> None:
        if isinstance(error, TooLarge):
            cause = f"{archive.root} is too large for snapshots ({error})"
        else:
            reason = explain(error) if isinstance(error, OSError) else str(error).removesuffix(".")
            cause = f"No snapshot of {archive.root} could be taken ({reason})"
        self._problems[session] = f"{cause}, so rewind will not take back what commands change there."

    def _prune_later(self, workspace: Workspace, recording: Recording) -> None:
        def prune() -> None:
            from inspan.actors.executor.snapshots.pruning import prune_all

            prune_all(self._home / "snapshots", recording.limits, workspace.caller.variables)

        loop = asyncio.get_running_loop()
        if loop.time() >= self._prune_at:
            self._prune_at = loop.time() + _PRUNE_EVERY_SECONDS
            loop.call_later(_PRUNE_DELAY_SECONDS, loop.run_in_executor, None, prune)


def _without(foreign: list[Step], found: list[Step]) -> list[Step]:
    """Takes what others are known to have done off the start and the end of each file's change."""
    own = {step.path: step for step in found}
    for step in foreign:
        if (whole := own.get(step.path)) and whole.before == step.before:
            own[step.path] = Step(step.path, step.after, whole.after)
    for step in reversed(foreign):
        if (whole := own.get(step.path)) and whole.before != whole.after == step.after:
            own[step.path] = Step(step.path, whole.before, step.before)
    return list(own.values())


async def _after(task: asyncio.Task[object], start: Callable[[], Eventually[ToolResult]]) -> ToolResult:
    """Those that wait for one task go on in the order they came, which keeps a reply's changes in order."""
    await task
    outcome = start()
    return await outcome if iscoroutine(outcome) else outcome  # type: ignore[return-value]
