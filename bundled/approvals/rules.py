"""The rules in `settings.json`, and what they and the mode say of one call."""

import os
import re
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct

from inspan.bundled.approvals.commands import pattern_for, possible_commands
from inspan.bundled.approvals.subject import Subject
from inspan.bundled.shell.parsing import Command, simple_commands
from inspan.extension import Mode

Decision = Literal["allow", "ask", "deny"]
_RULE = r"^([\w*?-]+)(?:\((.+)\))?$"
Rule = Annotated[str, Meta(pattern=_RULE)]  # `tool` or `tool(pattern)`
_MAX_SUGGESTED = 3


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    """The `approvals` setting."""

    default: Decision = "ask"  # for a call that can change something
    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()

    def __add__(self, later: "Rules") -> "Rules":
        return Rules(later.default, self.allow + later.allow, self.ask + later.ask, self.deny + later.deny)

    def limits_on(self, tool: str) -> list[str | None]:
        """The patterns of the rules that ask about or deny this tool. None stands for a rule without one."""
        return [pattern for _, pattern in _for_tool(self.deny + self.ask, (tool.lower(),))]

    def decide(self, subject: Subject, mode: Mode | None = None) -> tuple[Decision, str | None]:
        """The strictest rule that matches wins, in any mode. Also gives that rule, if it refuses or asks."""
        strict: tuple[tuple[Decision, tuple[str, ...]], ...] = (("deny", self.deny), ("ask", self.ask))
        for decision, rules in strict:
            for each in (subject, *subject.reads):
                for rule, pattern in _for_tool(rules, each.names(to_allow=False)):
                    if pattern is None or _may_touch(pattern, each):
                        return decision, rule
        if mode == "allow-all" or (mode is None and self.default == "allow"):
            return "allow", None
        is_accepted = mode == "accept-edits" and subject.is_ordinary_edit
        if subject.read_only or is_accepted or self._allows(subject):
            return "allow", None
        return "deny" if self.default == "deny" else "ask", None

    def suggest(self, subject: Subject) -> list[str]:
        """The rules that would allow this script and those like it. Nothing if there are none that are narrow."""
        if subject.host:
            return [f"{subject.tool}({subject.host})"] if re.fullmatch(r"[\w.:-]+", subject.host) else []
        is_script = "bash" in subject.names(to_allow=True) and not subject.path
        commands = self._uncovered(subject) if is_script else None
        patterns = dict.fromkeys(pattern_for([word.text for word in command]) for command in commands or ())
        return [] if None in patterns or len(patterns) > _MAX_SUGGESTED else [f"bash({each})" for each in patterns]

    def _allows(self, subject: Subject) -> bool:
        """Whether the rules allow the call. A model can add any argument, so its command and path must both match."""
        patterns = self._allowing(subject)
        if None in patterns:
            return True
        covered = [] if subject.command is None else [self._uncovered(subject) == []]
        if path := subject.path:
            covered.append(any(_is_under(path, anchored(each, subject.root)) for each in filter(None, patterns)))
        if host := subject.host:
            covered.append(any(_is_host(host, each) for each in filter(None, patterns)))
        return bool(covered) and all(covered)

    def _allowing(self, subject: Subject) -> list[str | None]:
        return [pattern for _, pattern in _for_tool(self.allow, subject.names(to_allow=True))]

    def _uncovered(self, subject: Subject) -> list[Command] | None:
        """The commands that neither are harmless nor match an allow rule. None if the script is not understood."""
        patterns = list(filter(None, self._allowing(subject)))
        commands = simple_commands(subject.command or "")
        if not commands or any(re.search(r"\s", command[0].text) for command in commands):
            return None
        harmless = () if self.default == "deny" else subject.harmless  # there, the rules list all that may run
        return [
            command
            for index, command in enumerate(commands)
            if index not in harmless and not any(_is_allowed_by(pattern, command) for pattern in patterns)
        ]


def is_bare_name(pattern: str) -> bool:
    """Whether a limiting pattern matches in any folder."""
    return "/" not in pattern.rstrip("/")


def anchored(pattern: str, root: str) -> str:
    return os.path.normpath(os.path.join(re.sub(r"[*?[]", r"[\g<0>]", root), os.path.expanduser(pattern)))


def _for_tool(rules: tuple[str, ...], names: tuple[str, ...]) -> list[tuple[str, str | None]]:
    parsed = filter(None, (re.match(_RULE, rule) for rule in rules))
    return [(rule[0], rule[2]) for rule in parsed if any(fnmatchcase(name, rule[1].lower()) for name in names)]


def _may_touch(pattern: str, subject: Subject) -> bool:
    """Whether the call may match a limiting pattern. Paths ignore letter case, as macOS's file systems do."""
    if subject.command and any(_fits(command, pattern) for command in possible_commands(subject.command)):
        return True
    if subject.host:
        return _is_host(subject.host, pattern) or _is_host(subject.host, f"*.{pattern}")
    paths = (subject.path, subject.given_path) if subject.path else ()
    glob = f"*/{pattern.rstrip('/')}" if is_bare_name(pattern) else anchored(pattern, subject.root)
    return any(_is_under(path.lower(), glob.lower()) for path in paths)


def _is_allowed_by(pattern: str, command: Command) -> bool:
    """A space in quotes cannot pass for one between words, or `A=1 B="2 pytest" rm x` would fit `A=1 B=2 pytest *`."""
    words = [word.text for word in command]
    return " ".join(words) == pattern or _fits(" ".join(word.replace(" ", "\0") for word in words), pattern)


def _fits(command: str, pattern: str) -> bool:
    """Whether a command matches a pattern. `git log *` also matches `git log` alone."""
    return fnmatchcase(command, pattern) or command == pattern.removesuffix(" *")


def _is_host(host: str, pattern: str) -> bool:
    labels = pattern.lower().rstrip(".").split(".")
    return fnmatchcase(host, ".".join(each if each.isascii() else each.encode("idna").decode() for each in labels))


def _is_under(path: str, glob: str) -> bool:
    globs = {glob, glob.replace("/**/", "/")}
    return any(fnmatchcase(path, each) or fnmatchcase(path, f"{each}/*") for each in globs)
