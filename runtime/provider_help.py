"""Other names for providers, and what users are told when they have no provider or one that inspan cannot offer."""

from inspan.common.errors import InspanError

CHATGPT_PROVIDER = "openai"
CHATGPT_NAMES = ("chatgpt", "openai-codex", "codex")  # each means OpenAI on a ChatGPT plan, and never with a key
CHATGPT_USAGE_URL = "https://chatgpt.com/settings/usage"
SIGN_IN_AGAIN = "sign in with `inspan login chatgpt` or /login"
PROVIDER_ALIASES = {"bedrock": "amazon-bedrock", "vertex": "google-vertex"}
SIGN_INS = {CHATGPT_PROVIDER: "Continue with ChatGPT", "openrouter": "Sign in with OpenRouter"}  # OpenAI sets its words

_CODEX = f"The Codex (OAuth) login belongs to OpenAI's own client. For the same plan, {SIGN_IN_AGAIN}."
_COPILOT = (
    "GitHub Copilot is not supported: GitHub allows its (OAuth) login only in clients that it has approved. "
    "The same models are at anthropic, openai and google, or all at openrouter; see `inspan login`."
)
# Settings, sessions and config files from Pi may name these.
UNSUPPORTED_PROVIDERS = {
    "openai-codex": _CODEX,
    "github-copilot": _COPILOT,
    "copilot": _COPILOT,
    "google-ai-ultra": (
        "Google AI Ultra is not supported: Google allows its (OAuth) login only in clients that it has approved. "
        "Use a Gemini API key (`inspan login google`) or google-vertex."
    ),
    "radius": "Radius is not supported: it is Pi's own gateway. For one account with many models, use openrouter.",
    "typesafe": "TypeSafe is not supported: it has no chat models. `inspan models --all` lists those that there are.",
}
UNSUPPORTED_APIS = {"openai-codex-responses": _CODEX, "pi-messages": UNSUPPORTED_PROVIDERS["radius"]}
# Why a provider that takes keys cannot be used with a subscription's login.
SUBSCRIPTIONS = {
    "anthropic": "Anthropic allows a Claude plan only in its own apps. Use an API key",
    "xai": "xAI allows a SuperGrok plan only in its own and its partners' apps. Use an API key",
    "kimi-coding": "that login belongs to Kimi's own client. Use the plan's API key",
    "meta": "Meta allows a Muse plan only in Muse Code. Use an API key",
}


def refuse_subscription_token(key: str) -> None:
    if key.startswith("sk-ant-oat"):
        raise InspanError(f"That is a subscription (OAuth) token, and {SUBSCRIPTIONS['anthropic']}.")


GETTING_STARTED = """\
No model is set up yet. If you come from Pi, run `inspan import --from-pi`; otherwise do one of these:
  run `inspan login` to sign in with ChatGPT or OpenRouter or to save a key, or set one such as ANTHROPIC_API_KEY
  start Ollama, llama.cpp or LM Studio on this machine (`inspan demo` needs no model at all)"""
