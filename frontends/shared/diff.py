"""A diff as rows of code, whatever draws them."""

import codecs
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

FileStatus = Literal["modified", "added", "deleted", "renamed"]
_SIGNS = ("+", "-", " ")
_NUMBERED = re.compile(r"([-+ ]) *(\d+) (.*)", re.DOTALL)
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_STATUSES: dict[str, FileStatus] = {"new file": "added", "deleted file": "deleted", "rename to": "renamed"}


class DiffRow(NamedTuple):
    """One line of a diff."""

    sign: str  # `+`, `-` or a space; nothing for a row that is not the file's own
    text: str
    number: int | None = None  # in the new file; for a removed line, in the old one


class FileDiff(NamedTuple):
    """What a patch does to one file."""

    path: str
    status: FileStatus
    rows: tuple[DiffRow, ...]
    added: int
    removed: int


SKIPPED = DiffRow("", "⋮")  # stands for the lines between two hunks


def parse_patch(patch: str) -> list[FileDiff]:
    """Reads a patch as git writes it."""
    return [_parse_file(part.removesuffix("\n").split("\n")) for part in re.split(r"(?m)^diff --git ", patch)[1:]]


def parse_numbered(source: Sequence[str]) -> list[DiffRow]:
    """Reads the diff in an edit's result, whose lines carry their numbers."""
    rows = []
    for line in source:
        if found := _NUMBERED.match(line):
            rows.append(DiffRow(sign=found[1], number=int(found[2]), text=found[3]))
        else:
            rows.append(SKIPPED if line.strip() == "..." else DiffRow("", line))
    return rows


def parse_unnumbered(text: str) -> tuple[str, list[DiffRow]]:
    """Reads the diff in a question: perhaps a path, and then lines that have only their signs."""
    source = text.removesuffix("\n").split("\n")
    path = "" if source[0].startswith(_SIGNS) else source.pop(0)
    return path, [DiffRow(line[0], line[1:]) if line.startswith(_SIGNS) else DiffRow("", line) for line in source]


def _parse_file(source: Sequence[str]) -> FileDiff:
    first_hunk = next((index for index, line in enumerate(source) if _HUNK.match(line)), len(source))
    heading, *facts = source[:first_hunk]
    status = next((status for start, status in _STATUSES.items() for line in facts if line.startswith(start)), None)
    new_name = next((line.removeprefix("rename to ") for line in facts if line.startswith("rename to ")), None)
    # Unless the file was renamed, the heading has its path twice.
    path = _unquoted(new_name) if new_name else _unquoted(heading[len(heading) // 2 + 1 :]).removeprefix("b/")
    notes = [DiffRow("", line) for line in facts if line.startswith(("Binary files", "new mode", "rename from"))]
    rows = (*notes, *_parse_hunks(source[first_hunk:]))
    signs = [row.sign for row in rows]
    return FileDiff(path, status or "modified", rows, signs.count("+"), signs.count("-"))


def _parse_hunks(source: Sequence[str]) -> list[DiffRow]:
    rows: list[DiffRow] = []
    old = new = 0
    for line in source:
        sign = line[:1]
        if sign in _SIGNS:
            rows.append(DiffRow(sign, line[1:], old if sign == "-" else new))
            old += sign != "+"
            new += sign != "-"
        elif hunk := _HUNK.match(line):
            rows += [SKIPPED] if rows else []
            old = int(hunk[1])
            new = int(hunk[2])
    return rows


def _unquoted(name: str) -> str:
    """A path without the quotes and C escapes that git gives an unusual one."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
