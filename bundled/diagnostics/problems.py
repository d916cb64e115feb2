"""The problems in a file, and which of them an edit has brought. Nothing here does I/O."""

import os
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from difflib import SequenceMatcher

from msgspec import Struct

_MAX_SHOWN = 20
_MESSAGE_CHARACTERS = 400


class Problem(Struct, frozen=True, order=True):
    """One diagnostic. Lines and columns count from 1."""

    line: int
    column: int
    message: str

    @property
    def kind(self) -> str:
        """The message without the line numbers in it, which move with an edit."""
        return re.sub(r"(?i)\blines? \d+|:\d+:\d+", "", self.message)


class Findings(Struct, frozen=True):
    """One version of a file, and its problems."""

    text: str = ""
    problems: tuple[Problem, ...] = ()


def new_problems(before: Findings, after: Findings) -> list[Problem]:
    """The problems that were not there before. An old one may have shifted, had its line edited, or been moved."""
    old = list(before.problems)
    new = sorted(after.problems)
    if {problem.kind for problem in old}.isdisjoint(problem.kind for problem in new):
        return new
    old_lines = _lines(before.text)
    new_lines = _lines(after.text)
    old_places, new_places = _places(old_lines, new_lines)
    old, new = _unmatched(old, new, lambda p: old_places.get(p.line), lambda p: new_places.get(p.line))
    _, new = _unmatched(old, new, lambda p: _code(old_lines, p), lambda p: _code(new_lines, p))
    return new


def parse_linter_output(output: str, root: str) -> dict[str, list[Problem]]:
    """The lines of the form `FILE:LINE: message` or `FILE:LINE:COLUMN: message`, by their path from `root`."""
    found: dict[str, list[Problem]] = {}
    for file, line, column, message in re.findall(r"(?m)^(\S.*?):(\d+):(?:(\d+):?)? +(\S.*)$", output):
        path = os.path.relpath(os.path.join(root, file), root)
        found.setdefault(path, []).append(Problem(int(line), int(column or 1), message))
    return found


def report(found: Mapping[str, Mapping[str, Sequence[Problem]]]) -> str | None:
    """The message for the model, from the new problems of each checker in each file."""
    lines = [
        f"{path}:{problem.line}:{problem.column}: {' '.join(problem.message.split())[:_MESSAGE_CHARACTERS]} ({checker})"
        for checker, files in found.items()
        for path, problems in files.items()
        for problem in problems
    ]
    if not lines:
        return None
    more = [f"… and {len(lines) - _MAX_SHOWN} more"] if len(lines) > _MAX_SHOWN else []
    return "\n".join(
        ("New errors since your edits. Fix those that your next steps will not:", *lines[:_MAX_SHOWN], *more)
    )


def _lines(text: str) -> list[str]:
    return [line.strip() for line in re.split(r"\r\n|\r|\n", text)]


def _code(lines: Sequence[str], problem: Problem) -> str:
    return lines[problem.line - 1] if 0 < problem.line <= len(lines) else ""


def _places(old: Sequence[str], new: Sequence[str]) -> tuple[dict[int, Hashable], dict[int, Hashable]]:
    """A value for each line number of each version, equal for a line that stayed and for the lines of one change."""
    old_places: dict[int, Hashable] = {}
    new_places: dict[int, Hashable] = {}
    for block, (tag, old_start, old_end, new_start, new_end) in enumerate(
        SequenceMatcher(None, old, new).get_opcodes()
    ):
        for places, start, end in ((old_places, old_start, old_end), (new_places, new_start, new_end)):
            places.update({index + 1: (block, index - start if tag == "equal" else 0) for index in range(start, end)})
    return old_places, new_places


def _unmatched(
    old: Sequence[Problem],
    new: Sequence[Problem],
    old_key: Callable[[Problem], Hashable],
    new_key: Callable[[Problem], Hashable],
) -> tuple[list[Problem], list[Problem]]:
    """What is left of each side, once problems of the same kind and key are paired off."""

    def left(keyed: list[tuple[Hashable, Problem]], other: list[tuple[Hashable, Problem]]) -> list[Problem]:
        partners = Counter(key for key, _ in other)
        unpaired = []
        for key, problem in keyed:
            partners[key] -= 1
            if partners[key] < 0:
                unpaired.append(problem)
        return unpaired

    old_keyed: list[tuple[Hashable, Problem]] = [((problem.kind, old_key(problem)), problem) for problem in old]
    new_keyed: list[tuple[Hashable, Problem]] = [((problem.kind, new_key(problem)), problem) for problem in new]
    return left(old_keyed, new_keyed), left(new_keyed, old_keyed)
