"""Turns a session's events and messages into the protocol's updates."""

import os
from collections.abc import Iterator
from typing import Any

from acp import schema

from inspan.bus.messages.session_ui import SessionCatalog
from inspan.bus.model.conversation import (
    AssistantMessage,
    BashMessage,
    Content,
    CustomMessage,
    Message,
    Text,
    Thinking,
    ToolResultMessage,
    UserMessage,
    View,
    as_blocks,
    lines_of,
    text_of,
)
from inspan.bus.model.entries import CustomEntry, Entry
from inspan.common.json_values import JsonObject
from inspan.common.text import fenced
from inspan.frontends.client import events
from inspan.store.projections.activity import describe_call

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("grep", "find", "ls", "recall"), "search"),
    **dict.fromkeys(("bash", "job_start", "job_stop"), "execute"),
    "read": "read",
    "edit": "edit",
    "write": "edit",
    "submit_plan": "switch_mode",
    "subagent": "think",
    "todo": "think",
}
_DRAW_AS_DIFF = ("edit", "write")


def live(event: events.Event, cwd: str) -> Iterator[Any]:
    """The updates for one event."""
    match event:
        case events.MessageUpdate(events.BlockEvent(type="text_delta", delta=str(text))):
            yield schema.AgentMessageChunk(content=_text(text))
        case events.MessageUpdate(events.BlockEvent(type="thinking_delta", delta=str(text))):
            yield schema.AgentThoughtChunk(content=_text(text))
        case events.MessageEnd(CustomMessage() as message):
            yield from replayed(message, cwd)
        case events.ToolExecutionUpdate(partial_result=partial):
            shown = _shown(partial.content, None) or None
            yield schema.ToolCallProgress(tool_call_id=event.tool_call_id, status="in_progress", content=shown)
        case events.ToolExecutionEnd(result=result):
            yield _ended(event.tool_call_id, event.tool_name, event.is_error, result.content, result.view)
        case events.SessionInfoChanged(name):
            yield schema.SessionInfoUpdate(title=name)
        case events.EntryAppended(CustomEntry(view=view)) if view:
            yield notice("\n".join(lines_of(view)))
        case events.EntryAppended(entry) if plan := todo_list(entry):
            yield plan
        case events.AutoRetryStart():
            yield notice(f"{event.error_message} Trying again in {event.delay_ms / 1000:g} s.")
        case events.CompactionEnd(result=result) if result:
            yield notice("The conversation was compacted.")
        case (
            events.Notification(text)
            | events.ExtensionError(error=text)
            | events.ExtensionUiRequest(method="notify", message=str(text))
            | events.CompactionEnd(error_message=str(text))
        ):
            yield notice(text)


def replayed(message: Message, cwd: str) -> Iterator[Any]:
    """The updates that show a finished message."""
    match message:
        case UserMessage():
            yield from (schema.UserMessageChunk(content=_block(block)) for block in as_blocks(message.content))
        case AssistantMessage():
            for block in message.content:
                if isinstance(block, Text):
                    yield schema.AgentMessageChunk(content=_text(block.text))
                elif isinstance(block, Thinking):
                    yield schema.AgentThoughtChunk(content=_text(block.thinking))
                elif not message.failed:
                    yield started(block.id, block.name, block.arguments, cwd)
        case ToolResultMessage():
            yield _ended(message.tool_call_id, message.tool_name, message.is_error, message.content, message.view)
        case CustomMessage(display=True):
            yield notice("\n".join(lines_of(message.view)) if message.view else text_of(message.content))
        case BashMessage():
            yield schema.UserMessageChunk(content=_text(f"!{message.command}"))
            yield schema.AgentMessageChunk(content=_text(fenced(message.output.rstrip())))


def started(
    call_id: str, name: str, arguments: JsonObject, cwd: str, old_text: str | None = None
) -> schema.ToolCallStart:
    """The update that announces a tool call. `old_text` is what a `write` replaces."""
    path = os.path.normpath(os.path.join(cwd, given)) if isinstance(given := arguments.get("path"), str) else None
    diffs: list[Any] = [
        schema.FileEditToolCallContent(path=path, old_text=old, new_text=new)
        for old, new in _replacements(name, arguments, old_text)
        if path and isinstance(old, str | None) and isinstance(new, str)
    ]
    return schema.ToolCallStart(
        tool_call_id=call_id,
        title=f"{name} {describe_call(arguments)}",
        kind=_KINDS.get(name, "other"),
        status="pending",
        content=diffs or None,
        locations=[schema.ToolCallLocation(path=path)] if path else None,
        raw_input=arguments,
    )


def todo_list(entry: Entry) -> schema.AgentPlanUpdate | None:
    """The protocol's plan, if the entry is a list that the `todos` extension saved."""
    if not (isinstance(entry, CustomEntry) and entry.custom_type == "todos"):
        return None
    try:
        items = [
            schema.PlanEntry(content=item["text"], status=item["status"], priority="medium") for item in entry.data
        ]
    except (KeyError, TypeError, ValueError):  # another extension's entry of that name
        return None
    return schema.AgentPlanUpdate(entries=items)


def commands(catalog: SessionCatalog) -> schema.AvailableCommandsUpdate:
    listed = [("compact", "Summarise the conversation", "what to focus on"), ("reload", "Reload extensions", "")]
    listed += [(entry.name, entry.description, entry.argument_hint) for entry in catalog.commands]
    return schema.AvailableCommandsUpdate(
        available_commands=[
            schema.AvailableCommand.model_validate(
                {"name": name, "description": description, "input": {"hint": hint} if hint else None}
            )
            for name, description, hint in listed
        ]
    )


def notice(text: str) -> schema.AgentMessageChunk:
    """A message from inspan itself, as a quotation, so that it is not taken for the model's."""
    return schema.AgentMessageChunk(content=_text("\n\n> " + text.replace("\n", "\n> ") + "\n\n"))


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(text))


def _replacements(name: str, arguments: JsonObject, old_text: str | None) -> list[tuple[object, object]]:
    """Each old text with its new one, as the model gave them."""
    if name != "edit":
        return [(old_text, arguments.get("content"))] if name == "write" else []
    edits = arguments["edits"] if isinstance(arguments.get("edits"), list) else [arguments]
    return [(edit.get("oldText"), edit.get("newText")) for edit in edits if isinstance(edit, dict)]


def _ended(call_id: str, name: str, failed: bool, content: Content, view: View | None) -> schema.ToolCallProgress:
    """The update for a finished call. Content replaces what was there, so a change that was made keeps its diff."""
    shown = None if name in _DRAW_AS_DIFF and not failed else _shown(content, view)
    return schema.ToolCallProgress(tool_call_id=call_id, status="failed" if failed else "completed", content=shown)


def _shown(content: Content, view: View | None) -> list[Any]:
    blocks = (Text("\n".join(lines_of(view))),) if view else content
    return [
        text_content(fenced(block.text.rstrip()))
        if isinstance(block, Text)
        else schema.ContentToolCallContent(content=_block(block))
        for block in blocks
    ]


def _block(block: Any) -> schema.TextContentBlock | schema.ImageContentBlock:
    if isinstance(block, Text):
        return _text(block.text)
    return schema.ImageContentBlock(data=block.data, mime_type=block.mime_type)


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=text)
