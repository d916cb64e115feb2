"""A call as the user reads it. All of it is there, with control codes spelt out: what is not shown is not approved."""

import json
from difflib import SequenceMatcher
from typing import Literal

from inspan.bundled.approvals.subject import Subject
from inspan.extension import ToolUse


def describe_call(call: ToolUse, subject: Subject) -> tuple[str, Literal["text", "command", "diff", "json"]]:
    """The text and the format of the question about a call."""
    if subject.host and call.arguments.keys() == {"url"}:
        return _escape_controls(str(call.arguments["url"]).replace("\n", "\\n")), "text"
    main = {name: text for name, text in (("path", subject.path), ("command", subject.command)) if text is not None}
    rest = {name: value for name, value in call.arguments.items() if name not in main}
    lines = [subject.path.replace("\n", "\\n")] if subject.path is not None else []
    if main.keys() == {"path"} and (swaps := _replacements(call.name, rest)):
        changes = "\n...\n".join("\n".join(_diff(old, new)) for old, new in swaps)
        return _escape_controls(f"{lines[0]}\n{changes}"), "diff"
    lines += [subject.command] if subject.command is not None else []
    lines += [json.dumps(rest, ensure_ascii=False)] if rest else []
    message = _escape_controls("\n".join(lines))
    if "path" in main:
        return message, "text"
    return message, "command" if main else "json"


def _replacements(tool: str, arguments: dict[str, object]) -> list[tuple[str, str]]:
    """Each old text with its new one. Nothing, unless that is all that the arguments say."""
    match tool, arguments:
        case "write", {"content": str(content), **others} if not others:
            return [("", content)]
        case "edit", {"edits": list(edits), **others} if not others and all(
            isinstance(edit, dict) and edit.keys() == {"oldText", "newText"} for edit in edits
        ):
            return [(str(edit["oldText"]), str(edit["newText"])) for edit in edits]
    return []


def _diff(old_text: str, new_text: str) -> list[str]:
    old, new = (text.split("\n") if text else [] for text in (old_text, new_text))
    if all(not lines or not lines[-1] for lines in (old, new)):  # both end in a line feed, which is no change
        old = old[:-1]
        new = new[:-1]
    lines = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        lines += [(" " if kind == "equal" else "-") + line for line in old[start:end]]
        lines += [f"+{line}" for line in new[new_start:new_end] if kind != "equal"]
    return lines


def _escape_controls(text: str) -> str:
    return "".join(each if each.isprintable() or each in "\n\t" else ascii(each)[1:-1] for each in text)
