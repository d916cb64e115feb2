"""Runs a session's tools under bubblewrap: all of them, in a process of their own that can see little else.

The executor stays outside, with the ledger, the snapshots and the link to the fleet. It talks to the
process inside over one socket, which no command inherits.

    box          one sandbox's process
    walls        what is visible and writable inside
    placeholder  keeps `.inspan` from being made inside
    __main__     the process inside
"""

import asyncio
import os
from collections.abc import Callable
from typing import Any, cast

from msgspec.structs import replace

from inspan.actors.executor.sandbox.box import Box
from inspan.actors.executor.sandbox.walls import environment_for
from inspan.bus.errors import InspanError
from inspan.bus.home import Home
from inspan.bus.loop import Future
from inspan.bus.sockets import Peer, Routes
from inspan.bus.tools import Look, RunShell, RunTool, Workspace
from inspan.bus.workers import Cancel, Progress

_IDLE_SECONDS = 600


class Boxes:
    def __init__(self, home: Home, report: Callable[[Progress], None]) -> None:
        self._home, self._report = home, report
        self._boxes: dict[str, Box] = {}  # by session

    async def ask(self, request: RunTool | RunShell | Look, cancelled: Future[None] | None = None) -> object:
        workspace, work = request.workspace, getattr(request, "work", None) or str(id(request))
        box = self._box_for(workspace)
        inside = replace(workspace, caller=environment_for(workspace.caller), sandbox=None, recording=None)
        box.works.add(work)
        try:
            peer, _ = await box.line
            answer = peer.ask(cast(Any, replace(request, workspace=inside)))
            if cancelled:
                cancelled.add_done_callback(lambda _: peer.send(Cancel(work)))
            return await answer
        except InspanError as error:
            if error.code != "gone":
                raise
            words = self._end(workspace.session, box)
            if isinstance(request, Look):
                raise InspanError(f"The sandbox cannot be enforced here, so nothing was run: {words}") from error
            raise InspanError("The sandbox ended during the call.", "stale") from error
        finally:
            box.works.discard(work)
            if box.idle:
                box.idle.cancel()
            box.idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._end_if_idle, workspace.session, box)

    def close(self) -> None:
        for session, box in list(self._boxes.items()):
            self._end(session, box)

    def _box_for(self, workspace: Workspace) -> Box:
        def relay(_: Peer, progress: Progress) -> None:
            if progress.work in box.works:
                self._report(progress)

        if old := self._boxes.get(workspace.session):
            if old.serves(workspace):
                return old
            self._end(workspace.session, old)
        for session, other in list(self._boxes.items()):
            if not os.path.isdir(other.cwd):  # a travelling workspace that has made way
                self._end_if_idle(session, other)
        routes = Routes()
        routes.on(Progress, relay)
        box = self._boxes[workspace.session] = Box(workspace, self._home, routes)
        return box

    def _end_if_idle(self, session: str, box: Box) -> None:
        if not box.works:
            self._end(session, box)

    def _end(self, session: str, box: Box) -> str:
        if self._boxes.get(session) is box:
            del self._boxes[session]
        return box.end()
