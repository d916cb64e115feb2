"""A tool as a session knows it, and what a call to one gives."""

from typing import Any

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import CallFailure, Content, FileStamp, Text, ToolDeclaration, Usage, View


class Tool(JsonStruct, frozen=True):
    """A tool's declaration, and how its calls are to be scheduled."""

    declaration: ToolDeclaration
    guidelines: tuple[str, ...] = ()
    read_only: bool = False  # changes nothing, so it may start before its dispatch is on disk
    sequential: bool = False  # a batch that calls it runs one call at a time
    parallel: bool = False  # its calls run side by side even where a gate has other changes run alone
    checks_stamps: bool = False  # needs `RunTool.seen`
    on_by_default: bool = True
    loaded_by: str | None = None  # defers it: it is declared only once a result of that tool has loaded it

    @property
    def name(self) -> str:
        return self.declaration.name


class ToolResult(JsonStruct, frozen=True):
    """What a tool call returns."""

    content: Content
    is_error: bool = False
    details: Any = None
    structured_content: Any = None
    usage: Usage | None = None
    terminate: bool = False  # if every result of a batch says so, the model is not asked again
    duration_ms: int | None = None
    file_stamp: FileStamp | None = None
    view: View | None = None
    failure: CallFailure | None = None
    loaded_tools: tuple[str, ...] = ()  # deferred tools to declare from the next request on
    quotes_user: bool = False  # it holds the user's own words, so it is never pruned
    pinned: bool = False  # it outlives pruning and compaction, until a later result of its tool is pinned

    @classmethod
    def text(cls, text: str) -> "ToolResult":
        return cls((Text(text),))

    @classmethod
    def error(cls, text: str, failure: CallFailure | None = None) -> "ToolResult":
        return cls((Text(text),), is_error=True, failure=failure)

    @classmethod
    def aborted(cls, text: str) -> "ToolResult":
        return cls.error(text, CallFailure("aborted"))
