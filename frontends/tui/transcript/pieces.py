"""Cuts Markdown into pieces that can each be drawn alone. More text at the end changes only the last."""

import re
from typing import NamedTuple

_LIMIT = 3000  # characters; drawing a piece must not hold up a key
_LINE = re.compile(r"[^\n]{0,3000}\n|[^\n]{2000,3000} (?=[^\n]{1000})|[^\n]{1,3000}")
_FENCE = re.compile(r" *(`{3,}(?=[^`]*$)|~{3,})")
_ITEM = re.compile(r"(?:[-*+]|\d{1,9}[.)])\s")
_TABLE_RULE = re.compile(r"\|? *:?-+:? *\|[-:| ]*$")


class Piece(NamedTuple):
    text: str
    gap: bool = True  # a blank line goes before it


def split(piece: Piece) -> list[Piece]:
    pieces: list[Piece] = []
    held: list[str] = []
    gap, size = piece.gap, 0
    fence = opening = ""  # `opening` is repeated where a long listing or table is cut
    listing = after_blank = False
    lines = _LINE.findall(piece.text)
    for place, line in enumerate(lines, 1):
        blank, item = line.isspace(), bool(_ITEM.match(line))
        whole = place < len(lines) or line.endswith("\n")  # what an unfinished line is cannot be known yet
        flush = not line[0].isspace()
        closes = bool(fence) and line.strip().startswith(fence) and not line.strip().strip(fence[0])
        if whole and size and not (blank or closes):
            starts = flush and not fence and after_blank and not (item and listing)
            good_place = flush and (after_blank if fence else item or bool(opening))
            too_long = size > _LIMIT * (1 if good_place else 2) and not opening.startswith("    ")
            if starts or too_long:
                pieces.append(Piece("".join(held), gap))
                held, gap, size = [opening] if opening else [], after_blank and not fence, 0
                listing = False
        if closes or (blank and not fence):
            fence = opening = ""
        elif not fence and (found := _FENCE.match(line)):
            fence, opening = found[1], line
        elif not fence and held and _TABLE_RULE.match(line):
            opening = held[-1] + line
        held.append(line)
        size += len(line) if size or not blank else 0
        listing, after_blank = listing or (item and not fence), blank
    return [*pieces, Piece("".join(held), gap)]
