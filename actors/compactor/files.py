"""The files that a summarised stretch touched. They are collected here, since a model would forget some."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from inspan.bus.conversation import AssistantMessage, Message, Shape
from inspan.bus.records import Summary


class Files(Shape, frozen=True, omit_defaults=False):
    read_files: tuple[str, ...] = ()
    modified_files: tuple[str, ...] = ()


def with_files(text: str, messages: Iterable[Message], earlier: Any = None) -> Summary:
    """`earlier` is the `details` of the summary that this one replaces."""
    known = Files()
    with suppress(msgspec.ValidationError):
        known = msgspec.convert(earlier, Files)
    read, modified = set(known.read_files), set(known.modified_files)
    for call in (call for reply in messages if isinstance(reply, AssistantMessage) for call in reply.tool_calls):
        if isinstance(path := call.arguments.get("path"), str) and call.name in ("read", "write", "edit"):
            (read if call.name == "read" else modified).add(path)
    files = Files(tuple(sorted(read - modified)), tuple(sorted(modified)))
    lists = {"read-files": files.read_files, "modified-files": files.modified_files}
    markers = ["\n".join((f"<{tag}>", *paths, f"</{tag}>")) for tag, paths in lists.items() if paths]
    return Summary("\n\n".join((text, *markers)), msgspec.json.decode(msgspec.json.encode(files)))


def without_files(summary: str) -> str:
    for tag in ("modified-files", "read-files"):
        if summary.endswith(f"</{tag}>"):
            summary = summary.rpartition(f"<{tag}>")[0].rstrip()
    return summary
