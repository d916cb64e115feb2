"""The wire APIs, under the names that `models.json` gives them. Each is loaded when first used."""

from functools import cache
from pkgutil import resolve_name

from inspan.actors.gateway.apis.base import Api
from inspan.runtime.provider_help import UNSUPPORTED_APIS

_ADAPTERS = {
    "openai-completions": "chat:ChatCompletions",
    "openai-responses": "responses:Responses",
    "anthropic-messages": "anthropic:AnthropicMessages",
    "google-generative-ai": "gemini:Gemini",
    "bedrock-converse-stream": "bedrock:ConverseStream",
    "google-vertex": "vertex:GeminiOnVertex",
    "anthropic-vertex": "vertex:ClaudeOnVertex",
}
_ALIASES = {"azure-openai-responses": "openai-responses", "mistral-conversations": "openai-completions"}


@cache
def adapter(api: str) -> Api:
    made: Api = resolve_name(f"{__name__}.{_ADAPTERS[_ALIASES.get(api, api)]}")()
    return made


def why_unsupported(api: str) -> str | None:
    if api in _ADAPTERS or api in _ALIASES:
        return None
    unknown = f'The api "{api}" is unknown; use an endpoint in models.json whose api is one of {", ".join(_ADAPTERS)}.'
    return UNSUPPORTED_APIS.get(api, unknown)
