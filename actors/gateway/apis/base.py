"""What an adapter is, and what the writers of every API's requests have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.gateway.apis.reading import StreamReader
from inspan.actors.gateway.http.sse import EventSplitter, Splitter
from inspan.actors.gateway.models.specs import ModelSpec
from inspan.bus.model.conversation import (
    AssistantMessage,
    Image,
    ModelMessage,
    ReplyBlock,
    Text,
    Thinking,
    ThinkingLevel,
    ToolDeclaration,
    ToolResultMessage,
    UserMessage,
    as_blocks,
)
from inspan.common.json_values import JsonObject

T = TypeVar("T")
Caching = Literal["none", "short", "long"]
MAX_CACHE_MARKERS = 4
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192}


class RequestOptions(Struct, frozen=True):
    """What a request says besides the history."""

    spec: ModelSpec
    system: str
    tools: Sequence[ToolDeclaration]
    max_tokens: int
    thinking: ThinkingLevel = "off"
    budgets: Mapping[str, int] = {}
    caching: Caching = "none"
    cache_key: str | None = None
    must_call: bool = False
    has_undeclared_calls: bool = False  # there are no tools, but the history has calls
    cache_points: tuple[int, ...] = ()  # as in `Generate`
    spare_markers: int = MAX_CACHE_MARKERS - 1  # those that the history leaves for the system prompt and the tools

    def envelope_caching(self, rank: int) -> Caching:
        """The caching for a part of the envelope. Rank 0 has the first claim on a spare marker."""
        return self.caching if rank < self.spare_markers else "none"

    @property
    def thinks(self) -> bool:
        return self.thinking != "off"

    @property
    def effort(self) -> str | None:
        """The model's own word for the level. None for `off`, unless it has a word for that."""
        return self.spec.thinking_level_map.get(self.thinking, self.thinking if self.thinks else None)

    @property
    def budget(self) -> int:
        """Tokens to think with, leaving some for the answer."""
        wanted = self.budgets.get(self.thinking, _BUDGETS.get(self.thinking, self.budgets.get("high", 16_384)))
        return max(0, min(wanted, self.max_tokens - 1024))

    def sampling(self, *, allowed: bool = True) -> JsonObject:
        given = self.spec.sampling_params | self.spec.sampling_params_by_thinking_level.get(self.thinking, {})
        if allowed and self.spec.compat.supports_temperature:
            return given
        return {name: value for name, value in given.items() if name not in ("temperature", "top_p", "top_k")}


class Changes(Struct, frozen=True):
    """What changed after an exchange, where saying so there keeps the provider's cached prefix."""

    instructions: str = ""
    tools_added: Sequence[ToolDeclaration] = ()  # new, back again or redefined
    tools_removed: Sequence[str] = ()
    effort: str | None = None


class Api(ABC):
    """The adapter for one wire API: how to write its requests, and which `Reader` reads its streams."""

    history_field: ClassVar[str]
    reader: ClassVar[type[StreamReader[Any]]]
    splitter: ClassVar[type[Splitter]] = EventSplitter
    key_header: ClassVar[str] = "authorization"
    call_ids: ClassVar[str] = r"[A-Za-z0-9_-]{1,64}"
    takes_updates: ClassVar[bool] = False  # tools and effort can change in mid-conversation
    redefines_tools: ClassVar[bool] = True  # a change can replace a tool that the request itself declares

    @abstractmethod
    def path(self, spec: ModelSpec) -> str:
        """What follows the base URL."""

    def headers(self, options: RequestOptions) -> dict[str, str]:
        return {}

    @abstractmethod
    def envelope(self, options: RequestOptions) -> JsonObject:
        """The body without the history. Items under `history_field` go before the history."""

    @abstractmethod
    def encode(self, exchange: Sequence[ModelMessage], spec: ModelSpec, caching: Caching) -> list[JsonObject]:
        """One repaired exchange as items of the history. `caching` is `none` unless a cached prefix ends there."""

    @abstractmethod
    def encode_changes(self, changes: Changes, options: RequestOptions) -> list[JsonObject]:
        """The items that follow an exchange. They hold only the kinds of change that the endpoint supports."""

    def can_refresh(self, options: RequestOptions) -> bool:
        """Whether the request still reads the same cached prefix once its output is limited to one token."""
        return True

    def cache_write_factor(self, options: RequestOptions) -> float | None:
        """The price of writing to the cache as a multiple of the input price, where it is not the listed one."""
        return 2 if options.caching == "long" and "claude" in options.spec.id else None


class Turns(NamedTuple):
    """An exchange as Claude takes it: a reply, and then one user message that starts with the results."""

    replies: list[list[ReplyBlock]]  # the first exchange has none
    results: list[ToolResultMessage]
    user_blocks: list[Text | Image]


def as_turns(exchange: Sequence[ModelMessage]) -> Turns:
    """An error may hold only text, so its images are moved behind the results."""
    turns = Turns([], [], [])
    for message in exchange:
        if isinstance(message, AssistantMessage):
            turns.replies.append(without_trailing_thinking(message.content))
        elif isinstance(message, ToolResultMessage) and message.is_error:
            texts = tuple(block for block in message.content if isinstance(block, Text))
            turns.results.append(replace(message, content=texts or (Text("(an image)"),)))
            turns.user_blocks.extend(block for block in message.content if isinstance(block, Image))
        elif isinstance(message, ToolResultMessage):
            turns.results.append(message)
        elif isinstance(message, UserMessage):
            turns.user_blocks.extend(as_blocks(message.content))
    return turns


def cache_marker(caching: Caching) -> JsonObject:
    """Anthropic's cache marker, to merge into the block where a cached prefix ends."""
    if caching == "none":
        return {}
    return {"cache_control": {"type": "ephemeral"} | ({"ttl": "1h"} if caching == "long" else {})}


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def unpack_signature(signature: str | None, shape: type[T]) -> T | None:
    """Decodes a signature that is JSON. One that is not, from an imported session say, counts as missing."""
    try:
        return msgspec.json.decode(signature or "", type=shape)
    except (ValueError, RecursionError):
        return None


def without_trailing_thinking(blocks: Iterable[ReplyBlock]) -> list[ReplyBlock]:
    """The blocks without thinking at their end, which Anthropic and OpenAI refuse."""
    kept = list(blocks)
    while kept and isinstance(kept[-1], Thinking):
        kept.pop()
    return kept
