"""Extend inspan from one Python file. See docs/extensions.md."""

from inspan.actors.extension_host.api import events
from inspan.actors.extension_host.api.custom_api import CutShort, ProviderError
from inspan.actors.extension_host.api.piped_process import PipedProcess
from inspan.actors.extension_host.api.subagents import ChildResult
from inspan.actors.extension_host.api.context import Context
from inspan.actors.extension_host.api.events import Block, Continue, Drawing, Handled, ToolError, ToolOutcome, ToolUse
from inspan.actors.extension_host.api.extension import Extension
from inspan.bus.model.conversation import AssistantMessage, Image, Span, Text, Thinking, ToolCall, ToolDeclaration, ToolResultMessage, Usage, UserMessage, text_of
from inspan.common.errors import InspanError
from inspan.common.http_route import HttpRoute
from inspan.bus.messages.gateway import StreamReply as ModelRequest
from inspan.bus.messages.executor import ShellResult
from inspan.bus.model.modes import Mode
from inspan.bus.model.tools import ToolResult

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
    "HttpRoute",
    "Image",
    "InspanError",
    "Mode",
    "ModelRequest",
    "PipedProcess",
    "ProviderError",
    "ShellResult",
    "Span",
    "Text",
    "Thinking",
    "ToolCall",
    "ToolDeclaration",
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
