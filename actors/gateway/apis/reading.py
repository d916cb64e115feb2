"""What the readers of every API's stream have in common."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct

from inspan.actors.gateway.apis.surrogates import SurrogateJoiner
from inspan.actors.gateway.response.failures import ProviderFailure, without_markup
from inspan.actors.gateway.response.reply import ProviderReply
from inspan.bus.codec import decoder
from inspan.common.json_values import JsonObject
from inspan.common.lenient_json import loads_lenient

Event = TypeVar("Event")
Part = TypeVar("Part", bound="Wire")


class Wire(Struct, gc=False):
    """Part of a provider's event. Any field may be missing or null, and unknown ones are skipped."""


class CamelWire(Wire, rename="camel"):
    """Part of an event whose fields are named in camel case."""


def converted(fields: JsonObject, shape: type[Part]) -> Part:
    """The known fields of a part that was decoded whole, because its other fields matter too."""
    try:
        return msgspec.convert(fields, shape, strict=False)
    except msgspec.ValidationError as error:
        raise ProviderFailure("other", f"The stream holds an item that cannot be read: {error}") from None


class StreamReader(ABC, Generic[Event]):
    """Builds a `Reply` from one stream. Raises `ProviderFailure` if the provider reports one."""

    event_type: ClassVar[type]
    event_names: ClassVar[Container[str] | None] = None  # where events have a `type`: the ones that `take` reads

    def __init__(self, reply: ProviderReply) -> None:
        self.reply = reply
        self._surrogates = SurrogateJoiner()

    def read(self, events: Iterable[bytes]) -> None:
        decode = decoder(self.event_type).decode
        take = self.take
        reply = self.reply
        for data in events:
            try:
                event = self._decode_leniently(data) if self._surrogates.held else decode(data)
            except (ValueError, RecursionError):
                event = self._decode_leniently(data)
            if event is not None:
                take(event)
            if reply.closed:
                return

    @abstractmethod
    def take(self, event: Event) -> None: ...

    def done(self) -> None:
        """Handles `[DONE]`, which ends Chat Completions. Some proxies add it to other APIs, where it proves nothing."""
        self.reply.closed = True

    def _decode_leniently(self, data: bytes) -> Any:
        if data.strip() == b"[DONE]":
            return self.done()
        try:
            event = loads_lenient(data, self._surrogates.joined) if data.strip() else None
            name = event.get("type") if isinstance(event, dict) else None
            if event is None or (self.event_names and isinstance(name, str) and name not in self.event_names):
                return None  # a new kind of event may give a known field another shape
            return msgspec.convert(event, self.event_type, strict=False)
        except (ValueError, RecursionError) as error:
            shown = without_markup(data[:20_000].decode(errors="replace"))
            raise ProviderFailure("transient", f"The response is not the stream that was expected: {shown}") from error
