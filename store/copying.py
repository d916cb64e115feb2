"""Turns entries from elsewhere, a file or another session, into records and the state that they fold to."""

from collections.abc import Iterable

from msgspec import Raw
from msgspec.structs import replace

from inspan.bus.entries import Entry
from inspan.bus.library import RecordRow
from inspan.bus.records import Added, Created, Fact, LeafMoved, Record
from inspan.bus.state import SessionState
from inspan.bus.wire import encode
from inspan.store.fold import fold, with_entries
from inspan.store.messages import entry_time
from inspan.store.tree import Choice, choice_in, choices_in_force, lineage

ENTRY_OPENING = encode(Added(Raw(b"0"))).removesuffix(b"0}")  # an entry's fact is this, the entry, and `}`
_ADDED = ENTRY_OPENING + b"%b}"


class Copy:
    """Rows collect until they are taken, so that a long session passes through a piece at a time."""

    def __init__(self, state: SessionState, now: int, parents: dict[str, str | None]) -> None:
        self.state, self.parents = state, parents
        self._now = now
        self._rows: list[RecordRow] = []
        self._choices: dict[str, Choice] = {}

    @classmethod
    def into_new(cls, header: Created, at: int, now: int) -> "Copy":
        copy = cls(fold(None, Record(1, at, header)), now, {})
        copy._rows.append((1, at, None, None, Raw(encode(header))))
        return copy

    def add(self, entries: Iterable[tuple[Entry, bytes]]) -> None:
        """Each record takes its entry's time, by which it is searched and its cost is reported."""
        seq, at, added = self.state.seq, self.state.updated, []
        for entry, raw in entries:
            seq += 1
            at = written if 0 < (written := entry_time(entry)) <= self._now else at
            self._rows.append((seq, at, entry.id, entry.parent_id, Raw(_ADDED % raw)))
            self.parents[entry.id] = entry.parent_id
            self.note(entry)
            added.append(entry)
        if added:
            self.state = with_entries(replace(self.state, seq=seq, updated=at), added)

    def note(self, entry: Entry) -> None:
        """For an entry that the session has already, but that may decide its model."""
        if choice := choice_in(entry):
            self._choices[entry.id] = choice

    def end_at(self, leaf: str | None, at: int) -> None:
        model, thinking = choices_in_force(map(self._choices.get, lineage(self.parents, leaf)))
        self._record(LeafMoved(leaf, model, thinking), at)

    def take(self) -> list[RecordRow]:
        rows, self._rows = self._rows, []
        return rows

    def _record(self, fact: Fact, at: int) -> None:
        self.state = fold(self.state, Record(self.state.seq + 1, at, fact))
        self._rows.append((self.state.seq, at, None, None, Raw(encode(fact))))
