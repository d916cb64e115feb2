"""Shows what an edit changed. Only the lines that a splice touches are compared, whatever the file's size."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import accumulate

from msgspec import Struct

from inspan.actors.executor.fs.edit_match import Splice
from inspan.actors.executor.truncation import keep_head, with_notices
from inspan.bus.codec import JsonStruct

_CONTEXT = 4
_MAX_COMPARED_LINES = 1000  # comparing is quadratic; a longer stretch is shown as replaced whole
_MAX_PATCH_BYTES = 1 << 20
_MAX_SHOWN_COLUMNS = 2000
_NO_FINAL_LINE_FEED = "\n\\ No newline at end of file\n"


class EditDetails(JsonStruct, frozen=True):
    """What an edit changed, for frontends."""

    diff: str  # for people
    patch: str  # unified; empty if it would be huge
    first_changed_line: int


class _Change(Struct, frozen=True):
    """Whole lines of the old file, and the lines that took their place."""

    start: int  # these two are offsets in the old file
    end: int
    old_row: int
    new_row: int
    removed: list[bytes]
    added: list[bytes]


class _Row(Struct, frozen=True):
    sign: str
    number: int
    line: bytes


def describe(path: str, before: bytes, after: bytes, splices: Sequence[Splice]) -> EditDetails:
    changes = [change for region in _regions(before, after, splices) for change in _narrow(region)]
    hunks = [(group[0], list(_rows(group, before))) for group in _groups(changes)]
    patch = f"--- {path}\n+++ {path}\n" + "".join(_patch_hunk(first, rows) for first, rows in hunks)
    shown = _for_display([rows for _, rows in hunks])
    return EditDetails(shown, patch if len(patch) <= _MAX_PATCH_BYTES else "", changes[0].new_row + 1)


def _lines(data: bytes) -> list[bytes]:
    return BytesIO(data).readlines()


def _line_end(data: bytes, offset: int) -> int:
    return data.find(b"\n", offset) + 1 or len(data)


def _regions(before: bytes, after: bytes, splices: Sequence[Splice]) -> Iterator[_Change]:
    """The whole lines around each splice, joined where they meet."""
    spans: list[tuple[int, int, int]] = []  # start, end and growth
    for splice in splices:
        start = before.rfind(b"\n", 0, splice.start) + 1
        growth = len(splice.replacement) - splice.end + splice.start
        if spans and start <= spans[-1][1]:
            start, _, earlier_growth = spans.pop()
            growth += earlier_growth
        spans.append((start, _line_end(before, splice.end), growth))
    row = counted_to = shift = row_shift = 0
    for start, end, growth in spans:
        row += before.count(b"\n", counted_to, start)
        counted_to = start
        removed = _lines(before[start:end])
        added = _lines(after[start + shift : end + shift + growth])
        yield _Change(start, end, row, row + row_shift, removed, added)
        shift += growth
        row_shift += len(added) - len(removed)


def _narrow(region: _Change) -> Iterator[_Change]:
    from difflib import SequenceMatcher

    if max(len(region.removed), len(region.added)) > _MAX_COMPARED_LINES:
        yield region
        return
    offsets = list(accumulate(map(len, region.removed), initial=region.start))
    for kind, old, old_stop, new, new_stop in SequenceMatcher(None, region.removed, region.added).get_opcodes():
        if kind != "equal":
            lines = region.removed[old:old_stop], region.added[new:new_stop]
            yield _Change(offsets[old], offsets[old_stop], region.old_row + old, region.new_row + new, *lines)


def _groups(changes: list[_Change]) -> list[list[_Change]]:
    """Groups changes into hunks. Changes whose context would meet share a hunk."""
    groups: list[list[_Change]] = []
    for change in changes:
        if groups and change.old_row - groups[-1][-1].old_row - len(groups[-1][-1].removed) <= 2 * _CONTEXT:
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _rows(group: list[_Change], before: bytes) -> Iterator[_Row]:
    def numbered(sign: str, lines: list[bytes], row: int) -> Iterator[_Row]:
        return (_Row(sign, number, line) for number, line in enumerate(lines, row + 1))

    last = group[-1]
    done = group[0].start
    end = last.end
    for _ in range(_CONTEXT):
        done = before.rfind(b"\n", 0, max(0, done - 1)) + 1
        end = _line_end(before, end)
    for change in group:
        context = _lines(before[done : change.start])
        yield from numbered(" ", context, change.old_row - len(context))
        yield from numbered("-", change.removed, change.old_row)
        yield from numbered("+", change.added, change.new_row)
        done = change.end
    yield from numbered(" ", _lines(before[done:end]), last.old_row + len(last.removed))


def _patch_hunk(first: _Change, rows: list[_Row]) -> str:
    def span(start: int, absent_sign: str) -> str:
        length = sum(row.sign != absent_sign for row in rows)
        return f"{start - min(_CONTEXT, first.old_row) + bool(length)},{length}"

    body = "".join(
        row.sign + row.line.decode(errors="replace") + ("" if row.line[-1:] == b"\n" else _NO_FINAL_LINE_FEED)
        for row in rows
    )
    return f"@@ -{span(first.old_row, '+')} +{span(first.new_row, '-')} @@\n{body}"


def _for_display(hunks: list[list[_Row]]) -> str:
    def show(row: _Row) -> str:
        text = row.line[:_MAX_SHOWN_COLUMNS].rstrip(b"\r\n").decode(errors="replace")
        return f"{row.sign}{row.number:>{width}} {text}{'…' if len(row.line) > _MAX_SHOWN_COLUMNS else ''}"

    width = len(str(max(row.number for rows in hunks for row in rows)))
    kept = keep_head(f"\n {'':>{width}} ...\n".join("\n".join(map(show, rows)) for rows in hunks))
    return with_notices(kept.content, "The rest of the diff is not shown.") if kept.truncated else kept.content
