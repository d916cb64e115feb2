"""The bus on ZeroMQ: a `Hub` listens (ROUTER) and a `Link` dials one (DEALER). `bus.remote` takes it to other machines.

Both ends see a connection as a `Peer`, which delivers in order or ends; it never skips a message.
It ends when either process dies or a bounded queue fills. The link then dials again, the hub greets
it as a stranger, and the link repeats the requests that were not answered. So requests must be
idempotent, and whatever a notification sets up must be set up again on each greeting.
"""

import os
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import cache
from inspect import iscoroutine
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import zmq

from inspan.bus import VERSION
from inspan.bus.codec import decoder
from inspan.bus.transport.loop import Future, Loop, reject, resolve
from inspan.bus.transport.wire import (
    MAX_FRAME_BYTES,
    PROTOCOL,
    Answer,
    Beat,
    Bytes,
    ErrorReply,
    Greeting,
    Notification,
    Request,
    answer_type,
    pack,
    unpack,
)
from inspan.common.agent_dir import is_own_folder
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError, internal_error_message
from inspan.common.installation import is_outdated
from inspan.common.process_context import headroom

HEARTBEAT_SECONDS = 1.0
QUEUE_LIMIT = 10_000  # messages per peer and direction
_MAX_SOCKETS = 8192  # a program takes two for each session that it attaches to
_BURST = 200  # messages handled before timers and other sockets get a turn
DIAL = b""  # ZeroMQ sends this on each new connection; a link also sends it to start over

# Plain ints: pyzmq's enums cost more than the calls that take them.
_NOBLOCK = int(zmq.NOBLOCK)
_MORE = int(zmq.SNDMORE)
_EVENTS = int(zmq.EVENTS)
_READABLE = int(zmq.POLLIN)
_HEARTBEAT = Beat.__name__.encode()

M = TypeVar("M", bound=Notification | Request[Any])


def warn(problem: str, *, traceback: bool = False) -> None:
    """Logs a warning about the bus."""
    import logging  # a healthy frontend never needs it

    logging.getLogger("inspan.bus").warning("%s", problem, exc_info=traceback)


class Routes:
    """A table of handlers by message type. What a handler returns, or its coroutine returns, is the answer."""

    def __init__(self) -> None:
        self.table: dict[bytes, tuple[Any, Callable[[Peer, Any], object]]] = {}

    def on(self, kind: type[M], handler: Callable[["Peer", M], object]) -> None:
        self.table[kind.__name__.encode()] = (kind, handler)


