"""What is known about a model, apart from how to reach it: that stays in the gateway."""

from typing import Annotated, Literal

from msgspec import Meta

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import THINKING_LEVELS, ThinkingLevel

Rate = Annotated[float, Meta(ge=0, le=1e9)]  # NaN or a negative one would switch a cost limit off
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Billing = Literal["metered", "free", "unknown"]  # metered: it has prices, or its provider reports each charge


class ModelRef(JsonStruct, frozen=True):
    """Names a model by its provider and id."""

    provider: str
    id: str

    def __str__(self) -> str:
        return f"{self.provider}/{self.id}"


class PriceTier(JsonStruct, frozen=True, omit_defaults=False):
    """The prices for a request with more than `input_tokens_above` tokens of input."""

    input_tokens_above: int
    input: Rate = 0
    output: Rate = 0
    cache_read: Rate = 0
    cache_write: Rate = 0


class Prices(JsonStruct, frozen=True, omit_defaults=False):
    """A model's prices, in US dollars per million tokens."""

    input: Rate = 0
    output: Rate = 0
    cache_read: Rate = 0
    cache_write: Rate = 0
    tiers: tuple[PriceTier, ...] = ()

    def at(self, prompt_tokens: int) -> "Prices | PriceTier":
        """The rates for a request of this size: those of the highest tier that it reaches."""
        reached = [tier for tier in self.tiers if tier.input_tokens_above < prompt_tokens]
        return max(reached, key=lambda tier: tier.input_tokens_above) if reached else self


class PromptCache(JsonStruct, frozen=True):
    """How many seconds a provider keeps a cached prompt after its last use, by `cacheRetention`. None is unknown."""

    short: Seconds | None = None
    long: Seconds | None = None


class ImageLimits(JsonStruct, frozen=True):
    """The largest image that a model takes."""

    max_width: int = 2000
    max_height: int = 2000
    max_bytes: int = 4_718_592  # of base64


class Model(JsonStruct, frozen=True, omit_defaults=False):
    """A model's abilities, limits and prices."""

    provider: str
    id: str
    name: str
    api: str
    base_url: str
    reasoning: bool = False
    input: tuple[str, ...] = ("text",)
    context_window: int = 128_000
    max_tokens: int = 16_384
    cost: Prices = Prices()
    thinking_level_map: dict[str, str | None] = {}  # None hides a level
    image_limits: ImageLimits = ImageLimits()
    billing: Billing = "metered"
    prompt_cache: PromptCache = PromptCache()
    binds_thinking: bool = False  # its thinking is valid only while all that came before it is unchanged

    @property
    def ref(self) -> ModelRef:
        return ModelRef(self.provider, self.id)

    @property
    def thinking_levels(self) -> list[ThinkingLevel]:
        if not self.reasoning:
            return ["off"]
        mapped = self.thinking_level_map
        return [level for level in THINKING_LEVELS if mapped.get(level, None if level in ("xhigh", "max") else level)]

    def nearest_level(self, wanted: ThinkingLevel) -> ThinkingLevel:
        """The wanted level if the model has it, else the nearest higher one, else its highest."""
        levels = self.thinking_levels or ["off"]
        rank = THINKING_LEVELS.index
        return next((level for level in levels if rank(level) >= rank(wanted)), levels[-1])
