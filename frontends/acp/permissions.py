"""Questions as the protocol's permission requests, which are always a choice about a tool call."""

import re
from collections.abc import Sequence
from typing import Any

from acp import schema

from inspan.bus.model.questions import Question
from inspan.common.text import fenced
from inspan.frontends.acp import updates
from inspan.frontends.client.session import new_id

_LANGUAGES = {"command": "sh", "diff": "diff", "json": "json"}
_REFUSING = {"no", "deny", "reject", "never", "cancel", "block", "keep"}
_LASTING = {"always", "never", "session", "all"}


def subject(question: Question, call: schema.ToolCallStart | None) -> schema.ToolCallUpdate:
    """The call that waits for the answer, or else one that stands for the question."""
    about = schema.ToolCallUpdate(tool_call_id=question.call_id or new_id(), title=question.title, kind="other")
    if call:
        about.title = call.title
        about.kind = call.kind
        about.raw_input = call.raw_input
        about.content = call.content
    about.content = about.content or [updates.text_content(_as_markdown(question))]
    return about


def options(labels: Sequence[str]) -> list[schema.PermissionOption]:
    return [schema.PermissionOption(option_id=label, name=label, kind=_kind(label)) for label in labels]


def _as_markdown(question: Question) -> str:
    message = question.message
    if message and question.format != "markdown":
        message = fenced(message.rstrip(), _LANGUAGES.get(question.format, ""))
    return f"{question.title}\n\n{message}".rstrip()


def _kind(label: str) -> Any:
    """An option's kind, by which the editor picks an icon. The answer is the label, whatever its kind."""
    words = set(re.sub("`.*`", "", label).lower().split())
    return ("reject" if words & _REFUSING else "allow") + ("_always" if words & _LASTING else "_once")
