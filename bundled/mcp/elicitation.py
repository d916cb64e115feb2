"""A server's request for input, as questions to the user. Where nobody can answer, it is cancelled."""

import json
from typing import Any

import jsonschema_rs
import mcp_types as types

from inspan.extension import Context

ANSWER = "Answer"
DECLINE = "Decline"
OPENED = "I have opened it"
SKIP = "Leave it out"


class _Dismissed(Exception):
    """The user closed a question."""


async def elicit(server: str, request: types.ElicitRequestParams, ctx: Context) -> types.ElicitResult:
    """Asks whether to answer at all, and then for each field of the form."""
    title = f"The MCP server {server} asks"
    try:
        if isinstance(request, types.ElicitRequestURLParams):
            message = f"{request.message}\n\nIf you trust this address, open it:\n{request.url}"
            chosen = _given(await ctx.select(title, (OPENED, DECLINE), message))
            return types.ElicitResult(action="accept" if chosen == OPENED else "decline")
        fields = request.requested_schema.get("properties") or {}
        if _given(await ctx.select(title, (ANSWER if fields else "Accept", DECLINE), request.message)) == DECLINE:
            return types.ElicitResult(action="decline")
        required = request.requested_schema.get("required") or ()
        values = {name: await _ask(f"{server}: {name}", field, name in required, ctx) for name, field in fields.items()}
    except _Dismissed:
        return types.ElicitResult(action="cancel")
    content = {name: value for name, value in values.items() if value is not None}
    return types.ElicitResult(action="accept", content=content)


async def _ask(name: str, field: dict[str, Any], is_required: bool, ctx: Context) -> Any:
    """A field's value, or None to leave it out."""
    title = " - ".join(filter(None, (name, field.get("description") or field.get("title"))))
    if field.get("type") != "array" and (choices := _choices(field)):
        labels = sorted(choices, key=lambda label: choices[label] != field.get("default"))
        return choices.get(_given(await ctx.select(title, labels if is_required else [*labels, SKIP])))
    choices = _choices(field.get("items") or {})
    title += f" (any of {', '.join(choices)}, with commas between)" if choices else ""
    title += f" [{field['default']}]" if "default" in field else "" if is_required else " (optional)"
    validator = jsonschema_rs.Draft202012Validator(field, validate_formats=True, retriever=_refuse_to_fetch)
    problem = ""
    while True:
        text = _given(await ctx.input(problem + title)).strip()
        if not text and ("default" in field or not is_required):
            return field.get("default")
        value = _typed(text, field.get("type"), choices)
        if not (error := next(validator.iter_errors(value), None)):
            return value
        problem = f"{error.message}. "


def _choices(field: dict[str, Any]) -> dict[str, Any]:
    """A field's values by their labels, if it has a fixed set."""
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    if titled := field.get("oneOf") or field.get("anyOf"):
        return {str(option.get("title") or option["const"]): option["const"] for option in titled}
    values = field.get("enum") or ()
    return {str(label): value for label, value in zip(field.get("enumNames") or values, values, strict=False)}


def _typed(text: str, kind: object, choices: dict[str, Any]) -> Any:
    if kind == "array":
        return [choices.get(word, word) for word in map(str.strip, text.split(",")) if word]
    try:
        return json.loads(text, parse_constant=str) if kind in ("number", "integer") else text
    except ValueError:
        return text


def _given(answer: str | None) -> str:
    if answer is None:
        raise _Dismissed
    return answer


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError(f"a form cannot refer to {uri}")
