"""Tool schemas in the forms that providers insist on."""

from functools import lru_cache
from typing import Any

from inspan.actors.gateway.apis.portable_schema import UNIONS, listed, members, portable
from inspan.bus.codec import decoder, encode
from inspan.bus.model.conversation import ToolDeclaration
from inspan.common.json_values import JsonObject
from inspan.store.projections.repair import tool_name

_BOUNDS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "default"),
}
_PLAIN = {"type", "description", "title", "enum", "const", "properties", "required", "items", "anyOf"}


def declarable(tool: ToolDeclaration) -> ToolDeclaration:
    """The tool as every provider takes it. Bedrock wants a description."""
    return ToolDeclaration(tool_name(tool.name), tool.description or tool.name, _portable(encode(tool.parameters)))


@lru_cache(maxsize=1024)
def _portable(schema: bytes) -> JsonObject:
    """Most sessions have the same tools, so each schema is rewritten once."""
    return portable(decoder(JsonObject).decode(schema))


def strict(schema: JsonObject, *, all_required: bool) -> JsonObject | None:
    """The schema for constrained decoding, or None if it cannot be put that way.

    OpenAI wants every property required, so an optional one becomes nullable. Validation drops those nulls.
    """
    try:
        return _strict(schema, all_required)
    except ValueError:
        return None


def const_as_enum(schema: Any) -> Any:
    """The schema with `const` as `enum`. Gemini ignores the first, and takes the second for strings and numbers."""
    if isinstance(schema, list):
        return [const_as_enum(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    changed = dict(schema)
    for word, value in schema.items():
        if word in ("properties", "$defs", "definitions") and isinstance(value, dict):
            changed[word] = {name: const_as_enum(member) for name, member in value.items()}
        elif word in ("items", "prefixItems", "additionalProperties", *UNIONS):
            changed[word] = const_as_enum(value)
    if type(changed.get("const")) in (str, int, float):
        changed["enum"] = [changed.pop("const")]
    return changed


def _strict(schema: Any, all_required: bool) -> JsonObject:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf"} or schema.get("additionalProperties"):
        raise ValueError("it allows anything")
    if schema.keys() - _PLAIN - _BOUNDS - {"additionalProperties", "$schema"}:
        raise ValueError("it uses a keyword that strict mode lacks")
    changed = {word: value for word, value in schema.items() if word in _PLAIN}
    if "items" in schema:
        changed["items"] = _strict(schema["items"], all_required)
    if "anyOf" in schema:
        changed["anyOf"] = [_strict(branch, all_required) for branch in listed(schema["anyOf"])]
    if schema.get("type") == "object":
        if "properties" not in schema:
            raise ValueError("it allows any object")
        properties = {name: _strict(member, all_required) for name, member in members(schema).items()}
        if all_required:
            needed = listed(schema.get("required"))
            properties |= {
                name: {"anyOf": [m, {"type": "null"}]} for name, m in properties.items() if name not in needed
            }
            changed["required"] = list(properties)
        changed |= {"properties": properties, "additionalProperties": False}
    return changed
