"""What the user has allowed in answer to a question: for this session, or saved for this project."""

import msgspec

from inspan.bundled.approvals.rules import Rule
from inspan.bundled.approvals.subject import Subject
from inspan.extension import Context, InspanError

_FILE = "approvals.json"  # in the agent directory, by project, so that neither a project nor a copy of it has a say
_EXACT = "approval"  # the kinds of entry
_RULE = "approval-rule"
_FORGOTTEN = "approval-forgotten"


class Grants:
    """The exact calls and the rules that are allowed beyond those in the settings."""

    def __init__(self) -> None:
        self.calls: set[tuple[str, ...]] = set()
        self.rules: list[str] = []

    async def restore(self, ctx: Context) -> None:
        for entry in await ctx.branch():
            kind = getattr(entry, "custom_type", None)
            data = getattr(entry, "data", ())
            if kind == _EXACT:
                self.calls.add(tuple(data))
            elif kind == _RULE:
                self.rules += data
            elif kind == _FORGOTTEN:
                self._drop(str(data))

    def covers(self, subject: Subject) -> bool:
        return _exact(subject) in self.calls

    async def allow_call(self, subject: Subject, ctx: Context) -> None:
        self.calls.add(_exact(subject))
        await ctx.append_entry(_EXACT, _exact(subject))

    async def allow_rules(self, rules: list[str], ctx: Context) -> None:
        self.rules += rules
        await ctx.append_entry(_RULE, rules)

    async def forget(self, text: str, ctx: Context) -> bool:
        """Takes back a rule or a call, as `/approvals` shows it. Returns whether there was one."""
        is_saved = text in saved_rules(ctx)
        if is_saved:
            ctx.update_user_file(_FILE, lambda projects: projects[ctx.project].remove(text))
        if text not in self.lines:
            return is_saved
        self._drop(text)
        await ctx.append_entry(_FORGOTTEN, text)
        return True

    @property
    def lines(self) -> list[str]:
        return [*self.rules, *map(_line, sorted(self.calls))]

    def _drop(self, text: str) -> None:
        self.rules = [rule for rule in self.rules if rule != text]
        self.calls = {call for call in self.calls if _line(call) != text}


def saved_rules(ctx: Context) -> list[str]:
    """They are read each time, so that one which another session has saved counts at once."""
    try:
        return msgspec.convert(ctx.user_file(_FILE).get(ctx.project, []), list[Rule])
    except msgspec.ValidationError as error:
        raise InspanError(f"{ctx.agent_dir / _FILE} has a wrong rule for {ctx.project}: {error}. Correct it.") from None


def save_rules(rules: list[str], ctx: Context) -> None:
    ctx.update_user_file(_FILE, lambda projects: projects.setdefault(ctx.project, []).extend(rules))


def _exact(subject: Subject) -> tuple[str, ...]:
    return subject.tool, subject.path or subject.host or "", subject.command or ""


def _line(call: tuple[str, ...]) -> str:
    return " ".join(filter(None, call))
