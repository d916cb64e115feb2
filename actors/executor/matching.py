"""Finds where edits apply in a file. Pure, and in bytes, so whatever lies outside a match stays as it is.

Text is searched for in a view of the file: first with only the line endings made alike, then loosely.
Both views have the file's lines, so a row and a column lead back to its bytes.
"""

import re
import unicodedata
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

from msgspec import Struct

from inspan.actors.executor.workspace import UNUSUAL_SPACES
from inspan.bus.conversation import Shape
from inspan.bus.errors import InspanError

_PLAIN = {
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-"),
    **dict.fromkeys(map(ord, UNUSUAL_SPACES), " "),
}


class Edit(Shape, frozen=True):
    old_text: str
    new_text: str


class Splice(Struct, frozen=True):
    start: int
    end: int
    replacement: bytes


def plan(data: bytes, edits: Sequence[Edit]) -> list[Splice]:
    """The splices in file order. Raises InspanError unless every edit has one place of its own."""
    if not edits:
        raise InspanError("edits is empty; give at least one replacement.")
    document = _Document(data)
    splices = [
        document.locate(edit, f"edits[{index}].oldText" if len(edits) > 1 else "oldText")
        for index, edit in enumerate(edits)
    ]
    order = sorted(range(len(edits)), key=lambda index: splices[index].start)
    for first, second in pairwise(order):
        if splices[first].end > splices[second].start:
            raise InspanError(f"edits[{first}] and edits[{second}] overlap; make them one edit.")
    return [splices[index] for index in order]


def apply(data: bytes, splices: Sequence[Splice]) -> bytes:
    pieces, done = [], 0
    for splice in splices:
        pieces += [data[done : splice.start], splice.replacement]
        done = splice.end
    return b"".join([*pieces, data[done:]])


class _Document:
    def __init__(self, data: bytes) -> None:
        body = data.removeprefix(BOM_UTF8)
        self._has_bom, self._has_line_feed = len(body) < len(data), b"\n" in body
        self._lines = [*body.splitlines(keepends=True), b""]
        self._starts = list(accumulate(map(len, self._lines), initial=len(data) - len(body)))
        self._exact = _unify_endings(body)

    @cached_property
    def _loose(self) -> bytes:
        return _loosen(self._exact)

    def locate(self, edit: Edit, name: str) -> Splice:
        old, new = _unify_endings(edit.old_text.encode()), _unify_endings(edit.new_text.encode())
        if self._has_bom and old.startswith(BOM_UTF8):  # copied from a read, which shows it
            old, new = old.removeprefix(BOM_UTF8), new.removeprefix(BOM_UTF8)
        if not old:
            raise InspanError(f"{name} is empty.")
        count, span = self._find_exactly(old)
        if not count:
            count, span = self._find_loosely(old)
        if count > 1:
            raise InspanError(f"{name} occurs {count} times. Add neighbouring lines until it is unique.")
        if not span:
            raise InspanError(f"{name} was not found. Read the file and copy the text exactly, indentation included.")
        return Splice(*span, new.replace(b"\n", self._ending_at(span[0])))

    def _find_exactly(self, old: bytes) -> tuple[int, tuple[int, int] | None]:
        if (count := self._exact.count(old)) != 1:
            return count, None
        at = self._exact.index(old)
        (first_row, start), (last_row, end) = _position(self._exact, at), _position(self._exact, at + len(old))
        return 1, (self._starts[first_row] + start, self._starts[last_row] + end)

    def _find_loosely(self, old: bytes) -> tuple[int, tuple[int, int] | None]:
        needle = _loosen(old)
        if not needle.strip():
            return 0, None
        # Spaces that end the text are trailing ones only where the file's line ends too.
        last_line = _fold(old.rpartition(b"\n")[2])
        spaces = last_line[len(last_line.rstrip()) :]
        pattern = re.compile(re.escape(needle) + b"(?:%b|$)" % re.escape(spaces), re.MULTILINE)
        matches = pattern.finditer(self._loose)
        if not (match := next(matches, None)):
            return 0, None
        if others := sum(1 for _ in matches):
            return 1 + others, None
        (first_row, start), (last_row, end) = _position(self._loose, match.start()), _position(self._loose, match.end())
        first_line = self._lines[first_row].rstrip(b"\r\n")
        real_start = len(first_line) if old.startswith(b"\n") else _real_column(first_line, start)
        real_end = _real_column(self._lines[last_row], end)
        if real_start is None or real_end is None:
            return 0, None
        return 1, (self._starts[first_row] + real_start, self._starts[last_row] + real_end)

    def _ending_at(self, offset: int) -> bytes:
        row = bisect_right(self._starts, offset) - 1
        for line in (self._lines[row], self._lines[max(0, row - 1)]):
            if line.endswith(b"\r\n"):
                return b"\r\n"
            if line.endswith((b"\n", b"\r")):
                return b"\n" if self._has_line_feed else b"\r"
        return b"\n"


def _unify_endings(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _fold(data: bytes) -> bytes:
    """Gives characters that look alike one spelling."""
    if data.isascii():
        return data
    text = unicodedata.normalize("NFKC", data.decode(errors="surrogateescape"))
    return text.translate(_PLAIN).encode(errors="surrogateescape")


def _loosen(data: bytes) -> bytes:
    return b"\n".join([_fold(line).rstrip() for line in data.split(b"\n")])


def _position(view: bytes, offset: int) -> tuple[int, int]:
    return view.count(b"\n", 0, offset), offset - view.rfind(b"\n", 0, offset) - 1


def _real_column(line: bytes, folded_column: int) -> int | None:
    """None if the column falls inside one character of the line, such as a ligature."""
    text = line.decode(errors="surrogateescape")

    def prefix(length: int) -> bytes:
        return text[:length].encode(errors="surrogateescape")

    longest = bisect_right(range(len(text) + 1), folded_column, key=lambda length: len(_fold(prefix(length)))) - 1
    return len(prefix(longest)) if len(_fold(prefix(longest))) == folded_column else None
