"""Cuts Markdown into pieces that can each be drawn alone. More text at the end changes only the last."""

import re
from typing import NamedTuple

# Characters after which a piece is cut at a good place, between any lines of code, and wherever it is.
# Drawing one must not hold up a key.
_LONG, _LONG_LISTING, _LONGEST = 1000, 2000, 6000
_LINE = re.compile(r"[^\n]{0,3000}\n|[^\n]{2000,3000} (?=[^\n]{1000})|[^\n]{1,3000}")
_FENCE = re.compile(r" *(`{3,}(?=[^`]*$)|~{3,})")
_ITEM = re.compile(r"(?:[-*+]|\d{1,9}[.)])\s")
_QUOTE = re.compile(r"\"\"\"|'''|`|/\*|\*/")  # a cut between two of these would spoil the highlighting
_TABLE_RULE = re.compile(r"\|? *:?-+:? *\|[-:| ]*$")


class Piece(NamedTuple):
    text: str
    gap: bool = True  # a blank line goes before it


def split(piece: Piece) -> list[Piece]:
    pieces: list[Piece] = []
    held: list[str] = []
    gap, size = piece.gap, 0
    fence = opening = ""  # `opening` is repeated where a long listing or table is cut
    listing = after_blank = quoted = False
    lines = _LINE.findall(piece.text)
    for place, line in enumerate(lines, 1):
        blank, item = line.isspace(), bool(_ITEM.match(line))
        whole = place < len(lines) or line.endswith("\n")  # what an unfinished line is cannot be known yet
        flush = not line[0].isspace()
        closes = bool(fence) and line.strip().startswith(fence) and not line.strip().strip(fence[0])
        if whole and size and not (blank or closes):
            starts = flush and not fence and after_blank and not (item and listing)
            good_place = flush and (after_blank if fence else item)
            long = size > (_LONG if good_place else _LONG_LISTING if fence else _LONGEST) and not quoted
            if starts or ((long or size > _LONGEST) and not opening.startswith("    ")):
                pieces.append(Piece("".join(held), gap))
                held, gap, size = [opening] if opening else [], after_blank and not fence, 0
                listing = False
        if closes or (blank and not fence):
            fence, opening, quoted = "", "", False
        elif fence:
            quoted ^= len(_QUOTE.findall(line)) % 2 == 1
        elif found := _FENCE.match(line):
            fence, opening = found[1], line
        elif held and _TABLE_RULE.match(line):
            opening = held[-1] + line
        held.append(line)
        size += len(line) if size or not blank else 0
        listing, after_blank = listing or (item and not fence), blank
    return [*pieces, Piece("".join(held), gap)]
