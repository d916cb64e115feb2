"""The sandboxes of an executor's sessions. Each ends after ten minutes without a call."""

import asyncio
import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import wait

from inspan.actors.executor.sandbox.session import SandboxRequest, SessionSandbox
from inspan.actors.executor.session_queues import abandon_if_stuck
from inspan.actors.threads import POOL
from inspan.bus.messages.executor import ProcessInput
from inspan.bus.messages.workers import Progress
from inspan.bus.transport.loop import Future
from inspan.common.agent_dir import AgentDir

_IDLE_SECONDS = 600
_CLOSING_SECONDS = 3


class SandboxPool:
    """A sandbox for each session that asks for one."""

    def __init__(self, agent_dir: AgentDir, report: Callable[[Progress], None]) -> None:
        self._agent_dir = agent_dir
        self._report = report
        self._sandboxes: dict[str, SessionSandbox] = {}  # by session
        self._calls: Counter[str] = Counter()
        self._idle: dict[str, tuple[asyncio.TimerHandle, str]] = {}  # with the session's folder

    async def ask(self, request: SandboxRequest, cancelled: Future[None] | None = None) -> object:
        session = request.workspace.session
        if session not in self._sandboxes:
            self._end_removed_copies()
            self._sandboxes[session] = SessionSandbox(self._agent_dir, self._report)
        if idle := self._idle.pop(session, None):
            idle[0].cancel()
        self._calls[session] += 1
        try:
            answer = self._sandboxes[session].ask(request, cancelled)
            return await (abandon_if_stuck(answer, cancelled) if cancelled else answer)
        finally:
            self._calls[session] -= 1
            if not self._calls[session]:
                timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._end, session)
                self._idle[session] = (timer, request.workspace.cwd)

    def write_input(self, sent: ProcessInput) -> None:
        if sandbox := self._sandboxes.get(sent.session):
            sandbox.write_input(sent)

    def close(self) -> None:
        """Ends every sandbox. What is not finished in time is finished by the next executor."""
        processes = filter(None, (sandbox.process for sandbox in self._sandboxes.values()))
        wait([POOL.submit(process.end) for process in processes], _CLOSING_SECONDS)

    def _end_removed_copies(self) -> None:
        """Ends the sandboxes of synced copies that have been removed. Those are on the agent directory's disk."""
        for session, (_, cwd) in list(self._idle.items()):
            if cwd.startswith(f"{self._agent_dir.path}/") and not os.path.isdir(cwd):
                self._end(session)

    def _end(self, session: str) -> None:
        self._idle.pop(session)[0].cancel()
        del self._calls[session]
        self._sandboxes.pop(session).end()
