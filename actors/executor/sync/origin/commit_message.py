"""The message of a commit that inspan makes of a session's work."""

import re
import textwrap
from collections.abc import Sequence

from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.trees import TreeEntries
from inspan.common.text import one_line, pluralise

_WIDTH = 72
_NAMED_FILES = 3
_LISTED_FILES = 30
_POLITENESS = re.compile(r"(?i)^((please|can you|could you|would you|now|also|ok|okay|thanks)[,.!]? )+")


def message_for(title: str, own_messages: Sequence[str], old: TreeEntries, new: TreeEntries) -> str:
    """A message for the change from `old` to `new`.

    `title` is the task's name or prompt, and `own_messages` are those of the commits that the model made for it.
    """
    if len(own_messages) == 1:
        return own_messages[0]
    subject = _subject_from(title) or subject_from_files(old, new)
    items = [message.partition("\n")[0] for message in own_messages] or _describe_files(old, new)
    more = [f"and {len(items) - _LISTED_FILES:,} more"] if len(items) > _LISTED_FILES else []
    return f"{subject}\n\n" + "".join(f"- {item}\n" for item in (*items[:_LISTED_FILES], *more))


def subject_from_files(old: TreeEntries, new: TreeEntries) -> str:
    """A subject that says nothing but which files change, such as `Add a.py, update b.py`."""
    paths = trees.differing(old, new)
    if not paths:
        return "Merge the earlier state of this branch"
    named = ", ".join(f"{_verb(path, old, new)} {_name(path)}" for path in paths[:_NAMED_FILES])
    if len(paths) > _NAMED_FILES or len(named) > _WIDTH:
        first = one_line(_name(paths[0].rpartition(b"/")[2]), _WIDTH // 2)
        others = len(paths) - 1
        more = f" and {pluralise(others, 'more file')}" if others else ""
        named = f"{_verb(paths[0], old, new)} {first}{more}"
    return _capitalised(named)


def _subject_from(title: str) -> str:
    """The first sentence, without its polite opening, and cut between words if it is too long."""
    sentence = re.split(r"(?<=\w\w[.?!])(?<!e\.g\.)\s", _POLITENESS.sub("", title), maxsplit=1)[0].rstrip(".?!: ")
    subject = textwrap.shorten(sentence, _WIDTH, placeholder="…")
    if subject == "…":  # as in a language that is written without spaces
        subject = one_line(sentence, _WIDTH)
    return _capitalised(subject) if subject.partition(" ")[0].isalpha() else subject


def _describe_files(old: TreeEntries, new: TreeEntries) -> list[str]:
    return [f"{_verb(path, old, new).capitalize()} {_name(path)}" for path in trees.differing(old, new)]


def _verb(path: bytes, old: TreeEntries, new: TreeEntries) -> str:
    return "add" if path not in old else "update" if path in new else "remove"


def _name(path: bytes) -> str:
    return one_line(trees.shown(path), 200)


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
