"""The question about a call, and what comes of each answer."""

from typing import NamedTuple

from inspan.bundled.approvals.display import describe_call
from inspan.bundled.approvals.grants import Grants, save_rules
from inspan.bundled.approvals.subject import Subject
from inspan.extension import Block, Context, ToolUse

ONCE = "Allow once"
THIS_CALL = "Allow for this session"
DENY = "Deny"
EXPLAIN = "Deny and say why"
ALL_EDITS = "Allow all edits (accept edits mode)"
_NO_APPROVER = (
    "This call needs the user's approval, and nobody is there to give it. Do without it, or say what you need."
)
_REFUSED = "The user refused this call."
_AGREEING = ("y", "yes", "ok", "allow")


class Offers(NamedTuple):
    """What an answer may allow beyond this call."""

    rules: list[str]
    all_edits: bool


async def ask(call: ToolUse, subject: Subject, offers: Offers, grants: Grants, ctx: Context) -> Block | str:
    """Asks until there is an answer, and records what it allows. Returns the refusal, or the option that allows."""
    patterns = ", ".join(f"`{rule.partition('(')[2].removesuffix(')')}`" for rule in offers.rules)
    for_session = f"Always allow {patterns} in this session" if offers.rules else f"{THIS_CALL} ({_scope(subject)})"
    for_project = f"Always allow {patterns} in this project"
    # Scripts answer by number, so what allows more comes after the refusals.
    options = [ONCE, for_session, DENY, EXPLAIN]
    options += [for_project] if offers.rules else []
    options += [ALL_EDITS] if offers.all_edits else []
    chosen = await _choice(call, subject, options, ctx)
    if isinstance(chosen, Block):
        return chosen
    # A program may give the short form, even where a rule is offered in its place.
    if chosen == THIS_CALL or (chosen == for_session and not offers.rules):
        await grants.allow_call(subject, ctx)
    elif chosen not in options:
        return _refusal(chosen)
    elif chosen == for_session:
        await grants.allow_rules(offers.rules, ctx)
    elif chosen == for_project:
        save_rules(offers.rules, ctx)
    elif chosen == DENY:
        return Block(_REFUSED)
    elif chosen == EXPLAIN:
        why = f"Why not? What should be done instead of this {call.name}?"
        reason = (await ctx.ask("input", why, free_text=True)).value
        return _refusal(str(reason)) if reason else Block(f"{_REFUSED} They will say why.", terminate=True)
    return chosen


async def _choice(call: ToolUse, subject: Subject, options: list[str], ctx: Context) -> Block | str:
    message, format = describe_call(call, subject)
    while True:
        answer = await ctx.ask(
            "select",
            f"Allow {call.name}?",
            message=message,
            format=format,
            options=options,
            text="Or type why not, to deny it",
            free_text=True,
            yes=ONCE,
            no=DENY,
        )
        if answer.unheard:
            ctx.notify(
                f"A call of {call.name} was refused, as nobody could be asked; an allow rule would let it through."
            )
            return Block(_NO_APPROVER)
        text = str(answer.value or DENY).strip()
        if text.lower().rstrip(".!") not in _AGREEING:
            return text
        # It may have been typed before the question was there, so it allows nothing. But it is no refusal either.
        ctx.notify(f'A message cannot allow a call. Choose "{ONCE}".')


def _scope(subject: Subject) -> str:
    """What allowing a call for the session covers."""
    if subject.command:
        return "this exact command"
    if subject.path or subject.host:
        return f"any {subject.tool} of this {'path' if subject.path else 'host'}"
    return f"any call of {subject.tool}"


def _refusal(reason: str) -> Block:
    return Block(f"The user refused this call, and says: {reason}")
