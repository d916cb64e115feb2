"""Checks a call's arguments against its tool's schema, after mending the slips that models commonly make."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from inspan.bus.conversation import JsonObject, ToolCall, ToolDeclaration
from inspan.bus.wire import encode

if TYPE_CHECKING:
    from jsonschema_rs import Validator

_MAX_PROBLEMS, _MAX_PROBLEM_LENGTH, _MAX_ECHO_LENGTH = 10, 300, 2000
_KINDS: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


def validated(call: ToolCall, tool: ToolDeclaration) -> JsonObject | str:
    """Arguments that fit the schema (the call's own object, if they did), or what to tell the model."""
    if call.arguments_error:
        return f"The arguments for {call.name} are not a JSON object: {call.arguments_error[:_MAX_ECHO_LENGTH]}"
    try:
        validator = _validator(encode(tool.parameters))
        arguments = _with_edits_listed(call.arguments) if call.name == "edit" else call.arguments
        if validator.is_valid(arguments):
            return arguments
        arguments = _coerced(arguments, tool.parameters)
        errors = list(validator.iter_errors(arguments))[:_MAX_PROBLEMS]
    except (ValueError, RecursionError) as error:
        return f"The arguments for {call.name} could not be checked against its schema: {str(error)[:300]}"
    if not errors:
        return dict(arguments)
    problems = "".join(
        f"- {'.'.join(map(str, error.instance_path)) or 'arguments'}: {error.message[:_MAX_PROBLEM_LENGTH]}\n"
        for error in errors
    )
    received = encode(call.arguments).decode()[:_MAX_ECHO_LENGTH]
    return f"Invalid arguments for {call.name}:\n{problems}\nReceived: {received}"


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> "Validator":
    import jsonschema_rs  # not needed for a first answer

    return jsonschema_rs.validator_for(msgspec.json.decode(schema), retriever=_refuse_to_fetch)


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError(f"it refers to {uri}, and schemas are never fetched")


def _with_edits_listed(arguments: JsonObject) -> JsonObject:
    """Models trained on other edit tools put one replacement beside the path."""
    pair = {name: arguments[name] for name in ("oldText", "newText") if name in arguments}
    if len(pair) < 2:
        return arguments
    edits = _converted(arguments.get("edits") or [], ["array"])
    return {name: value for name, value in arguments.items() if name not in pair} | {"edits": [*edits, pair]}


def _coerced(value: Any, schema: Any) -> Any:
    if not isinstance(schema, dict):
        return value
    options = [schema, *(option for option in schema.get("anyOf", ()) if isinstance(option, dict))]
    declared = (option.get("type", []) for option in options)
    value = _converted(value, [kind for some in declared for kind in ([some] if isinstance(some, str) else some)])
    if isinstance(value, list):
        return [_coerced(item, schema.get("items")) for item in value]
    if isinstance(value, dict):
        properties, required = schema.get("properties", {}), schema.get("required", ())
        given = ((name, item) for name, item in value.items() if item is not None or name in required)
        return {name: _coerced(item, properties.get(name)) for name, item in given}
    return value


def _converted(value: Any, kinds: list[str]) -> Any:
    """`value` as one of `kinds`: JSON that came as a string is parsed, and a lone item is put in a list."""
    accepted = {python for kind in kinds for python in _KINDS.get(kind, ())}
    if type(value) in accepted or not accepted or value is None:
        return value
    if isinstance(value, str):
        with suppress(msgspec.DecodeError):
            parsed = msgspec.json.decode(value)
            if type(parsed) in accepted or (isinstance(parsed, dict) and list in accepted):
                return _converted(parsed, kinds)
    if str in accepted and isinstance(value, int | float):
        return encode(value).decode()
    return [value] if list in accepted else value
