"""Extend inspan from one Python file. See docs/extensions.md."""

from inspan.actors.host import events
from inspan.actors.host.apis import CutShort, ProviderError
from inspan.actors.host.children import ChildResult
from inspan.actors.host.context import Context
from inspan.actors.host.events import Block, Continue, Drawing, Handled, ToolError, ToolOutcome, ToolUse
from inspan.actors.host.extension import Extension
from inspan.bus.conversation import (
    AssistantMessage,
    Image,
    Span,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    text_of,
)
from inspan.bus.errors import InspanError
from inspan.bus.generation import StreamReply as ModelRequest
from inspan.bus.tools import ShellResult, ToolResult

__all__ = [
    "AssistantMessage",
    "Block",
    "ChildResult",
    "Context",
    "Continue",
    "CutShort",
    "Drawing",
    "Extension",
    "Handled",
    "Image",
    "InspanError",
    "ModelRequest",
    "ProviderError",
    "ShellResult",
    "Span",
    "Text",
    "Thinking",
    "ToolCall",
    "ToolError",
    "ToolOutcome",
    "ToolResult",
    "ToolResultMessage",
    "ToolUse",
    "Usage",
    "UserMessage",
    "events",
    "text_of",
]
