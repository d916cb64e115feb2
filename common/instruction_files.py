"""The names of instruction files, and the `@path` imports in their text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

INSTRUCTION_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")  # the first is used
_FENCE = r"\s*(`{3,}(?!.*`)|~{3,})"
_CODE_OR_IMPORT = r"``[^\n]{0,1000}?``|`[^`\n]*`|(?<![^\s(*])@((?:\\ |[^\s`\0])+)"


class Import(NamedTuple):
    """An `@path` in an instruction file. It is an import only if there is such a file: `@types/node` is plain text."""

    path: str
    stands_alone: bool  # it is a Markdown file on a line of its own, so it was surely meant as an import


def imports_in(text: str) -> Iterator[Import]:
    """The imports that are not in a code block, a code span or an HTML comment."""
    if "@" not in text:
        return
    fence = ""
    for line in re.sub(r"(?ms)^[ \t]*<!--.*?(?:-->|\Z)", "", text).split("\n"):
        mark = re.match(_FENCE, line)
        if fence:
            fence = "" if mark and mark[1].startswith(fence) else fence
        elif mark:
            fence = mark[1]
        else:
            for written in filter(None, re.findall(_CODE_OR_IMPORT, line)):
                path = written.partition("#")[0].rstrip(".,;:!?)*").replace("\\ ", " ")
                yield Import(path, line.strip().lstrip("-* ") == f"@{written}" and path.lower().endswith(".md"))
