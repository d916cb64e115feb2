"""Reads the hunks of a unified diff, for the executor that makes one and the frontends that are sent one as text."""

import re

from msgspec.structs import replace

from inspan.bus.model.changes import DiffLine, Hunk

_HUNK_HEADER = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


def parse_hunks(patch: str) -> tuple[Hunk, ...]:
    """The hunks of one file's part of a unified diff."""
    hunks: list[tuple[str, list[DiffLine]]] = []
    lines: list[DiffLine] | None = None  # None while in a file's header
    old = new = 0
    for line in patch.split("\n"):
        if header := _HUNK_HEADER.match(line):
            old, new = map(int, header.groups())
            lines = []
            hunks.append((line, lines))
        elif lines is None or not line or line.startswith("diff "):
            lines = None
        elif line[0] == "\\":
            lines[-1] = replace(lines[-1], no_newline=True)
        elif line[0] == "+":
            lines.append(DiffLine("added", line[1:], new=new))
            new += 1
        elif line[0] == "-":
            lines.append(DiffLine("removed", line[1:], old=old))
            old += 1
        else:
            lines.append(DiffLine("context", line[1:], old, new))
            old += 1
            new += 1
    return tuple(Hunk(header, tuple(lines)) for header, lines in hunks)
