"""Which calls read a skill or instructions, and so are never pruned."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from inspan.bus.model.conversation import AssistantMessage, ToolCall, ToolResultMessage, text_of
from inspan.common.instruction_files import INSTRUCTION_NAMES, imports_in
from inspan.store.projections.branch import BranchItem

_USUAL_NAMES = rf"\b({'|'.join(map(re.escape, ('SKILL.md', 'SKILL.MD', *INSTRUCTION_NAMES)))})\b"
_PROSE_SUFFIXES = (".md", ".mdc", ".txt", ".rst")  # an imported `package.json` is also a file to work on


def instruction_reads(items: Iterable[BranchItem], folder: str, known: Iterable[str]) -> Iterator[str]:
    """The entry ids of their results.

    `known` has the paths of the session's skills and instruction files. What a result imports with `@path` is added.
    """
    patterns = {_USUAL_NAMES, *(_pattern(path.removeprefix(f"{folder}/")) for path in known)}
    wanted = re.compile("|".join(sorted(filter(None, patterns))))
    reading: set[str] = set()
    for item in items:
        message = item.message
        if isinstance(message, AssistantMessage):
            reading = {call.id for call in message.tool_calls if _reads(call, wanted)}
        elif isinstance(message, ToolResultMessage) and (message.tool_call_id in reading or message.loaded_tools):
            yield item.entry_id  # one that loads a server's tools has that server's instructions
            patterns |= {_pattern(each.path) for each in imports_in(text_of(message.content))}
            wanted = re.compile("|".join(sorted(filter(None, patterns))))


def _pattern(path: str) -> str:
    """Matches a file of prose, or any file in a skill's folder, however the model spells the way there."""
    if not path.lower().endswith(_PROSE_SUFFIXES):
        return ""
    *folders, name = (part for part in posixpath.normpath(path).split("/") if part not in ("", "..", "~"))
    tail = "/".join([*folders[-2:], ""] if folders and name == "SKILL.md" else [*folders[-1:], name])
    return rf"(?<![\w-]){re.escape(tail)}"


def _reads(call: ToolCall, wanted: re.Pattern[str]) -> bool:
    named = call.arguments.get("path") or call.arguments.get("command")
    return isinstance(named, str) and call.name not in ("edit", "write") and bool(wanted.search(named))
