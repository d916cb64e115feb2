"""Changes to the instructions, tools and effort, told in mid-conversation.

The request's own fields then stay as they first were. That keeps the cached prefix, and the thinking
that a provider has bound to it. All of this follows from the log, so it also holds after a restart.

An endpoint that takes no system message there is told of new instructions in a user message, once it
has enough of the conversation cached for that to matter.
"""

from collections.abc import Sequence
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.gateway.apis.base import Changes, RequestOptions
from inspan.actors.gateway.apis.schemas import declarable
from inspan.bus.model.conversation import (
    AssistantMessage,
    ModelMessage,
    SystemMessage,
    Text,
    ThinkingLevel,
    UserMessage,
)
from inspan.store.projections.repair import leading_system_messages, tool_name
from inspan.store.projections.system_prompt_patches import SystemPrompt

_WORTH_KEEPING_TOKENS = 4096


class ConversationSetup(Struct, frozen=True):
    """What the model has been told by some point of the history."""

    prompt: SystemPrompt
    first_level: ThinkingLevel | None = None  # the one that the request's own fields give
    level: ThinkingLevel | None = None

    def after(
        self, patches: Sequence[SystemMessage], level: ThinkingLevel | None, options: RequestOptions
    ) -> tuple["ConversationSetup", Changes]:
        """The setup for the next reply, which thinks at `level`, and what to send to get there."""
        compat = options.spec.compat
        setup = self
        changes = Changes()
        if patches:
            setup = replace(setup, prompt=reduce(SystemPrompt.apply, patches, self.prompt))
            changes = _difference(self.prompt, setup.prompt, with_tools=compat.supports_mid_convo_tool_changes)
        if compat.supports_mid_convo_effort and level and level not in ("off", self.level):
            setup = replace(setup, first_level=self.first_level or level, level=level)
            if self.level:
                changes = replace(changes, effort=replace(options, thinking=level).effort)
        return setup, changes


def first_prompt_end(messages: Sequence[ModelMessage]) -> int:
    """Where the system messages of the first request end. A note or a `!` command may have come before them."""
    first = next((at for at, message in enumerate(messages) if not isinstance(message, UserMessage)), len(messages))
    count = leading_system_messages(messages[first:])
    return first + count if count else 0


def rewritten_until(messages: Sequence[ModelMessage]) -> int:
    """For an endpoint without system messages in mid-conversation, where the patches that its system prompt holds end.

    Those are the ones that came while little was cached, and all up to a change of tools, which misses in any case.
    """
    end = 0
    is_cached = False
    for at, message in enumerate(messages):
        if isinstance(message, AssistantMessage):
            is_cached |= message.usage.cache_read + message.usage.cache_write >= _WORTH_KEEPING_TOKENS
        elif isinstance(message, SystemMessage) and (not is_cached or message.tools_added or message.tools_removed):
            end = at + 1
    return end


def as_user_message(instructions: str) -> UserMessage:
    text = f"<system-update>\nThis is from inspan, and overrides the system prompt.\n{instructions}\n</system-update>"
    return UserMessage((Text(text),), timestamp=0)


def _difference(before: SystemPrompt, after: SystemPrompt, *, with_tools: bool) -> Changes:
    patch = before.patch_to(after, 0) or SystemMessage("", timestamp=0)
    sections = [
        f'The "{name}" section of your instructions ' + ("no longer applies." if text is None else f"is now:\n{text}")
        for name, text in (patch.sections or {}).items()
    ]
    appended = after.content.removeprefix(before.content).strip()
    instructions = "\n\n".join(part for part in (appended, *sections) if part)
    if not with_tools:
        return Changes(instructions)
    removed = tuple(tool_name(name) for name in before.tools if name not in after.tools)
    return Changes(instructions, tuple(map(declarable, patch.tools_added)), removed)
