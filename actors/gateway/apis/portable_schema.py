"""Rewrites a tool's JSON Schema, whoever wrote it, as one that every provider takes.

A provider refuses the whole request over one tool. Between them they want:

Anthropic, Bedrock  valid draft 2020-12, no union at the root, and plain property names
OpenAI              an object at the root, `items` in every array, and patterns without lookaround that Python compiles
Gemini              `required` to name only properties that are there

What cannot be kept is left out, so the result may allow more than the original. Calls are checked against the original.
"""

import json
import re
import warnings
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from inspan.common.json_values import JsonObject

UNIONS = ("anyOf", "oneOf", "allOf")
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_SCHEMAS = (
    *("items", "contains", "not", "if", "then", "else", "propertyNames", "contentSchema"),
    *("additionalProperties", "unevaluatedProperties", "unevaluatedItems"),
)
_SCHEMA_LISTS = (*UNIONS, "prefixItems")
_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NEVER_KEPT = (
    *("$schema", "$id", "id", "$anchor", "$vocabulary", "$dynamicRef", "$dynamicAnchor"),
    *("$recursiveRef", "$recursiveAnchor", "additionalItems", "dependencies", "dependentRequired"),
)
_NOT_AT_ROOT = (*UNIONS, "$ref", "enum", "const", "not")
_PROPERTY_NAME = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_LOOKAROUND_OR_BACKREFERENCE = re.compile(r"\(\?<?[=!]|\\[1-9]")


def portable(schema: JsonObject) -> JsonObject:
    repaired = _repaired(_flat_root(schema, schema, set()), schema)
    return _repaired(repaired, repaired)  # a reference may lead to something that the first pass moved or left out


def _flat_root(schema: JsonObject, root: JsonObject, followed: set[str]) -> JsonObject:
    """The schema as one object, with the properties of the branches of its unions and of what it refers to."""
    groups = {union: listed(schema.get(union)) for union in UNIONS}
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference not in followed:
        followed.add(reference)
        groups["allOf"] = [*groups["allOf"], _target(reference, root)]
    own = members(schema)
    required = list(listed(schema.get("required")))
    variants: dict[str, list[Any]] = {}
    for union, branches in groups.items():
        flat = [_flat_root(branch, root, followed) for branch in branches if isinstance(branch, dict)]
        needs = [listed(branch.get("required")) for branch in flat]
        required += [name for names in needs for name in names if union == "allOf" or all(name in n for n in needs)]
        for name, member in (pair for branch in flat for pair in members(branch).items()):
            if name not in own and member not in variants.setdefault(name, []):
                variants[name].append(member)
    properties = own | {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in variants.items()}
    kept = {word: value for word, value in schema.items() if word not in _NOT_AT_ROOT}
    return kept | {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _repaired(schema: Any, root: JsonObject) -> JsonObject:
    if not isinstance(schema, dict):
        return {"type": schema} if schema in _TYPES else {}
    result: JsonObject = {}
    for word, value in _upgraded(schema).items():
        if word in _SCHEMAS:
            is_switch = isinstance(value, bool) and word != "items"
            result[word] = value if is_switch else _repaired(value, root)
        elif word in _SCHEMA_LISTS:
            result |= {word: [_repaired(branch, root) for branch in value]} if listed(value) else {}
        elif word in _SCHEMA_MAPS:
            if isinstance(value, dict):
                result[word] = {name: _repaired(member, root) for name, member in value.items()}
        elif word == "$ref":
            result |= {word: value} if isinstance(value, str) and isinstance(_target(value, root), dict) else {}
        elif word not in _NEVER_KEPT and (word not in _VALUE_CHECKS or _VALUE_CHECKS[word](value)):
            result[word] = value
    if result.get("type") == "array" or "array" in listed(result.get("type")):
        result.setdefault("items", {})
    return _with_plain_names(result)


def _upgraded(schema: JsonObject) -> JsonObject:
    """The schema with the tuples and exclusive bounds of earlier drafts as 2020-12 writes them."""
    result = dict(schema)
    if isinstance(schema.get("items"), list):
        result |= {"prefixItems": schema["items"], "items": schema.get("additionalItems", {})}
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if schema.get(exclusive) is True:
            result[exclusive] = result.pop(inclusive, None)
    return result


def _with_plain_names(schema: JsonObject) -> JsonObject:
    """The schema with properties such as `$filter` in its description, where the model can still read of them."""
    result = dict(schema)
    required = list(dict.fromkeys(name for name in listed(schema.get("required")) if isinstance(name, str)))
    if odd := {name: member for name, member in members(schema).items() if not _PROPERTY_NAME.fullmatch(name)}:
        described = json.dumps({"properties": odd, "required": [name for name in required if name in odd]})
        result["description"] = f"{schema.get('description', '')} It also takes: {described}".lstrip()
        result["properties"] = {name: member for name, member in members(schema).items() if name not in odd}
        result["additionalProperties"] = True
    if not all(map(_is_portable_pattern, schema.get("patternProperties", ()))):
        del result["patternProperties"]
        result["additionalProperties"] = True
    if "required" in result:
        result["required"] = [name for name in required if name in result.get("properties", required)]
    return result


def _target(reference: str, root: JsonObject) -> Any:
    """What a JSON pointer within the schema leads to, or None."""
    start, *steps = unquote(reference).split("/")
    found: Any = root if start == "#" else None
    for step in steps:
        children = {str(index): item for index, item in enumerate(found)} if isinstance(found, list) else found
        found = children.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(children, dict) else None
    return found


def _is_portable_pattern(pattern: Any) -> bool:
    if not isinstance(pattern, str) or _LOOKAROUND_OR_BACKREFERENCE.search(pattern):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        return False
    return True


def _is_type(value: Any) -> bool:
    names = listed(value) or [value]
    return all(name in _TYPES for name in names) and len(set(names)) == len(names)


def members(schema: Any) -> JsonObject:
    found = schema.get("properties") if isinstance(schema, dict) else None
    return found if isinstance(found, dict) else {}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


_VALUE_CHECKS: dict[str, Callable[[Any], object]] = {
    "type": _is_type,
    "pattern": _is_portable_pattern,
    "multipleOf": lambda value: type(value) in (int, float) and value > 0,
    **dict.fromkeys(("enum", "examples", "required"), listed),
    **dict.fromkeys(
        ("title", "description", "format", "$comment", "contentEncoding", "contentMediaType"),
        lambda value: isinstance(value, str),
    ),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), lambda value: isinstance(value, bool)),
    **dict.fromkeys(
        ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), lambda value: type(value) in (int, float)
    ),
    **dict.fromkeys(
        (f"{end}{counted}" for end in ("min", "max") for counted in ("Length", "Items", "Properties", "Contains")),
        lambda value: type(value) is int and value >= 0,
    ),
}
