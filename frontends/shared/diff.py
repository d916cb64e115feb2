"""A diff as rows of code, whatever draws them."""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

from inspan.bus.hunks import parse_hunks
from inspan.bus.model.changes import Hunk

_SIGN_OF = {"added": "+", "removed": "-", "context": " "}
_SIGNS = tuple(_SIGN_OF.values())
_STATUSES = {"new file": "added", "deleted file": "deleted"}
_NUMBERED = re.compile(r"([-+ ]) *(\d+) (.*)", re.DOTALL)


class DiffRow(NamedTuple):
    """One line of a diff."""

    sign: str  # `+`, `-` or a space; nothing for a row that is not the file's own
    text: str
    number: int | None = None  # in the new file; for a removed line, in the old one


class FileRows(NamedTuple):
    """One file's part of a patch."""

    path: str
    status: str  # `added`, `deleted` or `modified`
    rows: list[DiffRow]


SKIPPED = DiffRow("", "⋮")  # stands for the lines between two hunks


def hunk_rows(hunks: Sequence[Hunk]) -> list[DiffRow]:
    rows: list[DiffRow] = []
    for hunk in hunks:
        rows += [SKIPPED] if rows else []
        for line in hunk.lines:
            rows.append(DiffRow(_SIGN_OF[line.kind], line.text, line.new or line.old))
            rows += [DiffRow("", "No line feed at the end of the file")] if line.no_newline else []
    return rows


def parse_patch(patch: str) -> list[FileRows]:
    """Reads the patch of a rewind, which is as git writes one with no renames."""
    return [_parse_file(part) for part in re.split(r"(?m)^diff --git ", patch)[1:]]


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


def _parse_file(part: str) -> FileRows:
    heading, *facts = part.partition("\n@@ ")[0].split("\n")
    path = _unquoted(heading[len(heading) // 2 + 1 :]).removeprefix("b/")  # it is there twice
    notes = [DiffRow("", line) for line in facts if line.startswith(("Binary files", "new mode"))]
    status = next((status for start, status in _STATUSES.items() if facts and facts[0].startswith(start)), "modified")
    return FileRows(path, status, notes + hunk_rows(parse_hunks(part)))


def _unquoted(name: str) -> str:
    """A path without the quotes and C escapes that git gives an unusual one."""
    if not name.startswith('"'):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")
