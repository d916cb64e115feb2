"""Parses a script into simple commands, with tree-sitter's grammar of bash.

Only scripts whose every word is known before they run are understood. The grammar is lenient where bash is not, so
each word, and whatever lies between two of them, must also have a form on which the two agree.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MAX_CHARACTERS = 20_000
_GROUPS = ("program", "list", "pipeline", "redirected_statement")
_OPERATORS = ("&&", "||", "|", "|&", ";")
_HARMLESS_REDIRECT = re.compile(r"[12]?>&[12]|[12&]?> ?/dev/null|< ?/dev/null")
# Braces with one word in them are not expanded, as in git's `@{u}`.
_PART = re.compile(
    r"""(?P<bare>[@^]\{[\w-]+\} | [\w@%+=:,./~*?!^\[\]-])
    | \\(?P<escaped>[^\n])
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"$`\\]|\\[^\n]|\$(?=["|) ]))*+)"
    """,
    re.VERBOSE,
)
_BETWEEN_WORDS = re.compile(r"[ \t]+(\\\n[ \t]*)*")
_BETWEEN_COMMANDS = re.compile(r"([ \t\n]|(?<=[ \t])\\\n(?=[ \t]))*")


class Word(NamedTuple):
    """One word of a command."""

    text: str  # without its quotes
    source: str  # as written; a shell can expand it without running anything
    is_glob: bool = False


Command = tuple[Word, ...]


def simple_commands(script: str) -> list[Command] | None:
    """The commands of a script that is nothing but words, pipes, lists and redirections to nowhere. Else None."""
    if len(script) > _MAX_CHARACTERS or not re.sub("[\t\n]", "", script).isprintable():
        return None
    source = script.encode()
    root = _parser().parse(source).root_node
    if root.has_error:
        return None
    commands = []
    end = 0
    may_begin = True
    for node in _parts(root):
        gap = source[end : node.start_byte].decode()
        end = node.end_byte
        may_begin |= "\n" in gap.replace("\\\n", "")
        if not _BETWEEN_COMMANDS.fullmatch(gap):
            return None
        if node.type in _OPERATORS:
            may_begin = True
        elif node.type == "command" and may_begin and (command := _command(node, source)):
            commands.append(command)
            may_begin = False
        elif not ((gap or may_begin) and _changes_nothing(node, source)):
            return None
    return None if source[end:].strip() else commands


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _parts(root: "Node") -> Iterator["Node"]:
    """The nodes below the lists and pipelines, from left to right."""
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in _GROUPS:
            stack += reversed(node.children)
        else:
            yield node


def _changes_nothing(node: "Node", source: bytes) -> bool:
    text = source[node.start_byte : node.end_byte].decode()
    if node.type == "comment":
        return "\n" not in text
    return node.type == "file_redirect" and bool(_HARMLESS_REDIRECT.fullmatch(text))


def _command(node: "Node", source: bytes) -> Command | None:
    words: list[Word] = []
    end = node.start_byte
    for child in node.children:
        word = _word(source[child.start_byte : child.end_byte].decode())
        if not word or (words and not _BETWEEN_WORDS.fullmatch(source[end : child.start_byte].decode())):
            return None
        words.append(word)
        end = child.end_byte
    return tuple(words) if end == node.end_byte else None


def _word(source: str) -> Word | None:
    parts = list(_PART.finditer(source))
    if not source or "".join(part[0] for part in parts) != source:
        return None
    is_glob = any(part["bare"] in ("*", "?", "[") for part in parts)
    return Word("".join(map(_unquoted, parts)), source, is_glob)


def _unquoted(part: re.Match[str]) -> str:
    if part["double"] is not None:
        return re.sub(r'\\([$`"\\])', r"\1", part["double"])
    return part["bare"] or part["escaped"] or part["single"]
