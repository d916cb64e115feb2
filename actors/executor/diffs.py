"""Shows what an edit changed. Only the lines that a splice touches are compared, whatever the file's size."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from io import BytesIO
from itertools import accumulate

from msgspec import Struct

from inspan.actors.executor.matching import Splice
from inspan.actors.executor.truncation import keep_head, with_notices
from inspan.bus.conversation import Shape

_CONTEXT = 4
_MAX_COMPARED_LINES = 1000  # comparing is quadratic; a longer stretch is shown as replaced whole
_MAX_PATCH_BYTES = 1 << 20
_MAX_SHOWN_COLUMNS = 2000
_NO_FINAL_LINE_FEED = "\n\\ No newline at end of file\n"


class EditDetails(Shape, frozen=True):
    diff: str  # for people
    patch: str  # unified; empty if it would be huge
    first_changed_line: int


class _Change(Struct, frozen=True):
    """Rows of the old file, and the rows of the new file that took their place."""

    old: range
    new: range


class _Row(Struct, frozen=True):
    sign: str
    number: int
    line: bytes


def describe(path: str, before: bytes, after: bytes, splices: Sequence[Splice]) -> EditDetails:
    old, new = BytesIO(before).readlines(), BytesIO(after).readlines()
    changes = [change for region in _regions(old, new, splices) for change in _narrow(region, old, new)]
    hunks = [(group[0], list(_rows(group, old, new))) for group in _groups(changes)]
    patch = f"--- {path}\n+++ {path}\n" + "".join(_patch_hunk(first, rows) for first, rows in hunks)
    shown = _for_display([rows for _, rows in hunks], len(str(max(len(old), len(new)))))
    return EditDetails(shown, patch if len(patch) <= _MAX_PATCH_BYTES else "", changes[0].new.start + 1)


def _regions(old: list[bytes], new: list[bytes], splices: Sequence[Splice]) -> list[_Change]:
    """The whole lines around each splice, joined where they meet."""
    old_ends, new_ends = _line_feed_ends(old), _line_feed_ends(new)
    regions: list[_Change] = []
    shift = 0
    for splice in splices:
        start = splice.start + shift
        shift += len(splice.replacement) - (splice.end - splice.start)
        old_first, new_first = bisect_right(old_ends, splice.start), bisect_right(new_ends, start)
        if regions and old_first <= regions[-1].old.stop:
            joined = regions.pop()
            old_first, new_first = joined.old.start, joined.new.start
        old_stop = min(len(old), bisect_right(old_ends, splice.end) + 1)
        new_stop = min(len(new), bisect_right(new_ends, splice.end + shift) + 1)
        regions.append(_Change(range(old_first, old_stop), range(new_first, new_stop)))
    return regions


def _line_feed_ends(lines: list[bytes]) -> list[int]:
    ends = list(accumulate(map(len, lines)))
    return ends if lines and lines[-1].endswith(b"\n") else ends[:-1]


def _narrow(region: _Change, old: list[bytes], new: list[bytes]) -> list[_Change]:
    if max(len(region.old), len(region.new)) > _MAX_COMPARED_LINES:
        return [region]
    matcher = SequenceMatcher(None, [old[row] for row in region.old], [new[row] for row in region.new])
    return [
        _Change(region.old[old_start:old_stop], region.new[new_start:new_stop])
        for kind, old_start, old_stop, new_start, new_stop in matcher.get_opcodes()
        if kind != "equal"
    ]


def _groups(changes: list[_Change]) -> list[list[_Change]]:
    """Changes whose context would meet share a hunk."""
    groups: list[list[_Change]] = []
    for change in changes:
        if groups and change.old.start - groups[-1][-1].old.stop <= 2 * _CONTEXT:
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _rows(group: list[_Change], old: list[bytes], new: list[bytes]) -> Iterator[_Row]:
    done = max(0, group[0].old.start - _CONTEXT)
    for change in group:
        yield from (_Row(" ", row + 1, old[row]) for row in range(done, change.old.start))
        yield from (_Row("-", row + 1, old[row]) for row in change.old)
        yield from (_Row("+", row + 1, new[row]) for row in change.new)
        done = change.old.stop
    yield from (_Row(" ", row + 1, old[row]) for row in range(done, min(len(old), done + _CONTEXT)))


def _patch_hunk(first: _Change, rows: list[_Row]) -> str:
    def span(start: int, absent_sign: str) -> str:
        length = sum(row.sign != absent_sign for row in rows)
        return f"{start - min(_CONTEXT, first.old.start) + bool(length)},{length}"

    body = "".join(
        row.sign + row.line.decode(errors="replace") + ("" if row.line[-1:] == b"\n" else _NO_FINAL_LINE_FEED)
        for row in rows
    )
    return f"@@ -{span(first.old.start, '+')} +{span(first.new.start, '-')} @@\n{body}"


def _for_display(hunks: list[list[_Row]], width: int) -> str:
    def show(row: _Row) -> str:
        text = row.line[:_MAX_SHOWN_COLUMNS].rstrip(b"\r\n").decode(errors="replace")
        return f"{row.sign}{row.number:>{width}} {text}{'…' if len(row.line) > _MAX_SHOWN_COLUMNS else ''}"

    kept = keep_head(f"\n {'':>{width}} ...\n".join("\n".join(map(show, rows)) for rows in hunks))
    return with_notices(kept.content, "The rest of the diff is not shown.") if kept.truncated else kept.content