class Peer:
    """The other end of one connection. It sends messages there, and hands those that come from there to the routes."""

    def __init__(self, loop: Loop, routes: Routes, token: bytes, transmit: Callable[[Bytes], None]) -> None:
        self.token = token
        self.connected = True
        self.protocol = PROTOCOL
        self._loop = loop
        self._routes = routes
        self._transmit = transmit
        self._numbers = count(1)
        self._awaited: dict[int, tuple[Any, Future[Any]]] = {}
        self._handling: set[Future[None]] = set()  # asyncio holds tasks only weakly

    def send(self, notification: Notification) -> None:
        self._put(type(notification).__name__.encode(), 0, notification)

    def ask(self, request: Request[Answer]) -> Future[Answer]:
        """Sends a request. The answer fails with the code `gone` if the connection ends first."""
        answer = self._loop.create_future()
        number = next(self._numbers)
        shape = answer_type(type(request))
        self._awaited[number] = (shape, answer)
        try:
            self._put(type(request).__name__.encode(), number, request)
        except InspanError as error:
            reject(self._awaited.pop(number)[1], error)
        if not self.connected:
            self.end()
        decoder(shape)  # the first of a kind takes milliseconds to build, and the other end is now at work
        return answer

    def end(self) -> None:
        """Marks the connection as ended, and fails the requests that are waiting for an answer."""
        self.connected = False
        awaited = self._awaited
        self._awaited = {}
        for _, answer in awaited.values():
            reject(answer, InspanError("The connection ended before the answer came.", "gone"))

    def _put(self, kind: bytes, number: int, body: object) -> None:
        if self.connected:
            self._transmit(pack(self.token, kind, number, body, self.protocol))

    def receive(self, kind: bytes, number: int, body: memoryview) -> None:
        if kind in (b"ok", b"failed"):
            self._take_answer(kind, number, body)
        elif kind != _HEARTBEAT:
            self._handle(kind, number, body)

    def _take_answer(self, kind: bytes, number: int, body: memoryview) -> None:
        if number not in self._awaited:
            return
        shape, answer = self._awaited.pop(number)
        try:
            if kind == b"ok":
                resolve(answer, decoder(shape).decode(body))
            else:
                failure = decoder(ErrorReply).decode(body)
                reject(answer, InspanError(failure.message, failure.code))
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            reject(answer, InspanError(f"An answer could not be read: {error}"))

    def _handle(self, kind: bytes, number: int, body: memoryview) -> None:
        try:
            shape, handler = self._routes.table[kind]
            message = decoder(shape).decode(body)
        except (KeyError, ValueError, RecursionError, msgspec.DecodeError) as error:
            warn(f"dropped a malformed {kind!r} message: {error}")
            self._answer(number, b"failed", ErrorReply(f"A malformed {kind!r} message was dropped: {error}"))
            return
        try:
            answer = handler(self, message)
            if iscoroutine(answer):
                self._finish_later(self._answer_when_ready(number, answer))
            else:
                self._answer(number, b"ok", answer)
        except Exception:
            self._answer_failure(number)

    def _finish_later(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._handling.add(task)
        task.add_done_callback(self._handling.discard)

    async def _answer_when_ready(self, number: int, answer: Awaitable[object]) -> None:
        try:
            self._answer(number, b"ok", await answer)
        except Exception:
            self._answer_failure(number)

    def _answer_failure(self, number: int) -> None:
        error = sys.exception()
        if not isinstance(error, InspanError):
            warn("a handler failed", traceback=True)
            error = InspanError(internal_error_message(error))
        self._answer(number, b"failed", ErrorReply(str(error), error.code))

    def _answer(self, number: int, kind: bytes, body: object) -> None:
        if number:
            self._put(kind, number, body)


@cache
def context() -> "zmq.Context[zmq.Socket[bytes]]":
    """This process's one ZeroMQ context."""
    shared = zmq.Context()
    shared.set(zmq.MAX_SOCKETS, _MAX_SOCKETS)
    return shared


class Socket:
    """A ZeroMQ socket on an event loop, with a heartbeat once a second. Subclasses handle its frames."""

    def __init__(self, loop: Loop, kind: "int | zmq.Socket[bytes]") -> None:
        self._loop = loop
        self._socket: zmq.Socket[bytes] = context().socket(kind) if isinstance(kind, int) else kind
        self._socket.setsockopt(zmq.LINGER, 0)
        self._socket.setsockopt(zmq.MAXMSGSIZE, MAX_FRAME_BYTES)
        self._socket.setsockopt(zmq.SNDHWM, QUEUE_LIMIT)
        self._socket.setsockopt(zmq.RCVHWM, QUEUE_LIMIT)
        self._descriptor: int = self._socket.fileno()
        self._will_read = False
        self._timer = loop.call_later(HEARTBEAT_SECONDS, self._tick)
        loop.add_reader(self._descriptor, self._read)
        self._read_soon()

    def close(self, linger_ms: int = 200) -> None:
        if not self._socket.closed:
            self._timer.cancel()
            self._loop.remove_reader(self._descriptor)
            self._socket.close(linger_ms)

    def _dial(self, endpoint: str) -> None:
        self._socket.setsockopt(zmq.IMMEDIATE, 1)  # nothing waits for a connection, and each new one is probed
        self._socket.setsockopt(zmq.PROBE_ROUTER, 1)
        first, longest = (2, 8) if endpoint.startswith("ipc:") else (100, 1000)
        self._socket.setsockopt(zmq.RECONNECT_IVL, first)
        self._socket.setsockopt(zmq.RECONNECT_IVL_MAX, longest)
        self._socket.connect(endpoint)

    def _try_send(self, frame: Bytes, address: bytes | None = None) -> bool:
        """Sends without blocking. False if there is no connection, or its queue is full."""
        self._read_soon()
        try:
            if address is not None:
                self._socket.send(address, _NOBLOCK | _MORE)
            self._socket.send(frame, _NOBLOCK)
        except zmq.ZMQError:
            return False
        return True

    def _read_soon(self) -> None:
        """Schedules a read. The descriptor signals only edges, and a send can swallow one."""
        if not self._will_read:
            self._will_read = True
            self._loop.call_soon(self._read)

    def _read(self) -> None:
        self._will_read = True
        for _ in range(_BURST):
            if self._socket.closed or not int(self._socket.get(_EVENTS)) & _READABLE:
                self._will_read = False
                return
            frames = [self._socket.recv(_NOBLOCK, copy=False)]
            while frames[-1].more:
                frames.append(self._socket.recv(_NOBLOCK, copy=False))
            try:
                self._receive(*frames)
            except (ValueError, TypeError, msgspec.DecodeError) as error:
                warn(f"dropped a malformed frame: {error}")
        self._loop.call_soon(self._read)

    def _tick(self) -> None:
        self._timer = self._loop.call_later(HEARTBEAT_SECONDS, self._tick)
        self._heartbeat()

    def _receive(self, *frames: zmq.Frame) -> None:
        raise AssertionError("each end reads its own frames")

    def _heartbeat(self) -> None:
        pass


class Hub(Socket):
    """The listening end (ROUTER), with a `Peer` for each link that has dialled it."""

    def __init__(
        self,
        loop: Loop,
        endpoint: str,
        routes: Routes,
        *,
        epoch: int,
        busy: Callable[[], bool] = lambda: False,
        on_gone: Callable[[Peer], object] = do_nothing,
    ) -> None:
        super().__init__(loop, zmq.ROUTER)
        self._routes = routes
        self.peers: dict[bytes, Peer] = {}
        self._epoch = epoch
        self._busy = busy
        self._on_gone = on_gone
        self._socket.setsockopt(zmq.ROUTER_MANDATORY, 1)  # a full or closed connection is an error, not a silent drop
        self._socket.setsockopt(zmq.BACKLOG, 1024)
        self._endpoint = endpoint
        self._socket.bind(endpoint)

    def _receive(self, *frames: zmq.Frame) -> None:
        sender, content = frames
        address = sender.bytes
        frame = content.buffer
        if frame != DIAL:
            protocol, token, kind, number, body = unpack(frame)
            if protocol != PROTOCOL:
                raise ValueError(f"it is of protocol {protocol}, not {PROTOCOL}")
            if peer := self.peers.get(address):
                if token == peer.token:
                    peer.receive(kind, number, body)
                return
        self._drop(address)
        token = os.urandom(4).hex().encode()
        peer = Peer(self._loop, self._routes, token, lambda out: self._transmit(address, out))
        self.peers[address] = peer
        peer.send(
            Greeting(PROTOCOL, VERSION, self._epoch, busy=self._busy(), outdated=is_outdated(), headroom=headroom())
        )

    def _transmit(self, address: bytes, frame: Bytes) -> None:
        if not self._try_send(frame, address):
            self._drop(address)

    def _drop(self, address: bytes) -> None:
        if peer := self.peers.pop(address, None):
            peer.end()
            self._loop.call_soon(lambda: self._on_gone(peer))

    def _heartbeat(self) -> None:
        """Sends each peer a heartbeat, which fails if its connection is closed. Silence may be just Ctrl+Z."""
        for peer in list(self.peers.values()):
            peer.send(Beat())
        self._restore_socket_file()

    def _restore_socket_file(self) -> None:
        """Listens again if the file is gone, as cleaners of /tmp remove old ones. A frontend remakes its folder."""
        path = Path(self._endpoint.removeprefix("ipc://"))
        with suppress(OSError, zmq.ZMQError):
            if path.is_absolute() and not path.exists() and is_own_folder(path.parent):
                self._socket.bind(self._endpoint)
                warn(f"{path} had been removed, and was made again")


class Link(Socket):
    """The dialling end (DEALER). It reconnects by itself, and repeats the requests that were not answered."""

    def __init__(
        self,
        loop: Loop,
        endpoint: str,
        routes: Routes | None = None,
        *,
        on_greeting: Callable[[Greeting], object] = do_nothing,
    ) -> None:
        super().__init__(loop, zmq.DEALER)
        self._routes = routes or Routes()
        self.peer: Peer | None = None
        self.speaks_to_older = False  # for a user of only those requests that every protocol has
        self._on_greeting = on_greeting
        self._unanswered: dict[Future[Any], Request[Any]] = {}
        self._dial(endpoint)

    def send(self, notification: Notification) -> None:
        """Sends a notification, or drops it if there is no connection."""
        if self.peer:
            self.peer.send(notification)

    def ask(self, request: Request[Answer]) -> Future[Answer]:
        """Waits for a connection, and asks again on each new one until there is an answer."""
        answer = self._loop.create_future()
        self._unanswered[answer] = request
        self._forward(answer)
        return answer

    def abandon(self, error: InspanError) -> None:
        """Fails every request that is still waiting."""
        unanswered = self._unanswered
        self._unanswered = {}
        for answer in unanswered:
            reject(answer, error)

    def _forward(self, answer: Future[Any]) -> None:
        def attempted(attempt: Future[Any]) -> None:
            error = attempt.exception()
            if isinstance(error, InspanError) and error.code == "gone":
                return
            self._unanswered.pop(answer, None)
            if error:
                reject(answer, error)
            else:
                resolve(answer, attempt.result())

        if answer.done():
            del self._unanswered[answer]
        elif self.peer:
            self.peer.ask(self._unanswered[answer]).add_done_callback(attempted)

    def _receive(self, *frames: zmq.Frame) -> None:
        (frame,) = frames
        protocol, token, kind, number, body = unpack(frame.buffer)
        if kind == b"Greeting":
            greeting = decoder(Greeting).decode(body)
            self._hang_up()
            if protocol == PROTOCOL or (protocol < PROTOCOL and self.speaks_to_older):
                self.peer = Peer(self._loop, self._routes, token, self._transmit)
                self.peer.protocol = protocol
            waiting = list(self._unanswered)
            self._on_greeting(greeting)
            for answer in waiting:
                if answer in self._unanswered:
                    self._forward(answer)
        elif self.peer and token == self.peer.token:
            self.peer.receive(kind, number, body)

    def _transmit(self, frame: Bytes) -> None:
        if not self._try_send(frame):
            self._hang_up()

    def _hang_up(self) -> None:
        if peer := self.peer:
            self.peer = None
            peer.end()

    def _heartbeat(self) -> None:
        if self.peer:
            self.peer.send(Beat())
        else:
            self._transmit(DIAL)
