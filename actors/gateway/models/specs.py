"""The shape of `models.json`. The built-in vendors and the catalogue in data/ are written in it too."""

import re
from collections.abc import Collection
from typing import Annotated, Literal

from msgspec import Meta, field
from msgspec.structs import replace

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import THINKING_LEVELS, ThinkingLevel
from inspan.bus.model.models import Billing, ImageLimits, Model, ModelRef, Prices, PromptCache
from inspan.common.json_values import JsonObject

Tokens = Annotated[int, Meta(gt=0, le=1 << 40)]


class ThinkingVariable(JsonStruct, frozen=True):
    """An argument of a chat template that follows the thinking level."""

    name: Literal["thinking.enabled", "thinking.effort", "thinking.budget"] = field(name="$var")
    omit_when_off: bool = False


TemplateValues = dict[str, str | int | float | bool | ThinkingVariable | None]


class Compat(JsonStruct, frozen=True):
    """How an endpoint departs from its API. docs/providers.md explains each field."""

    supports_mid_convo_system_messages: bool = False
    supports_mid_convo_tool_changes: bool = False
    supports_mid_convo_effort: bool = False
    supports_developer_role: bool | None = None  # None: yes on Responses, no on Chat Completions
    supports_temperature: bool = True
    supports_prompt_cache_key: bool | None = None  # likewise
    supports_long_cache_retention: bool = True
    strict_tools: bool = False
    session_header: str | None = None
    requires_session_header: bool = False
    key_header: str | None = None
    call_ids: Literal["any", "nine-characters"] = "any"
    truncates_silently: bool = False
    overflows_without_body: bool = False
    requires_assistant_after_tool_result: bool = False
    reports_cost: bool = False
    deployment_names: bool = False
    # Chat Completions
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    supports_usage_in_streaming: bool = True
    supports_reasoning_effort: bool = True
    thinking_format: str = "openai"
    chat_template_kwargs: TemplateValues | None = None
    chat_template_args: TemplateValues | None = None
    thinking_token_budget_field: str | None = None
    replays_reasoning: bool = True
    requires_reasoning_content_on_assistant_messages: bool = False
    requires_tool_result_name: bool = False
    zai_tool_stream: bool = False
    cache_control_format: str | None = None
    open_router_routing: JsonObject | None = None
    # Responses
    supports_prompt_cache_options: bool = False
    chatgpt_plan: bool = False
    # Gemini
    before_gemini3: bool = False
    # Anthropic Messages
    force_adaptive_thinking: bool = False
    binds_thinking: bool = False
    supports_eager_tool_input_streaming: bool = False
    supports_cache_control_on_tools: bool = True
    allow_empty_signature: bool = False


class _ImageInput(JsonStruct, frozen=True):
    resize: ImageLimits | None = None


class InputLimits(JsonStruct, frozen=True):
    """Pi's way to give a model's `imageLimits`."""

    images: _ImageInput = _ImageInput()


class ModelSpec(JsonStruct, frozen=True):
    """One model as `models.json` describes it."""

    id: str = ""
    name: str = ""
    type: str = "chat"
    api: str = ""
    base_url: str = ""
    reasoning: bool = False
    input: tuple[str, ...] = ("text",)
    context_window: Tokens | None = None  # None: a local server is asked
    max_tokens: Tokens = 16_384
    cost: Prices | None = None  # None: unknown, which is not the same as free
    thinking_level_map: dict[str, str | None] = {}
    image_limits: ImageLimits = ImageLimits()
    input_limits: InputLimits = InputLimits()
    prompt_cache: PromptCache = PromptCache()
    sampling_params: JsonObject = {}
    sampling_params_by_thinking_level: dict[ThinkingLevel, JsonObject] = {}
    headers: dict[str, str] = {}
    compat: Compat = Compat()


class ProviderSpec(JsonStruct, frozen=True):
    """One provider as `models.json` describes it."""

    name: str = ""
    api: str = ""
    base_url: str = ""
    api_key: str | None = None
    auth_header: bool = False  # send the key as a bearer token too, whatever the API
    headers: dict[str, str] = {}
    compat: Compat = Compat()
    models: tuple[ModelSpec, ...] = ()
    model_overrides: dict[str, ModelSpec] = {}  # by id or glob
    key_variables: tuple[str, ...] = ()
    base_url_variable: str | None = None
    former_base_url: str | None = None  # where older versions of a local server listen
    default_model: str | None = None  # its best for coding
    server: Literal["llama.cpp", "ollama", "vllm", "lmstudio"] | None = None  # it can be asked for its models
    models_of: str | None = None  # the vendor whose models it hosts
    catalogue_id: str | None = None  # its name on models.dev, if that differs
    api_base_urls: dict[str, str] = {}  # where its other APIs are, unless the user gives a `baseUrl`
    secondary: bool = False  # its models share names with their makers', so a bare name means it only once it is set up

    @property
    def usual_api(self) -> str:
        return self.api or next((model.api for model in self.models), "")


class ConfiguredModel(JsonStruct, frozen=True):
    """A model, with every layer of configuration applied."""

    provider: str
    spec: ModelSpec

    @property
    def ref(self) -> ModelRef:
        return ModelRef(self.provider, self.spec.id)

    def at(self, base_url: str) -> "ConfiguredModel":
        return replace(self, spec=replace(self.spec, base_url=base_url))

    @property
    def model(self) -> Model:
        """The part that the rest of the fleet may know."""
        spec = self.spec
        window = spec.context_window or 128_000
        lifetimes = spec.prompt_cache
        if not spec.compat.supports_long_cache_retention:
            lifetimes = replace(lifetimes, long=lifetimes.short)
        return Model(
            self.provider,
            spec.id,
            name=spec.name or spec.id,
            api=spec.api,
            base_url=re.sub(r"(?<=//)[^/]*@|\?.*", "", spec.base_url),  # a password or a query may be a secret
            reasoning=spec.reasoning,
            input=spec.input,
            context_window=window,
            max_tokens=min(spec.max_tokens, window),
            cost=spec.cost or Prices(),
            thinking_level_map=spec.thinking_level_map,
            image_limits=spec.input_limits.images.resize or spec.image_limits,
            billing=self._billing,
            prompt_cache=lifetimes,
            binds_thinking=spec.compat.binds_thinking,
        )

    @property
    def _billing(self) -> Billing:
        if self.spec.compat.reports_cost:
            return "metered"
        if self.spec.cost is None:
            return "unknown"
        return "free" if self.spec.cost == Prices() else "metered"


def thinking_level_map(efforts: Collection[str | None]) -> dict[str, str | None]:
    """The map for a model that takes these efforts. It is empty if none are known."""
    if not efforts:
        return {}
    levels: dict[str, str | None] = {level: level if level in efforts else None for level in THINKING_LEVELS}
    return levels | ({"off": "none"} if "none" in efforts else {})
