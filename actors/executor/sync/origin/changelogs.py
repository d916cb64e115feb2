"""Which files are changelogs, and how the lines that two sides add at one place in them are put together."""

import operator
import re
from itertools import takewhile

_TEXT = rb"\.(md|mdx|markdown|rst|txt|adoc|org)"
_PLAIN_NAMES = rb"change[-_]?log|release[-_ ]?notes|whats[-_]?new"
_AMBIGUOUS_NAMES = rb"changes|news|history|releases"  # as in `history-api.md`
_DOCUMENT = re.compile(rb"(?i)((%b)([-_.][\w.-]+)?|(%b)([-_.]v?\d[\w.]*)?)%b" % (_PLAIN_NAMES, _AMBIGUOUS_NAMES, _TEXT))
_BARE_NAME = re.compile(rb"(?i)%b|%b" % (_PLAIN_NAMES, _AMBIGUOUS_NAMES))
_HEADING = re.compile(rb"(#+|=+) \S")
_UNDERLINE = re.compile(rb"([-=~^])\1{2,}\s*\Z")
_BULLETS = (b"- ", b"* ", b"+ ")

Lines = list[bytes]


def is_changelog(path: bytes) -> bool:
    """Goes by the name. One in lower case with no extension may be a script, or Debian's, which has a strict format."""
    name = path.rpartition(b"/")[2]
    return bool(_DOCUMENT.fullmatch(name) or (_BARE_NAME.fullmatch(name) and not name.islower()))


def join_additions(ours: Lines, theirs: Lines, *, has_headings: bool) -> Lines | None:
    """Our lines and then theirs, each once and under the heading that its side gave it. None if that cannot be."""
    if _includes(ours, theirs):
        return ours
    if _includes(theirs, ours):
        return theirs
    start = ours[: sum(takewhile(bool, map(operator.eq, ours, theirs)))]
    ours = ours[len(start) :]
    theirs = theirs[len(start) :]
    if not has_headings:
        return [*start, *ours, *theirs]
    if any(re.search(rb"\w", line) for line in set(ours) & set(theirs)):
        return None
    our_entries, our_sections, our_level = _split_at_heading(ours)
    their_entries, their_sections, their_level = _split_at_heading(theirs)
    if our_sections and their_sections and not (our_level and our_level == their_level):
        return None
    entries = _joined_entries(our_entries, their_entries)
    return [*start, *_joined_sections(_joined_sections(entries, our_sections), their_sections)]


def _includes(whole: Lines, part: Lines) -> bool:
    """Whether all the text of `part` is in `whole`, in the same order."""
    remaining = iter(whole)
    return all(line in remaining for line in part if line.strip())


def _split_at_heading(lines: Lines) -> tuple[Lines, Lines, bytes | None]:
    """The entries, the sections from the first heading on, and the mark of its level. A release's heading has none."""
    for index, (line, following) in enumerate(zip(lines, [*lines[1:], b""], strict=True)):
        if found := _HEADING.match(line) or (line.strip() and _UNDERLINE.match(following)):
            blanks = len(list(takewhile(bytes.isspace, reversed(lines[:index]))))
            level = None if re.search(rb"\d", line) else found[1]
            return lines[: index - blanks], lines[index - blanks :], level
    return lines, [], None


def _joined_entries(ours: Lines, theirs: Lines) -> Lines:
    both_end_blank = ours and theirs and ours[-1].isspace() and theirs[-1].isspace()
    continues_list = both_end_blank and theirs[0].lstrip().startswith(_BULLETS)
    return [*(ours[:-1] if continues_list else ours), *theirs]


def _joined_sections(above: Lines, sections: Lines) -> Lines:
    """With a blank line between them, without which reStructuredText would not see the heading."""
    if not (above and sections) or above[-1].isspace() or sections[0].isspace():
        return [*above, *sections]
    return [*above, b"\r\n" if above[-1].endswith(b"\r\n") else b"\n", *sections]
