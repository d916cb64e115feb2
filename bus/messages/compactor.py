"""What the compactor is asked, and what it answers."""

from typing import Any

from inspan.bus.codec import JsonStruct
from inspan.bus.messages.gateway import GatewayOverrides
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import Message, ThinkingLevel, Usage
from inspan.bus.model.models import Model
from inspan.bus.model.records import JobRetried, Summary
from inspan.bus.model.retry_policy import Retry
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


class SummariseBranch(Request[Summarised], frozen=True):
    """Asks for the summary of a branch that the user navigates away from."""

    options: SummaryOptions
    messages: tuple[Message, ...]
    reserve_tokens: int
    focus: str | None = None


class Retrying(Notification, frozen=True):
    """Tells the coordinator of a summary's retry, for it to log."""

    work: str
    fact: JobRetried
