"""Allows, asks about or refuses each tool call, by the session's mode and by rules on tools, paths and commands.

subject    what a call acts on
rules      what the rules and the mode say of a call
commands   what a rule may match in a script, and the rule to offer for one
reach      the commands that only read, and the protected files that they reach
asking     the question; `display` has its text
grants     what the answers have allowed
"""

import msgspec

from inspan.bundled.approvals import asking
from inspan.bundled.approvals.grants import Grants, saved_rules
from inspan.bundled.approvals.reach import with_readings
from inspan.bundled.approvals.rules import Rules
from inspan.bundled.approvals.subject import WEB_TOOLS, Subject, subject_of
from inspan.extension import Block, Context, Extension, ToolError, ToolUse

ext = Extension()
ext.run_changes_alone()
_grants = Grants()
# The calls of the latest reply that were allowed once, each with its request and its real path.
# A change of mode has those that wait checked again.
_allowed: list[tuple[str, ToolUse, str | None]] = []


class _Session:
    rules: Rules | None = None  # None if the settings are wrong


@ext.on("session_start")
async def start(ctx: Context) -> None:
    """Reads the rules. A project's rules are added to the user's, so it cannot drop one of those by accident."""
    _Session.rules = ctx.setting("approvals", Rules, user_only=True) + ctx.setting("approvals", Rules)
    await _grants.restore(ctx)


@ext.on("tool_call")
async def check_call(call: ToolUse, ctx: Context) -> Block | None:
    if not _Session.rules:
        return Block("Blocked, because the approval rules in settings.json could not be read.")
    only_reads = call.read_only and "command" not in call.arguments and call.name not in WEB_TOOLS
    if only_reads and not _Session.rules.limits_on(call.name):
        return None
    rules = Rules(allow=(*_grants.rules, *saved_rules(ctx))) + _Session.rules
    resolved = await subject_of(call, ctx)
    subject = resolved
    decision, rule = rules.decide(subject, call.mode)
    if subject.command and not (decision == "deny" and rule) and (decision != "allow" or rules.limits_on("read")):
        subject = await with_readings(subject, call, rules, ctx)
        decision, rule = rules.decide(subject, call.mode)
    if decision == "deny":
        return Block(f"The user's rules do not allow this call{f' ({rule})' if rule else ''}. Do not work around that.")
    if decision == "allow" or _grants.covers(subject):
        return None
    # Where a rule asks, neither another rule nor a mode would keep it from asking again.
    may_accept_edits = subject.is_ordinary_edit and call.mode != "accept-edits"
    offers = asking.Offers([], False) if rule else asking.Offers(rules.suggest(subject), may_accept_edits)
    if refusal := await _ask_once(call, subject, offers, ctx):
        return refusal
    # While the question was open, a job or another session may have made the path lead elsewhere.
    return None if await subject_of(call, ctx) == resolved else await check_call(call, ctx)


@ext.command("approvals", argument_hint="[forget RULE]")
async def show(words: str, ctx: Context) -> str:
    """Show the approval rules and what you have allowed, or take something back."""
    action, _, text = words.partition(" ")
    if action == "forget" and await _grants.forget(text.strip(), ctx):
        return f"No longer allowed: {text.strip()}"
    if action:
        raise ToolError("Use /approvals forget RULE, with a rule for this session or project as /approvals shows it.")
    rules = msgspec.structs.asdict(_Session.rules) if _Session.rules else {}
    lines = [
        f"{name}: {each if isinstance(each, str) else ', '.join(dict.fromkeys(each))}"
        for name, each in rules.items()
        if each
    ]
    lines += [f"for this project: {rule}" for rule in saved_rules(ctx)]
    lines += [f"for this session: {line}" for line in _grants.lines]
    return "\n".join(lines)


async def _ask_once(call: ToolUse, subject: Subject, offers: asking.Offers, ctx: Context) -> Block | None:
    run = (await ctx.snapshot()).state.run
    request = run.request if run else ""
    _allowed[:] = [each for each in _allowed if each[0] == request]
    this_call = request, msgspec.structs.replace(call, mode=None), subject.path
    if this_call in _allowed:
        return None
    chosen = await asking.ask(call, subject, offers, _grants, ctx)
    if isinstance(chosen, Block):
        return chosen
    _allowed.append(this_call)
    if chosen == asking.ALL_EDITS:
        await ctx.set_mode("accept-edits")
    return None
