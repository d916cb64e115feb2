"""One browser tab: the page that it has open, the frames that keep it current, and its calls.

A frame is rendered only when the tab is ready for one, and has all that differs from what the tab holds. So nothing is
queued for a tab that has stalled, and one that comes back is sent only what it missed.
"""

import asyncio
import time
from collections import deque
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from starlette.websockets import WebSocket, WebSocketDisconnect

from inspan.bus.codec import decoder, encode
from inspan.bus.model.tasks import Task
from inspan.common.errors import InspanError
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.board.labels import announcement
from inspan.frontends.web.access.devices import Device
from inspan.frontends.web.errors import explain, log_if_bug
from inspan.frontends.web.frames import Screen, Slots
from inspan.frontends.web.pages.base import Page, PageContext, ProblemPage
from inspan.frontends.web.pages.routes import page_at
from inspan.frontends.web.protocol import (
    SIGNED_OUT,
    Ack,
    Alert,
    Call,
    Cursor,
    FleetState,
    Frame,
    FromTab,
    Hello,
    Open,
    Ping,
    Reply,
    ToTab,
)
from inspan.frontends.web.render.navigation import sidebar
from inspan.frontends.web.render.widgets import session_address
from inspan.frontends.web.services import Services

_FRAME_SECONDS = 0.016
_FRAMES_IN_FLIGHT = 4
_MAX_UNSENT = 200  # replies and alerts
_REVOCATION_SECONDS = 0.25
_MALFORMED = 1007  # a WebSocket close code


class _Visit:
    """A page from its opening until the tab has left it and its last call has ended."""

    def __init__(self, context: PageContext, cursor: Cursor) -> None:
        self.address = context.address
        self.calls = BackgroundWork(log_if_bug)
        self.page: Page | None = None
        self.opening = context.services.background.spawn(self._open(context, cursor))

    async def _open(self, context: PageContext, cursor: Cursor) -> Page:
        page = page_at(context)
        try:
            if page.needs_fleet:
                await context.services.feed.loaded.wait()
            await page.enter(cursor)
        except Exception as error:
            page.close()
            page = ProblemPage(context, explain(error))
        self.page = page
        context.redraw()
        return page

    async def close(self) -> None:
        page = await self.opening
        await self.calls.finished()
        page.close()


