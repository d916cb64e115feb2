"""What a server sends, as the model gets it."""

import json
from contextlib import suppress
from typing import Any

import mcp_types as types

from inspan.extension import Image, Text, ToolResult, text_of


def as_result(result: types.CallToolResult) -> ToolResult:
    """A call's result. Its structured content is shown too, unless the text already holds all of it."""
    content = [as_block(part) for part in result.content]
    data = result.structured_content
    texts = [block.text for block in content if isinstance(block, Text)]
    if data is not None and not _is_repeated(data, texts):
        content.append(Text(json.dumps(data, ensure_ascii=False)))
    if not content:
        content.append(Text("The tool failed, and the server gave no reason." if result.is_error else "Done."))
    return ToolResult(tuple(content), result.is_error, structured_content=data)


def as_block(part: Any) -> Text | Image:
    match part:
        case types.TextContent() | types.TextResourceContents():
            return Text(part.text)
        case types.ImageContent():
            return Image(part.data, part.mime_type)
        case types.EmbeddedResource():
            return as_block(part.resource)
        case types.BlobResourceContents() if (part.mime_type or "").startswith("image/"):
            return Image(part.blob, part.mime_type or "")
        case types.ResourceLink():
            return Text(f"Resource {part.name}: {part.uri}")
    return Text(f"[{part.mime_type or 'Binary'} content, which cannot be shown]")


def as_prompt(result: types.GetPromptResult) -> str:
    """A prompt's messages as the text of one. They are labelled if some are the assistant's."""
    is_dialogue = any(message.role != "user" for message in result.messages)
    parts = []
    for message in result.messages:
        text = text_of((as_block(message.content),)) or "[An image was left out.]"
        parts.append(f"{message.role.title()}: {text}" if is_dialogue else text)
    return "\n\n".join(parts)


def _is_repeated(data: Any, texts: list[str]) -> bool:
    """Whether the texts say what the data does. SDKs wrap a plain value in an object of one key, and split a list."""
    parsed = [_parsed(text) for text in texts]
    forms = [data, *data.values()] if isinstance(data, dict) and len(data) == 1 else [data]
    return bool(texts) and any(form in (*texts, *parsed, texts, parsed) for form in forms)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text
