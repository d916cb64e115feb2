"""Ranks names against what someone has typed of one."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def best_first(typed: str, choices: Iterable[T], name: Callable[[T], str] = str) -> list[T]:
    """The choices that have the letters of each typed word in order, best match first. Ties keep their order."""
    if not (words := typed.lower().split()):
        return list(choices)
    # Each step takes the very next such letter and never goes back, so a match takes linear time.
    patterns = [re.compile("".join(f"[^{c}]*+{c}" for c in map(re.escape, word))).match for word in words]
    named = ((name(choice).lower(), choice) for choice in choices)
    found = [pair for pair in named if all(matches(pair[0]) for matches in patterns)]
    found.sort(key=lambda pair: sum(_distance(word, pair[0]) for word in words))
    return [choice for _, choice in found]


def has_words(text: str, typed: str) -> bool:
    """Whether the text has every typed word: a search for lists that must keep their order."""
    lowered = text.lower()
    return all(word in lowered for word in typed.lower().split())


def _distance(word: str, name: str) -> int:
    last = name.rstrip("/").rpartition("/")[2]
    letters = iter(last)
    tests = (last == word, last.startswith(word), word in last, word in name, all(c in letters for c in word), True)
    return tests.index(True)
