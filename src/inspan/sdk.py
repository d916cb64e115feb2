"""Drive inspan from Python. See docs/sdk.md."""

from inspan.bus.model.changes import Applied, MergeConflict
from inspan.bus.model.conversation import AssistantMessage, Image, Text, ToolDeclaration, UserMessage, text_of
from inspan.common.errors import InspanError
from inspan.runtime.function_tool import FunctionTool
from inspan.bus.model.tasks import Task
from inspan.bus.model.tools import ToolResult
from inspan.frontends.client import events
from inspan.frontends.client.tasks.review import LineComment
from inspan.frontends.sdk.agent import Agent, RunError
from inspan.frontends.sdk.blocking import SyncAgent, SyncTasks, complete_sync
from inspan.frontends.sdk.completion import complete
from inspan.frontends.sdk.tasks import Tasks

__all__ = [
    "Agent",
    "Applied",
    "AssistantMessage",
    "FunctionTool",
    "Image",
    "InspanError",
    "LineComment",
    "MergeConflict",
    "RunError",
    "SyncAgent",
    "SyncTasks",
    "Task",
    "Tasks",
    "Text",
    "ToolDeclaration",
    "ToolResult",
    "UserMessage",
    "complete",
    "complete_sync",
    "events",
    "text_of",
]
