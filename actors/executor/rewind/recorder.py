"""Records each call that may change files in its folder's history, on threads, so that no folder holds up another.

A command's result does not wait for the scan after it. The session's next change does.
"""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import Future as ThreadFuture
from contextlib import suppress
from inspect import iscoroutine
from pathlib import Path
from threading import Lock
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.executor.rewind.history import (
    FolderHistory,
    RecordedCommand,
    StillTooLarge,
    describe_failure,
    root_of,
)
from inspan.actors.executor.rewind.overlaps import RunningCall, RunningCalls
from inspan.actors.executor.tools import CANCELLED
from inspan.actors.threads import POOL, STUCK_SECONDS, start_thread
from inspan.bus.call_ledger import Eventually
from inspan.bus.messages.executor import Workspace
from inspan.bus.model.snapshots import SnapshotRequest, SnapshotSettings
from inspan.bus.model.tools import ToolResult
from inspan.bus.transport.loop import Future
from inspan.common.errors import InspanError
from inspan.common.lru import LruCache

_WATCHED_FOLDERS = 16
_EARLY_COPY_MEGABYTES = 128  # the most that is copied for a run that may never need it
_EXPIRE_DELAY_SECONDS = 120
_EXPIRE_EVERY_SECONDS = 6 * 3600


class _Unverified(Struct):
    """The commands of a run whose changes only the watcher has reported, with no full scan since."""

    history: FolderHistory
    recording: SnapshotRequest
    since_ns: int
    until_ns: int


