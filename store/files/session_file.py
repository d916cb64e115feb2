"""Pi's session files, versions 1 to 3: a header line, then an entry a line. Reading upgrades them to version 3."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw
from msgspec.json import decode

from inspan.bus.codec import JsonStruct, encode
from inspan.bus.model.entries import CustomEntry, Entry, OpaqueEntry, read_entry
from inspan.bus.model.state import SessionState
from inspan.common.errors import InspanError
from inspan.common.ids import SESSION_ID, iso_time, long_entry_id
from inspan.common.json_values import MAX_NESTING, JsonObject, is_too_deep
from inspan.common.lenient_json import loads_lenient

MAX_LINE_BYTES = 128 << 20
_MAX_DEPTH = 2 * MAX_NESTING  # an entry has levels of its own around what was logged
_BOM = b"\xef\xbb\xbf"
_FOR_THE_MODEL = ("message", "custom_message", "compaction", "branch_summary", "context_edit")
_LEAF_MARK = "inspan.leaf"


class Header(JsonStruct, frozen=True, omit_defaults=False):
    """The first line of a session file."""

    type: str
    id: str
    version: int = 1
    timestamp: str = ""
    cwd: str = ""
    parent_session: str | None = None
    branched_from: str | None = None  # the oldest files' word for the parent


class SessionFile:
    """Reads one session file: the header at once, and the entries as they are asked for."""

    def __init__(self, name: str, lines: Iterable[bytes], warn: Callable[[str], object]) -> None:
        self.name = name
        self._warn = warn
        self._lines = self._non_blank(lines)
        self.header = self._read_header()

    def fault(self, problem: str, line: int | None = None) -> InspanError:
        """The error that refuses the file, naming the line if one is given."""
        place = f"{self.name}, line {line}" if line else self.name
        return InspanError(f"{place}: {problem}. Nothing was imported from it.")

    def entries(self) -> Iterator[tuple[int, Entry, bytes]]:
        """Yields each entry with its line number and JSON. A line that a crash tore is reported and skipped."""
        current = self.header.version >= 3
        count = 0
        for number, line in self._lines:
            try:
                if not (current and line.startswith(b"{") and (line.isascii() or line.decode())):
                    raise ValueError
                if _brackets_in(line) > _MAX_DEPTH and is_too_deep(decode(line), _MAX_DEPTH):
                    raise ValueError
                raw = line
                entry = read_entry(raw)
            except (ValueError, RecursionError, msgspec.DecodeError):
                if (fields := self._parse(number, line)) is None:
                    self._warn(f"{self.name}, line {number}: it is cut short or is not JSON, so it was left out.")
                    continue
                raw = encode(_upgraded(fields, self.header.version, count + 1))
                entry = read_entry(raw)
            if isinstance(entry, OpaqueEntry):
                if entry.type == "session":
                    raise self.fault("a second session begins here; give each its own file", number)
                if entry.type.lower() in _FOR_THE_MODEL or b'"role"' in raw:
                    self._warn(f"{self.name}, line {number}: this {entry.type} is kept, but cannot be read or sent.")
            if not (entry.id and isinstance(entry.id, str) and isinstance(entry.parent_id, str | None)):
                raise self.fault("an entry needs an `id` and a `parentId` that are text; mend or remove it", number)
            count += 1
            yield number, entry, raw

    def _non_blank(self, lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE_BYTES:
                raise self.fault(f"it is over the limit of {MAX_LINE_BYTES >> 20} MiB for a line", number)
            if line := line.removeprefix(_BOM).strip():
                yield number, line

    def _read_header(self) -> Header:
        number, line = next(self._lines, (0, b""))
        if not line:
            raise self.fault("it is empty")
        if b"\0" in line:
            raise self.fault("it is not a session file, or is not saved as UTF-8")
        fields = self._parse(number, line) or {}
        if not fields and line.startswith((b"{", b"[")):
            raise self.fault("it is not a session file, which has one JSON object on each line, ended by LF or CRLF")
        if fields.get("type") != "session":
            raise self.fault('it is not a session file: its first line is not a header with "type": "session"')
        try:
            header = msgspec.convert(
                {name: value for name, value in fields.items() if value is not None}, Header, strict=False
            )
        except msgspec.ValidationError as error:
            raise self.fault(f"the header needs mending ({error})", number) from error
        if not re.fullmatch(SESSION_ID, header.id):
            raise self.fault("a session's id is up to 128 letters, digits and `._-`; mend it", number)
        return header

    def _parse(self, number: int, line: bytes) -> JsonObject | None:
        try:
            fields = loads_lenient(line)
            if is_too_deep(fields, _MAX_DEPTH):
                raise RecursionError
        except RecursionError as error:
            raise self.fault(f"its JSON is nested too deeply (the limit is {_MAX_DEPTH})", number) from error
        except ValueError:
            return None
        try:
            line.decode()
        except UnicodeDecodeError as error:
            raise self.fault("it is not UTF-8; save the file as that", number) from error
        return fields if isinstance(fields, dict) else None


def _brackets_in(line: bytes) -> int:
    """How many objects and arrays a line opens, at most. `replace` finds a byte three times as fast as `count`."""
    return len(line) - len(line.replace(b"{", b"").replace(b"[", b""))


def _upgraded(fields: JsonObject, version: int, index: int) -> JsonObject:
    """An entry as version 3 has it. Version 1 has no ids, so they are made from `index`, the same on each import."""
    if version < 2:
        fields |= {"id": f"{index:08x}", "parentId": f"{index - 1:08x}" if index > 1 else None}
        first_kept = fields.pop("firstKeptEntryIndex", None)
        if isinstance(first_kept, int):
            fields["firstKeptEntryId"] = f"{first_kept:08x}"
    with suppress(KeyError, TypeError):
        if version < 3 and fields["message"]["role"] == "hookMessage":
            fields["message"]["role"] = "custom"
    return fields


def is_leaf_mark(entry: Entry) -> bool:
    """Whether an entry is the empty one that `session_lines` adds to mark the leaf."""
    return isinstance(entry, CustomEntry) and entry.custom_type == _LEAF_MARK


def session_lines(state: SessionState, entries: Sequence[Raw]) -> Iterator[bytes]:
    """The lines of a session's file, with every branch.

    A file's leaf is its last line, so a leaf that was moved gets an empty entry under it.
    """
    created = state.header
    header = {"type": "session", "version": 3, "id": state.id, "timestamp": created.timestamp, "cwd": state.config.cwd}
    yield encode(header | ({"parentSession": created.parent_session} if created.parent_session else {})) + b"\n"
    for raw in entries:
        yield b"%b\n" % raw
    if entries and read_entry(entries[-1]).id != state.leaf:
        mark = long_entry_id(f"leaf of {state.id}", state.seq, state.updated)
        yield encode(CustomEntry(_LEAF_MARK, id=mark, parent_id=state.leaf, timestamp=iso_time(state.updated))) + b"\n"
