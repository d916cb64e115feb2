"""What the compactor is asked, and what it answers."""

from typing import Any

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.gateway import GatewayOverrides
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import Message, ModelMessage, ThinkingLevel, Usage
from inspan.bus.model.models import Model
from inspan.bus.model.records import JobRetried, SummarySpent
from inspan.bus.model.retry_policy import Retry
from inspan.bus.model.tree_jobs import Summary
from inspan.bus.transport.wire import Notification, Request


class SummaryOptions(JsonStruct, frozen=True):
    """The model that writes a summary, and the settings of its requests."""

    work: str
    caller: Caller
    model: Model
    thinking: ThinkingLevel
    retry: Retry
    threshold: int  # the size of context, in tokens, at which the session is compacted
    overrides: GatewayOverrides | None = None


class SummaryInput(JsonStruct, frozen=True):
    """What a compaction's summary has to cover."""

    history: tuple[Message, ...]
    prefix: tuple[Message, ...] = ()  # the start of a turn whose end is kept
    previous_summary: str | None = None
    previous_details: Any = None
    files: tuple[tuple[str, str], ...] = ()  # the tool and the path of each call that has one, pruned or not


class CachedConversation(JsonStruct, frozen=True):
    """The session's context as its provider has it cached."""

    messages: tuple[ModelMessage, ...]
    tokens: int
    cache_key: str
    cache_points: tuple[int, ...] = ()


class Summarised(JsonStruct, frozen=True):
    """A summary, or why there is none. A failure is an answer too, since it may have cost something."""

    summary: Summary | None
    error: str | None = None
    usage: Usage | None = None


class SummariseHistory(Request[Summarised], frozen=True):
    """Asks for a compaction's summary."""

    options: SummaryOptions
    summary_input: SummaryInput
    focus: str | None = None
    cached: CachedConversation | None = None  # if asking at its end is cheaper than sending `summary_input`


class SummariseBranch(Request[Summarised], frozen=True):
    """Asks for the summary of a branch that the user navigates away from."""

    options: SummaryOptions
    messages: tuple[Message, ...]
    reserve_tokens: int
    focus: str | None = None


class SummaryProgress(Notification, frozen=True):
    """Tells the coordinator of a summary's retry or of its cost so far, for it to log."""

    work: str
    fact: JobRetried | SummarySpent