class CallRecorder:
    """Records an executor's calls in the histories of their folders."""

    def __init__(self, agent_dir: Path, calls: RunningCalls) -> None:
        self._agent_dir = agent_dir
        self._calls = calls
        self._guard = Lock()
        self._histories: dict[str, FolderHistory] = {}  # by root, the least recently used first
        self._ending: dict[str, set[ThreadFuture[None]]] = {}  # by session
        self._starting: dict[str, asyncio.Future[None]] = {}  # by session: resolved when its latest call has started
        self._unverified: LruCache[str, _Unverified] = LruCache(1024)
        self._problems: LruCache[str, str] = LruCache(1024)
        self._expire_at = 0.0

    def history(self, workspace: Workspace) -> FolderHistory:
        """The history of a workspace's folder. It blocks."""
        variables = workspace.caller.variables
        root = root_of(workspace.cwd, variables)
        with self._guard:
            history = self._histories.pop(root, None) or FolderHistory(self._agent_dir, root, variables)
            self._histories[root] = history
            if len(self._histories) > _WATCHED_FOLDERS:
                POOL.submit(self._histories.pop(next(iter(self._histories))).close)
        history.use(variables)
        return history

    def prewarm(self, workspace: Workspace, limits: SnapshotSettings, *, early: bool) -> None:
        def copy() -> None:
            with suppress(OSError, InspanError):  # the scan before the command will meet the same fault, and report it
                history = self.history(workspace)
                if not early or os.path.lexists(f"{history.root}/.git"):  # not a folder of a checkout of dot files
                    history.prewarm(workspace.session, limits)

        if early:
            limits = replace(limits, max_megabytes=min(limits.max_megabytes, _EARLY_COPY_MEGABYTES))
        POOL.submit(copy)

    def around(
        self,
        workspace: Workspace,
        start: Callable[[], Eventually[ToolResult]],
        cancelled: Future[None],
        file: str | None,
    ) -> Eventually[ToolResult]:
        """Runs a call that may change files, between two scans.

        `file` is the only one that it changes. Such a call records itself and needs no scans, except in a sandbox.
        """
        records_itself = file is not None and not workspace.sandbox
        session = workspace.session
        self._expire_later(workspace)
        earlier = [asyncio.wrap_future(ending) for ending in self._pending(session)]
        earlier += filter(None, [self._starting.get(session)])
        if records_itself and not earlier:
            return start()
        started = self._starting[session] = asyncio.get_running_loop().create_future()

        def note_started() -> None:
            if not started.done():
                started.set_result(None)
            if self._starting.get(session) is started:
                del self._starting[session]

        async def run() -> ToolResult:
            beginning = call = None
            try:
                for each in earlier:  # which keeps a reply's calls in order
                    if not await _unless_cancelled(each, cancelled):
                        return CANCELLED
                if not records_itself:
                    beginning = start_thread(lambda: self._begin(workspace, file))
                    if not (beginning.done() or await _unless_cancelled(asyncio.wrap_future(beginning), cancelled)):
                        return CANCELLED
                    begun = beginning.result()
                    call = self._calls.add(workspace, begun[0].root if begun else None)
                outcome = start()
                note_started()
                return await outcome if iscoroutine(outcome) else outcome  # type: ignore[return-value]
            finally:
                note_started()
                if call:
                    self._calls.remove(call)
                if beginning:
                    self._ending.setdefault(session, set()).add(POOL.submit(self._end, session, beginning, call))

        return run()

    def record_write(
        self, workspace: Workspace, path: str, change: Callable[[], ToolResult]
    ) -> Callable[[], ToolResult]:
        """`change`, which writes that one file, with the file's versions kept. It is called on a thread."""
        if not (recording := workspace.snapshot_request):
            return change
        return lambda: self.history(workspace).record_write(workspace.session, recording, path, change)

    async def finish(self, session: str) -> str | None:
        """Returns once all that the session has changed is recorded, or with why some of it is not."""
        if pending := self._pending(session):
            await asyncio.wait(map(asyncio.wrap_future, pending), timeout=STUCK_SECONDS)
        with self._guard:
            unverified = self._unverified.pop(session, None)
            problem = self._problems.pop(session, None)
        if unverified and unverified.history.scanner.is_watching:
            POOL.submit(_verify, unverified)
        return problem

    async def finish_all(self) -> None:
        await asyncio.gather(*map(self.finish, list(self._ending)))

    def _pending(self, session: str) -> set[ThreadFuture[None]]:
        pending = {ending for ending in self._ending.pop(session, ()) if not ending.done()}
        if pending:
            self._ending[session] = pending
        return pending

    def _begin(self, workspace: Workspace, file: str | None) -> tuple[FolderHistory, RecordedCommand] | None:
        assert workspace.snapshot_request
        root = workspace.cwd
        try:
            history = self.history(workspace)
            root = history.root
            written = os.path.join(workspace.cwd, file) if file and "\0" not in file else None
            return history, history.begin_command(workspace.session, workspace.snapshot_request, written)
        except (OSError, InspanError) as error:
            self._note_problem(workspace.session, root, error)
            return None

    def _end(
        self,
        session: str,
        beginning: ThreadFuture[tuple[FolderHistory, RecordedCommand] | None],
        call: RunningCall | None,
    ) -> None:
        if not (begun := beginning.result()):
            return
        history, command = begun
        ended_ns = time.time_ns()
        began_ns = ended_ns - int((time.monotonic() - command.began) * 1e9)
        try:
            history.end_command(command, overlapped=bool(call and call.overlapped))
        except (OSError, InspanError) as error:
            self._note_problem(session, history.root, error)
            return
        with self._guard:
            earlier = self._unverified.get(session)
            since_ns = earlier.since_ns if earlier else began_ns
            self._unverified[session] = _Unverified(history, command.recording, since_ns, ended_ns)

    def _note_problem(self, session: str, root: str, error: Exception) -> None:
        if not isinstance(error, StillTooLarge):
            with self._guard:
                cause = describe_failure(root, error)
                self._problems[session] = f"Rewind will not take back what commands change, because {cause}."

    def _expire_later(self, workspace: Workspace) -> None:
        def expire() -> None:
            from inspan.actors.executor.rewind.retention import expire_all

            expire_all(self._agent_dir, self.history(workspace).scanner.variables)

        loop = asyncio.get_running_loop()
        if loop.time() >= self._expire_at:
            self._expire_at = loop.time() + _EXPIRE_EVERY_SECONDS
            loop.call_later(_EXPIRE_DELAY_SECONDS, POOL.submit, expire)


def _verify(unverified: _Unverified) -> None:
    with suppress(OSError, InspanError):
        unverified.history.verify(unverified.recording, unverified.since_ns, unverified.until_ns)


async def _unless_cancelled(work: asyncio.Future[Any], cancelled: Future[None]) -> bool:
    """Waits for `work`, which goes on even if the call is cancelled. Says whether it is done."""
    if not work.done():
        stop = asyncio.get_running_loop().create_future()
        cancelled.add_done_callback(lambda _: stop.set_result(None))
        await asyncio.wait([work, stop], return_when=asyncio.FIRST_COMPLETED)
    return work.done()
