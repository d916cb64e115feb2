"""Checks a call's arguments against its tool's schema, after mending the slips that models commonly make."""

from contextlib import suppress
from typing import Any

from inspan.bus.codec import encode
from inspan.bus.model.conversation import ToolCall, ToolDeclaration
from inspan.common.json_schema import compiled, problems_with
from inspan.common.json_values import JsonObject, is_too_deep
from inspan.common.lenient_json import loads_mended

_MAX_ECHO_LENGTH = 2000
_KINDS: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
# What other harnesses call a parameter, without case and underscores. It counts only if the tool has no such name.
_ALIASES = {
    "path": ("filepath", "file", "filename", "targetfile", "absolutepath", "dir", "dirpath", "directory", "folder"),
    "oldText": ("oldstring", "oldstr", "old", "search", "find"),
    "newText": ("newstring", "newstr", "new", "replace", "replacement"),
    "edits": ("edit", "replacements", "changes"),
    "content": ("contents", "filetext", "text"),
    "command": ("cmd", "script"),
    "pattern": ("query", "regex", "globpattern"),
    "glob": ("include",),
    "ignoreCase": ("i", "caseinsensitive"),
    "offset": ("startline",),
    "limit": ("headlimit", "maxresults"),
}
_WRAPPERS = ("arguments", "parameters", "input", "args")
_EDIT_FIELDS = ("oldText", "newText")


def validated(call: ToolCall, tool: ToolDeclaration) -> JsonObject | str:
    """Arguments that fit the schema (the call's own object, if they did), or what to tell the model."""
    if call.arguments_error:
        return f"The arguments for {call.name} are not a JSON object: {call.arguments_error[:_MAX_ECHO_LENGTH]}"
    validator = compiled(encode(tool.parameters))
    if isinstance(validator, str):  # as many an MCP server's does not compile; the tool then judges its own arguments
        return call.arguments
    try:
        arguments = _renamed(_unwrapped(call.arguments, tool.parameters), tool.parameters)
        arguments = _with_edits_listed(arguments) if _takes_edit_list(tool.parameters) else arguments
        if validator.is_valid(arguments):
            return arguments
        arguments = _coerced(arguments, tool.parameters)
        errors = problems_with(arguments, validator, "arguments")
    except (ValueError, RecursionError) as error:
        return f"The arguments for {call.name} could not be checked against its schema: {str(error)[:300]}"
    if not errors:
        return dict(arguments)
    problems = "".join(f"- {error}\n" for error in errors)
    received = encode(call.arguments).decode()[:_MAX_ECHO_LENGTH]
    return f"Invalid arguments for {call.name}:\n{problems}\nReceived: {received}"


def _unwrapped(arguments: JsonObject, schema: JsonObject) -> JsonObject:
    """The arguments of `{"arguments": {...}}`, where the tool has no such parameter."""
    undeclared = _undeclared(arguments, schema)
    wrapper = next((name for name in _WRAPPERS if name in undeclared), None)
    if wrapper and arguments.keys() <= {wrapper, "name"} and len(undeclared) == len(arguments):
        inner = _converted(arguments[wrapper], ["object"])
        return inner if isinstance(inner, dict) else arguments
    return arguments


def _renamed(arguments: JsonObject, schema: JsonObject) -> JsonObject:
    """The arguments under the schema's own names. The same object, if none had another."""
    undeclared = {_plain(name): name for name in _undeclared(arguments, schema)}
    if not undeclared:
        return arguments
    renames: dict[str, str] = {}
    for wanted in schema["properties"]:
        given = [undeclared[name] for name in (_plain(wanted), *_ALIASES.get(wanted, ())) if name in undeclared]
        if wanted in arguments or not given:
            continue
        if given[0] not in renames or _plain(given[0]) == _plain(wanted):  # a parameter's own name outranks an alias
            renames[given[0]] = wanted
    return {renames.get(name, name): value for name, value in arguments.items()} if renames else arguments


def _undeclared(arguments: JsonObject, schema: JsonObject) -> list[str]:
    """The names that mean nothing to the schema. One that asks for free names has none."""
    declared = schema.get("properties")
    if not isinstance(declared, dict) or schema.get("additionalProperties") or schema.get("patternProperties"):
        return []
    return [name for name in arguments if name not in declared]


def _plain(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()


def _takes_edit_list(schema: JsonObject) -> bool:
    """Whether the schema has its replacements in a list called `edits`, and none beside that."""
    match schema:
        case {"properties": {"edits": {"items": {"properties": {"oldText": _, "newText": _}}}, **others}}:
            return others.keys().isdisjoint(_EDIT_FIELDS)
    return False


def _with_edits_listed(arguments: JsonObject) -> JsonObject:
    """The arguments with a lone replacement moved into `edits`. Other agents' tools take it beside the path."""
    renamed = _renamed(arguments, {"properties": dict.fromkeys(("path", "edits", *_EDIT_FIELDS))})
    if not all(name in renamed for name in _EDIT_FIELDS):
        return arguments
    edits = _converted(renamed.get("edits") or [], ["array"])
    others = {name: value for name, value in renamed.items() if name not in _EDIT_FIELDS}
    return others | {"edits": [*edits, {name: renamed[name] for name in _EDIT_FIELDS}]}


def _coerced(value: Any, schema: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    options = [schema, *(option for option in schema.get("anyOf", ()) if isinstance(option, dict))]
    declared = (option.get("type", []) for option in options)
    value = _converted(value, [kind for some in declared for kind in ([some] if isinstance(some, str) else some)])
    if isinstance(value, list):
        return [_coerced(item, schema.get("items")) for item in value]
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        required = schema.get("required", ())
        given = ((name, item) for name, item in _renamed(value, schema).items() if item is not None or name in required)
        return {name: _coerced(item, properties.get(name)) for name, item in given}
    return value


def _converted(value: Any, kinds: list[str]) -> Any:
    """`value` as one of `kinds`: JSON that came as a string is parsed, and a lone item is put in a list."""
    accepted = {python for kind in kinds for python in _KINDS.get(kind, ())}
    if type(value) in accepted or not accepted or value is None:
        return value
    if isinstance(value, str):
        with suppress(ValueError):
            parsed = loads_mended(value)
            while isinstance(parsed, str):  # encoded more than once
                parsed = loads_mended(parsed)
            fits = type(parsed) in accepted or (isinstance(parsed, dict) and list in accepted)
            if fits and not is_too_deep(parsed):
                return _converted(parsed, kinds)
    if str in accepted and isinstance(value, int | float):
        return encode(value).decode()
    return [value] if list in accepted else value
