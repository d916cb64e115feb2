"""The `webtools` setting."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class SearchSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """The search engine."""

    engine: Literal["brave", "tavily", "searxng"]
    url: str | None = None  # of a SearXNG instance, or in place of the service's own endpoint
    api_key: str | None = None

    def __post_init__(self) -> None:
        if self.engine == "searxng" and not self.url:
            raise ValueError('searxng needs the "url" of an instance')


class WebSettings(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """What the web tools may reach, and their limits."""

    allow_private: tuple[str, ...] = ()
    trust_proxy: bool = False  # it is given names, not checked addresses, and has to refuse private ones itself
    timeout_seconds: Annotated[float, Meta(gt=0, le=300)] = 30
    search: SearchSettings | None = None
