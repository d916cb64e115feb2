"""Allows, asks about or refuses each tool call, by the session's mode and by rules on tools, paths and commands.

rules      what the rules and the mode say of a call
commands   what a rule may match in a script, and the rule to offer for one
reach      the commands that only read, and the protected files that they reach
asking     the question; `display` has its text
grants     what the answers have allowed
"""

import os

import msgspec

from inspan.bundled.approvals import asking
from inspan.bundled.approvals.grants import Grants, saved_rules
from inspan.bundled.approvals.reach import with_readings
from inspan.bundled.approvals.rules import Rules, Subject
from inspan.extension import Block, Context, Extension, ToolError, ToolUse

ext = Extension()
_WEB_TOOLS = ("web_fetch", "web_search")  # they change nothing here, but what they are given leaves the machine
_grants = Grants()
_rules: list[Rules] = []  # empty if the settings are wrong
_root: list[str] = []
# The calls of the latest reply that were allowed once. A change of mode has those that wait checked again.
_allowed: list[tuple[str, ToolUse]] = []


@ext.on("session_start")
async def start(ctx: Context) -> None:
    """Reads the rules. A project's rules are added to the user's, so it cannot drop one of those by accident."""
    _rules.append(ctx.setting("approvals", Rules, user_only=True) + ctx.setting("approvals", Rules))
    await _grants.restore(ctx)


@ext.on("tool_call")
async def check_call(call: ToolUse, ctx: Context) -> Block | None:
    if not _rules:
        return Block("Blocked, because the approval rules in settings.json could not be read.")
    only_reads = call.read_only and "command" not in call.arguments and call.name not in _WEB_TOOLS
    if only_reads and not _rules[0].limits_on(call.name):
        return None
    rules = Rules(allow=(*_grants.rules, *saved_rules(ctx))) + _rules[0]
    subject = await _subject(call, ctx)
    decision, rule = rules.decide(subject, call.mode)
    if subject.command and not (decision == "deny" and rule) and (decision != "allow" or rules.limits_on("read")):
        subject = await with_readings(subject, call, rules, ctx)
        decision, rule = rules.decide(subject, call.mode)
    if decision == "deny":
        return Block(f"The user's rules do not allow this call{f' ({rule})' if rule else ''}. Do not work around that.")
    if decision == "allow" or _grants.covers(subject):
        return None
    return await _ask_once(call, subject, [] if rule else rules.suggest(subject), ctx)


@ext.command("approvals", argument_hint="[forget RULE]")
async def show(words: str, ctx: Context) -> str:
    """Show the approval rules and what you have allowed, or take something back."""
    action, _, text = words.partition(" ")
    if action == "forget" and await _grants.forget(text.strip(), ctx):
        return f"No longer allowed: {text.strip()}"
    if action:
        raise ToolError("Use /approvals forget RULE, with a rule for this session or project as /approvals shows it.")
    rules = msgspec.structs.asdict(_rules[0]) if _rules else {}
    lines = [
        f"{name}: {each if isinstance(each, str) else ', '.join(dict.fromkeys(each))}"
        for name, each in rules.items()
        if each
    ]
    lines += [f"for this project: {rule}" for rule in saved_rules(ctx)]
    lines += [f"for this session: {line}" for line in _grants.lines]
    return "\n".join(lines)


async def _ask_once(call: ToolUse, subject: Subject, suggested: list[str], ctx: Context) -> Block | None:
    run = (await ctx.snapshot()).state.run
    request = run.request if run else ""
    _allowed[:] = [each for each in _allowed if each[0] == request]
    this_call = request, msgspec.structs.replace(call, mode=None)
    if this_call in _allowed:
        return None
    chosen = await asking.ask(call, subject, suggested, _grants, ctx)
    if isinstance(chosen, Block):
        return chosen
    _allowed.append(this_call)
    if chosen == asking.ALL_EDITS:
        await ctx.set_mode("accept-edits")
    return None


def _host_of(url: object) -> str | None:
    """The host as `web_fetch` reads it, since two parsers may disagree about an odd URL."""
    from inspan.bundled.webtools.download import parse_url

    try:
        return parse_url(str(url)).raw_host.decode().lower().rstrip(".")
    except ToolError:
        return None


async def _subject(call: ToolUse, ctx: Context) -> Subject:
    if call.name in _WEB_TOOLS:
        host = _host_of(call.arguments.get("url")) if call.name == "web_fetch" else None
        return Subject(call.name, False, ctx.cwd, host=host)
    command, path = (
        value if isinstance(value, str) else None for value in map(call.arguments.get, ("command", "path"))
    )
    if command is None and path is None:
        return Subject(call.name, call.read_only, ctx.cwd)
    _root[:] = _root or [await ctx.real_path(".")]
    if path is None:
        return Subject(call.name, call.read_only, _root[0], command)
    given = os.path.normpath(os.path.join(_root[0], path))
    return Subject(call.name, call.read_only, _root[0], command, await ctx.real_path(path), given)
