"""The SDK for programs without asyncio. The loop runs on a thread, so its own tools are served between calls too."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from inspan.bus.model.conversation import Image
from inspan.frontends.client.events import Event
from inspan.frontends.client.tasks.listing import TaskChange
from inspan.frontends.sdk.agent import Agent
from inspan.frontends.sdk.completion import complete
from inspan.frontends.sdk.tasks import Tasks

P = ParamSpec("P")
T = TypeVar("T")
Wrapped = TypeVar("Wrapped", bound=Agent | Tasks)


class _Blocking(Generic[Wrapped]):
    """Runs an async context manager, and the calls to it, on a loop on a thread."""

    def __init__(self, wrapped: Wrapped) -> None:
        self._wrapped = wrapped

    def __enter__(self) -> Self:
        loop = asyncio.new_event_loop()
        self._loop = loop
        thread = threading.Thread(target=loop.run_forever, name="inspan", daemon=True)
        thread.start()
        with ExitStack() as undo:
            undo.callback(loop.close)
            undo.callback(thread.join)
            undo.callback(loop.call_soon_threadsafe, loop.stop)
            self._wait_for(self._wrapped.__aenter__())
            undo.callback(lambda: self._wait_for(self._wrapped.__aexit__()))
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def _iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        with suppress(StopAsyncIteration):
            while True:
                yield self._wait_for(anext(items))

    def _wait_for(self, work: Awaitable[T]) -> T:
        async def awaited() -> T:
            return await work

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()


def _blocking(
    method: Callable[Concatenate[Wrapped, P], Awaitable[T]],
) -> Callable[Concatenate[_Blocking[Wrapped], P], T]:
    def call(self: _Blocking[Wrapped], /, *arguments: P.args, **named: P.kwargs) -> T:
        return self._wait_for(method(self._wrapped, *arguments, **named))

    call.__doc__ = method.__doc__
    return call


class SyncAgent(_Blocking[Agent]):
    """An `Agent` whose methods block. Use it as `with SyncAgent(Agent(...)) as agent:`."""

    def __init__(self, agent: Agent | None = None) -> None:
        self.agent = agent or Agent()
        super().__init__(self.agent)

    @property
    def id(self) -> str:
        return self.agent.id

    prompt = _blocking(Agent.prompt)
    resume = _blocking(Agent.resume)
    start = _blocking(Agent.start)
    steer = _blocking(Agent.steer)
    follow_up = _blocking(Agent.follow_up)
    wait = _blocking(Agent.wait)
    abort = _blocking(Agent.abort)
    messages = _blocking(Agent.messages)
    tree = _blocking(Agent.tree)
    navigate = _blocking(Agent.navigate)
    rewind = _blocking(Agent.rewind)
    undo_rewind = _blocking(Agent.undo_rewind)
    fork = _blocking(Agent.fork)
    compact = _blocking(Agent.compact)
    clear_queue = _blocking(Agent.clear_queue)
    label = _blocking(Agent.label)
    rename = _blocking(Agent.rename)
    set_model = _blocking(Agent.set_model)
    set_permission_mode = _blocking(Agent.set_permission_mode)
    shell = _blocking(Agent.shell)
    search = _blocking(Agent.search)

    def stream(self, text: str, images: Sequence[Image] = ()) -> Iterator[Event]:
        return self._iterate(self.agent.stream(text, images))


class SyncTasks(_Blocking[Tasks]):
    """`Tasks` whose methods block. Use it as `with SyncTasks(Tasks(...)) as tasks:`."""

    def __init__(self, tasks: Tasks | None = None) -> None:
        super().__init__(tasks or Tasks())

    start = _blocking(Tasks.start)
    best_of = _blocking(Tasks.best_of)
    list_tasks = _blocking(Tasks.list_tasks)
    get = _blocking(Tasks.get)
    wait = _blocking(Tasks.wait)
    steer = _blocking(Tasks.steer)
    follow_up = _blocking(Tasks.follow_up)
    answer = _blocking(Tasks.answer)
    stop = _blocking(Tasks.stop)
    resume = _blocking(Tasks.resume)
    last_answer = _blocking(Tasks.last_answer)
    output = _blocking(Tasks.output)
    comment = _blocking(Tasks.comment)
    diff = _blocking(Tasks.diff)
    apply = _blocking(Tasks.apply)
    resolve = _blocking(Tasks.resolve)
    discard = _blocking(Tasks.discard)
    compare = _blocking(Tasks.compare)
    pick = _blocking(Tasks.pick)

    def follow(self) -> Iterator[TaskChange]:
        return self._iterate(self._wrapped.follow())


def _run_each_time(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    return wraps(function)(lambda *arguments, **named: asyncio.run(function(*arguments, **named)))


complete_sync = _run_each_time(complete)
