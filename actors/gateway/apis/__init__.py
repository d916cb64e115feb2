"""The wire APIs, under the names that `models.json` gives them. Each is loaded when first used."""

from functools import cache
from pkgutil import resolve_name

from inspan.actors.gateway.apis.base import Api

_ADAPTERS = {
    "openai-completions": "chat:ChatCompletions",
    "openai-responses": "responses:Responses",
    "anthropic-messages": "anthropic:AnthropicMessages",
    "google-generative-ai": "gemini:Gemini",
}
_ALIASES = {"azure-openai-responses": "openai-responses", "mistral-conversations": "openai-completions"}
_UNSUPPORTED = {
    "bedrock-converse-stream": "Amazon Bedrock's Converse API is not supported",
    "google-vertex": "Google Vertex AI is not supported",
    "openai-codex-responses": "ChatGPT subscription (OAuth) logins are not supported",
}


@cache
def adapter(api: str) -> Api:
    made: Api = resolve_name(f"{__name__}.{_ADAPTERS[_ALIASES.get(api, api)]}")()
    return made


def why_unsupported(api: str) -> str | None:
    if api in _ADAPTERS or api in _ALIASES:
        return None
    cause = _UNSUPPORTED.get(api, f'The api "{api}" is unknown')
    return f"{cause}; use an endpoint in models.json whose api is one of {', '.join(_ADAPTERS)}."
