"""Passes the progress of a session's work on to the store, and keeps it for a store that restarts meanwhile."""

from inspan.actors.coordinator.core.machine import Machine
from inspan.actors.coordinator.core.masking import masked
from inspan.bus.queries import Live
from inspan.bus.sockets import Link
from inspan.bus.workers import Progress


class Tapes:
    def __init__(self, store: Link, machine: Machine) -> None:
        self._store, self._machine = store, machine
        self._by_work: dict[str, list[Live]] = {}

    def show(self, progress: Progress) -> None:
        live = Live(self._machine.state.id, self._machine.state.seq, progress)
        tape = self._by_work.setdefault(progress.work, [])
        if progress.tail is not None:
            tape.clear()
        tape.append(live)
        self._store.send(live)

    def show_masked(self, progress: Progress) -> None:
        self.show(masked(progress, self._machine.kit.secrets))

    def show_again(self) -> None:
        for tape in self._by_work.values():
            for live in tape:
                self._store.send(live)

    def drop(self, work: str) -> None:
        self._by_work.pop(work, None)
