"""OpenRouter's sign-in, which makes an ordinary API key."""

from urllib.parse import urlencode

from msgspec import Struct

from inspan.actors.gateway.auth.oauth import ask_server, granted, new_secret, pkce_parameters
from inspan.bus.messages.gateway import SignInAttempt
from inspan.common.agent_dir import AgentDir
from inspan.runtime.logins import save_key


class _Created(Struct):
    key: str


def begin(origin: str) -> SignInAttempt:
    redirect_uri = f"{origin}/callback/{new_secret()}"  # the protocol has no `state`, so the path stands in for it
    verifier = new_secret()
    query = urlencode({"callback_url": redirect_uri, **pkce_parameters(verifier)})
    return SignInAttempt("openrouter", f"https://openrouter.ai/auth?{query}", redirect_uri, verifier)


async def finish(agent_dir: AgentDir, _url: str, verifier: str, address: str) -> str:
    """Trades the code for a key, and saves it. It runs in the helper process."""
    request = {"code": granted(address)["code"], "code_verifier": verifier, "code_challenge_method": "S256"}
    created = await ask_server("https://openrouter.ai/api/v1/auth/keys", _Created, json=request)
    save_key(agent_dir, "openrouter", created.key, literal=True)
    return "Signed in to OpenRouter. It made an API key for inspan, which you can limit or revoke at openrouter.ai."
