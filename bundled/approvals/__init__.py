"""Allows, asks about or refuses each tool call, by tool, path and command."""

import json
import os

import msgspec

from inspan.bundled.approvals.rules import Rules, Subject
from inspan.extension import Block, Context, Extension, InspanError, ToolUse

ext = Extension()
ONCE, ALWAYS, DENY = "Allow once", "Allow for this session", "Deny"
_UNHEARD = "This call needs the user's approval, and nobody is there to give it. Do without it, or say what you need."
_granted: set[tuple[str, str]] = set()
_rules: list[Rules] = []  # empty if the settings are wrong
_root: list[str] = []


@ext.on("session_start")
async def start(ctx: Context) -> None:
    """A project's rules are added to the user's, so it cannot drop one of those by accident."""
    try:
        user, merged = (
            msgspec.convert(each.get("approvals", {}), Rules) for each in (ctx.user_file("settings.json"), ctx.settings)
        )
    except msgspec.ValidationError as error:
        raise InspanError(f'"approvals" in settings.json is wrong: {error}. Correct it, then /reload.') from None
    _rules.append(user + merged)
    _granted.update((tool, what) for tool, what in await ctx.entries("approval"))


@ext.on("tool_call")
async def judge(call: ToolUse, ctx: Context) -> Block | None:
    if not _rules:
        return Block("Blocked, because the approval rules in settings.json could not be read.")
    subject = await _subject(call, ctx)
    decision, rule = _rules[0].decide(subject)
    if decision == "deny":
        return Block(f"The user's rules do not allow this call{f' ({rule})' if rule else ''}. Do not work around that.")
    grant = (call.name, subject.command or subject.path or "")
    if decision == "allow" or grant in _granted:
        return None
    answer = await ctx.ask("select", f"Allow {call.name}?", message=_shown(call, subject), options=(ONCE, ALWAYS, DENY))
    if answer.value == ALWAYS:
        _granted.add(grant)
        await ctx.append_entry("approval", grant)
    if answer.unheard:
        ctx.notify(f"A call of {call.name} was refused, as nobody could be asked; an allow rule would let it through.")
    return (
        None if answer.value in (ONCE, ALWAYS) else Block(_UNHEARD if answer.unheard else "The user refused this call.")
    )


@ext.command("approvals")
def show() -> str:
    """Show the approval rules, and what was allowed for this session."""
    rules = msgspec.structs.asdict(_rules[0]) if _rules else {}
    lines = [
        f"{name}: {each if isinstance(each, str) else ', '.join(dict.fromkeys(each))}"
        for name, each in rules.items()
        if each
    ]
    return "\n".join([*lines, *(f"for this session: {tool} {what}" for tool, what in sorted(_granted))])


async def _subject(call: ToolUse, ctx: Context) -> Subject:
    command, path = call.arguments.get("command"), call.arguments.get("path")
    if isinstance(command, str) or not isinstance(path, str):
        return Subject(call.name, call.read_only, ctx.cwd, command if isinstance(command, str) else None)
    _root[:] = _root or [await ctx.real_path(".")]
    given = os.path.normpath(os.path.join(_root[0], path))
    return Subject(call.name, call.read_only, _root[0], None, await ctx.real_path(path), given)


def _shown(call: ToolUse, subject: Subject) -> str:
    """All of it, with control codes spelt out: what is not shown must not be approved."""
    rest = {name: value for name, value in call.arguments.items() if name not in ("command", "path")}
    lines = [subject.command or subject.path or ""] if subject.command or subject.path else []
    for edit in rest.pop("edits") if call.name == "edit" and isinstance(rest.get("edits"), list) else ():
        lines += [
            f"{sign} {line}" for sign, key in (("-", "oldText"), ("+", "newText")) for line in edit[key].split("\n")
        ]
    if call.name == "write" and isinstance(rest.get("content"), str):
        lines += [f"+ {line}" for line in rest.pop("content").splitlines()]
    if subject.command and "path" in call.arguments:
        rest["path"] = call.arguments["path"]
    text = "\n".join(lines + ([json.dumps(rest, ensure_ascii=False)] if rest else []))
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)
