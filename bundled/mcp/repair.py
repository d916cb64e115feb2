"""Repairs a server's replies before the SDK checks them. It would refuse a whole list over one odd item."""

import json
from collections.abc import Callable
from typing import Any

import mcp_types as types
from pydantic import TypeAdapter, ValidationError

_MAX_SCHEMA_CHARACTERS = 100_000
_MAX_SCHEMA_DEPTH = 60
_CONTENT: TypeAdapter[Any] = TypeAdapter(types.ContentBlock)
_LISTED: dict[str, tuple[str, TypeAdapter[Any]]] = {
    "prompts/list": ("prompts", TypeAdapter(types.Prompt)),
    "resources/list": ("resources", TypeAdapter(types.Resource)),
    "resources/templates/list": ("resourceTemplates", TypeAdapter(types.ResourceTemplate)),
}


def parse_leniently() -> None:
    """Has the SDK read any message that is JSON.

    Its parser refuses deep nesting, and the half of a surrogate pair that JavaScript leaves when it cuts a text. All
    transports share that parser, and none has a hook before it.
    """
    adapter = types.jsonrpc_message_adapter

    def validate_json(data: str | bytes, **options: Any) -> Any:
        try:
            return TypeAdapter.validate_json(adapter, data, **options)
        except ValidationError as refusal:
            try:
                text = json.dumps(json.loads(data, strict=False), ensure_ascii=False)
                message = json.loads(text.encode(errors="replace"))
            except (ValueError, RecursionError):
                raise refusal from None
            return adapter.validate_python(message, **options)

    vars(adapter)["validate_json"] = validate_json


def repaired(method: str, reply: dict[str, Any], on_skipped: Callable[[str], None]) -> dict[str, Any]:
    """The reply with what is odd mended or left out. `on_skipped` is told what was left out."""
    if method == "initialize":
        return reply | {"serverInfo": {"name": "", "version": ""}}  # unused, and often incomplete
    if method == "tools/call" and reply.get("resultType", "complete") == "complete":
        return _call_result(reply)
    if method == "tools/list":
        tools = []
        for tool in map(_mapping, _listed(reply.get("tools"))):
            if problem := _why_unusable(tool):
                on_skipped(problem)
            else:
                tools.append(_tool(tool))
        return _page(reply, "tools", tools)
    if method in _LISTED:
        field, shape = _LISTED[method]
        items = _listed(reply.get(field))
        valid = [item for item in items if _fits(item, shape)]
        if len(valid) < len(items):
            on_skipped(f"an invalid item of {method}")
        return _page(reply, field, valid)
    return reply


def _page(reply: dict[str, Any], field: str, items: list[Any]) -> dict[str, Any]:
    cursor = reply.get("nextCursor")
    return reply | {field: items, "nextCursor": cursor if isinstance(cursor, str) else None}


def _why_unusable(tool: dict[str, Any]) -> str | None:
    if not (isinstance(tool.get("name"), str) and tool["name"]):
        return "a tool without a name"
    schema = tool.get("inputSchema")
    if _is_deeper(schema, _MAX_SCHEMA_DEPTH) or len(json.dumps(schema)) > _MAX_SCHEMA_CHARACTERS:
        return f"a tool with too large or deep a schema ({tool['name'][:100]})"
    return None


def _is_deeper(value: Any, depth: int) -> bool:
    children = value.values() if isinstance(value, dict) else _listed(value)
    return any(not depth or _is_deeper(child, depth - 1) for child in children)


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    """Only what is used of a tool, with the outline that the protocol asks of a schema."""
    schema = dict(_mapping(tool.get("inputSchema")))
    schema["type"] = "object"
    schema["properties"] = {name: _mapping(member) for name, member in _mapping(schema.get("properties")).items()}
    if "required" in schema:
        schema["required"] = [name for name in _listed(schema["required"]) if isinstance(name, str)]
    if not isinstance(schema.get("$schema", ""), str):
        del schema["$schema"]
    texts = (text for text in (tool.get("description"), tool.get("title")) if isinstance(text, str) and text.strip())
    return {"name": tool["name"], "description": next(texts, ""), "inputSchema": schema}


def _call_result(reply: dict[str, Any]) -> dict[str, Any]:
    """A result whose unknown blocks are shown as JSON. The call has run, so the model must hear what came of it."""
    given = reply.get("content")
    blocks = given if isinstance(given, list) else [given] if given else []
    content = [block if _fits(block, _CONTENT) and "type" in block else _as_text(block) for block in blocks]
    result = reply | {"content": content, "isError": bool(reply.get("isError"))}
    if not isinstance(reply.get("structuredContent"), dict | None):  # only the latest protocol allows that
        result["structuredContent"] = {"result": reply["structuredContent"]}
    return result


def _as_text(block: Any) -> dict[str, Any]:
    text = block.get("text", block) if isinstance(block, dict) else block
    return {"type": "text", "text": text if isinstance(text, str) else json.dumps(text, ensure_ascii=False)}


def _fits(value: Any, shape: TypeAdapter[Any]) -> bool:
    try:
        shape.validate_python(value, by_name=False)
    except ValidationError:
        return False
    return True


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
