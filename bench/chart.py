"""Draws docs/images/race.svg from the table in docs/performance.md, so that the two cannot differ."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW = r"^\| ([^|]+) \| [\d,.]+ \| [\d,.]+ \| \**([\d.]+)x\** \| ([\d.]+)x \|$"
LEFT, WIDTH, LINE, LARGEST = 270, 440, 24, 400


def across(ratio):
    return LEFT + WIDTH * math.log(max(ratio, 1)) / math.log(LARGEST)


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


rows = re.findall(ROW, (DOCS / "performance.md").read_text(), re.MULTILINE)
bottom = 40 + LINE * len(rows)
parts = [text(LEFT, 20, "Lead over Pi, on a log scale. The black mark is the goal.")]
for ratio in (1, 2, 5, 10, 50, 200):
    parts += [
        f'<path d="M{across(ratio):.0f} 32V{bottom}" stroke="#ddd"/>',
        text(across(ratio), bottom + 16, f"{ratio}x", "middle"),
    ]
for place, (name, lead, goal) in enumerate(rows):
    y, end, mark = 40 + LINE * place, across(float(lead)), across(float(goal))
    colour = "#3b82c4" if float(lead) >= float(goal) else "#d9822b"
    parts += [
        text(LEFT - 10, y + 12, name.replace("`", ""), "end"),
        f'<rect x="{LEFT}" y="{y}" width="{end - LEFT:.0f}" height="15" fill="{colour}"/>',
        f'<path d="M{mark:.0f} {y - 2}v19" stroke="#000" stroke-width="2"/>',
        text(max(end, mark) + 6, y + 12, f"{lead}x"),
    ]
(DOCS / "images" / "race.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="780" height="{bottom + 28}" style="font:13px sans-serif">\n'
    '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(parts) + "\n</svg>\n"
)
