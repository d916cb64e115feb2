"""Keeps track of work that the coordinator passes on for another process, so that only that one can cancel it."""

from collections.abc import Iterator
from contextlib import contextmanager

from inspan.actors.coordinator.workers.registry import WorkerRegistry
from inspan.bus.messages.executor import ProcessInput
from inspan.bus.transport.sockets import Peer


class RelayedWork:
    """Who asked for each piece of relayed work. It is cancelled when that peer says so, or goes."""

    def __init__(self, workers: WorkerRegistry) -> None:
        self._workers = workers
        self._askers: dict[str, Peer] = {}  # by work id

    @contextmanager
    def track(self, work: str, asker: Peer) -> Iterator[None]:
        self._askers[work] = asker
        try:
            yield
        finally:
            if self._askers.get(work) is asker:  # it may have been asked for again on a new connection
                del self._askers[work]

    def cancel(self, work: str, asker: Peer) -> None:
        if self._askers.get(work) is asker:
            self._workers.cancel(work)

    def write_input(self, asker: Peer, sent: ProcessInput) -> None:
        if self._askers.get(sent.work) is asker:
            self._workers.tell_worker_of(sent.work, sent)

    def cancel_all(self, asker: Peer) -> None:
        for work in list(self._askers):
            self.cancel(work, asker)
