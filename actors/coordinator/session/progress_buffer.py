"""Passes the progress of a session's work on to the store, and keeps it for a store that restarts meanwhile."""

from collections import defaultdict, deque
from collections.abc import Callable

from msgspec.structs import replace

from inspan.actors.coordinator.core.redaction import masked, masked_across_pieces
from inspan.actors.coordinator.core.session_core import SessionCore
from inspan.bus.messages.store import PublishProgress
from inspan.bus.messages.workers import Progress
from inspan.bus.transport.sockets import Link

_OUTPUT_CHARACTERS = 1 << 20  # a command may print for ever, while a reply has a limit of its own
_PART_WEIGHT = 16


class _WorkProgress:
    """The progress so far of one request, call or command."""

    def __init__(self) -> None:
        self.parts: deque[PublishProgress] = deque()
        self.latest = ""  # the end of a command's output so far, unmasked
        self._weight = 0

    def make_room(self, progress: Progress, limit: int | None) -> tuple[int, ...]:
        """Drop the oldest parts. Returns those that the store should forget too; it replaces a tail by itself."""
        dropped = []
        self._weight += _weight(progress)
        while self.parts and (progress.tail is not None or (limit and self._weight > limit)):
            oldest = self.parts.popleft().progress
            self._weight -= _weight(oldest)
            if oldest.tail is None:
                dropped.append(oldest.part)
        return tuple(dropped)


class ProgressBuffer:
    """The live progress of a session's work, with keys masked, until that work is over."""

    def __init__(self, store: Link, core: SessionCore, update_secrets: Callable[[], None]) -> None:
        self._store = store
        self._core = core
        self._update_secrets = update_secrets
        self._by_work = defaultdict[str, _WorkProgress](_WorkProgress)

    def publish_reply(self, progress: Progress) -> None:
        self._publish(progress, None)

    def publish_output(self, progress: Progress) -> None:
        self._update_secrets()
        kept = self._by_work[progress.work]
        secrets = self._core.run_context.secrets
        deltas = []
        for delta in progress.deltas:
            deltas.append(replace(delta, text=masked_across_pieces(kept.latest, delta.text, secrets)))
            kept.latest = (kept.latest + delta.text)[-max(map(len, secrets), default=1) :]
        tail = progress.tail and masked_across_pieces("", progress.tail, secrets)
        self._publish(masked(replace(progress, deltas=tuple(deltas), tail=tail), secrets), _OUTPUT_CHARACTERS)

    def resend(self) -> None:
        for kept in self._by_work.values():
            for live in kept.parts:
                self._store.send(live)

    def drop(self, work: str) -> None:
        self._by_work.pop(work, None)

    def _publish(self, progress: Progress, limit: int | None) -> None:
        kept = self._by_work[progress.work]
        state = self._core.state
        dropped = kept.make_room(progress, limit)
        live = PublishProgress(state.id, state.seq, progress, dropped, bool(limit and progress.deltas))
        kept.parts.append(live)
        self._store.send(live)


def _weight(progress: Progress) -> int:
    return _PART_WEIGHT + sum(len(delta.text) for delta in progress.deltas)