class Tab:
    """Serves one authenticated WebSocket."""

    def __init__(self, socket: WebSocket, device: Device, services: Services, hello: Hello) -> None:
        self._socket = socket
        self._device = device
        self._services = services
        self._hello = hello
        self._can_act = device.role == "frontend" and not services.is_read_only
        self._visit: _Visit | None = None
        self._request = Open(0, "")
        self._screen = Screen({})
        self._page_slots: Slots | None = None  # None once the page has changed
        self._last_frame: Frame | None = None
        self._in_flight = 0
        self._unsent: deque[ToTab] = deque([hello], maxlen=_MAX_UNSENT)
        self._wakeup = asyncio.Event()

    async def run(self) -> int:
        """Returns when the tab has gone or must go, with the code to close its socket with."""
        loops = [asyncio.ensure_future(each) for each in (self._receive(), self._send(), self._watch_device())]
        self._services.feed.watchers.add(self)
        self._services.fleet.watchers.add(self._show_fleet_state)
        if self._services.fleet.is_offline:
            self._show_fleet_state(True)
        try:
            ended, _ = await asyncio.wait(loops, return_when=asyncio.FIRST_COMPLETED)
            return ended.pop().result()
        finally:
            self._services.feed.watchers.discard(self)
            self._services.fleet.watchers.discard(self._show_fleet_state)
            self._leave()
            for loop in loops:
                loop.cancel()

    # The task feed's events

    def tasks_changed(self) -> None:
        if self._visit and self._visit.page and self._visit.page.shows_tasks:
            self._page_slots = None
        self._wakeup.set()

    def alert(self, task: Task) -> None:
        self._push(Alert(announcement(task), task.reason or task.last_line, session_address(task.id)))

    # From the tab

    async def _receive(self) -> int:
        while (received := await self._socket.receive())["type"] == "websocket.receive":
            if not self._is_signed_in():
                return SIGNED_OUT
            try:
                message = decoder(FromTab).decode(received.get("text") or "")
            except msgspec.DecodeError:
                return _MALFORMED
            match message:
                case Open():
                    self._open(message)
                case Call():
                    self._call(message)
                case Ack():
                    self._in_flight = max(0, self._in_flight - 1)
                    self._wakeup.set()
                case Ping():
                    self._push(self._hello)
        return 1000

    async def _watch_device(self) -> int:
        while self._is_signed_in():
            await asyncio.sleep(_REVOCATION_SECONDS)
        return SIGNED_OUT

    def _is_signed_in(self) -> bool:
        try:
            return self._services.devices.is_valid(self._device)
        except InspanError:  # the file of devices is damaged
            return False

    def _open(self, request: Open) -> None:
        self._leave()
        self._request = request
        self._screen = Screen(request.held)
        self._page_slots = None
        self._last_frame = None
        self._visit = self._new_visit(request.address, request.cursor)

    def _new_visit(self, address: str, cursor: Cursor) -> _Visit:
        context = PageContext(self._services, self._device, self._can_act, address, self._redraw, self._push)
        return _Visit(context, cursor)

    def _leave(self) -> None:
        if self._visit:
            self._services.background.spawn(self._visit.close())

    def _call(self, call: Call) -> None:
        """Starts a call, which goes on even if the tab does not. It may be a message from a page that was left."""

        async def run(visit: _Visit) -> Reply:
            try:
                page = await visit.opening
                return await page.call(call) or Reply()
            except Exception as error:
                return Reply(error=explain(error))

        def answer(done: asyncio.Future[Reply]) -> None:
            if not done.cancelled():
                self._push(replace(done.result(), id=call.id))
                self._redraw()

        visit = self._visit
        if not (visit and visit.address == call.address):
            visit = self._new_visit(call.address, Cursor())
        visit.calls.spawn(run(visit)).add_done_callback(answer)
        if visit is not self._visit:
            self._services.background.spawn(visit.close())

    # To the tab

    def _redraw(self) -> None:
        self._page_slots = None
        self._wakeup.set()

    def _push(self, message: ToTab) -> None:
        self._unsent.append(message)
        self._wakeup.set()

    def _show_fleet_state(self, is_offline: bool) -> None:
        self._push(FleetState(is_offline))

    async def _send(self) -> int:
        with suppress(WebSocketDisconnect):
            while True:
                self._wakeup.clear()
                started = time.monotonic()
                frame = self._next_frame() if self._in_flight < _FRAMES_IN_FLIGHT else None
                messages = [*filter(None, [frame]), *self._unsent]  # a reply comes after what its call changed
                self._unsent.clear()
                for message in messages:
                    await self._socket.send_text(encode(message).decode())
                if frame:
                    await asyncio.sleep(started + _FRAME_SECONDS - time.monotonic())
                await self._wakeup.wait()
        return 1000

    def _next_frame(self) -> Frame | None:
        """The frame that brings the tab up to date, or None if it is."""
        if not (self._visit and (page := self._visit.page)):
            return None
        if self._page_slots is None:
            try:
                self._page_slots = page.render()
            except Exception as error:
                page = ProblemPage(page.context, explain(error))
                self._page_slots = page.render()
        feed = self._services.feed
        side = feed.rendered(("side", self._can_act), lambda: sidebar(feed.sections, feed.needing_user, self._can_act))
        changes = self._screen.update({"side": side, **self._page_slots})
        title = f"({feed.needing_user}) " * bool(feed.needing_user) + f"{page.title} · inspan"
        without_slots = Frame(self._request.visit, page.kind, title, page.cursor, {})
        if not changes and without_slots == self._last_frame:
            return None
        self._last_frame = without_slots
        self._in_flight += 1
        return replace(without_slots, slots=changes)
