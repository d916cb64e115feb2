"""OpenAI's and OpenRouter's sign-ins, which hold a client to their documented rules."""

import json
import threading
import time
from base64 import urlsafe_b64encode
from functools import cache
from hashlib import sha256
from secrets import token_urlsafe
from urllib.parse import urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from inspan.common.oauth_redirect import query_of
from inspan.frontends.testing.scripted_model import say
from support.gateway import says
from support.hosted import answer, form_of
from support.sdk_types import problem_with

RESOURCE = "https://api.openai.com/v1"
SCOPES = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
FORBIDDEN = {"max_output_tokens", "temperature", "top_p", "prompt_cache_retention", "prompt_cache_options", "metadata"}


@cache
def private_key(name):
    return rsa.generate_private_key(65537, 2048)


def challenge_of(verifier):
    return urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")


class ChatGpt:
    """A refresh token works once; using it again ends the sign-in."""

    def __init__(self, hosted):
        hosted.services |= {"auth.openai.com": self._auth, "api.openai.com": self._api}
        self.clients = []
        self.host_ids = set()
        self.issued = []  # (access, refresh), oldest first
        self.valid = set()  # the access tokens that the API takes
        self.refreshes = []  # the token that each asked with
        self.revoked = []
        self.requests = []  # to the model
        self.lifetime = 3600
        self.scope = SCOPES
        self.claims = {}  # that replace the ID token's
        self.signer = "usual"
        self.token_failure = None
        self.may_answer = threading.Event()  # cleared to hold a refresh after its token is spent
        self.may_answer.set()
        self.script = lambda _: says("openai-responses")
        self._codes = {}
        self._current = None
        self._lock = threading.Lock()

    def approve(self, url):
        """What the user does in the browser. Gives the address that it ends on."""
        asked = query_of(url)
        assert url.startswith("https://auth.openai.com/api/accounts/authorize?")
        assert (asked["scope"], asked["resource"], asked["response_type"]) == (SCOPES, RESOURCE, "code")
        assert asked["ext_agent_host_id"].startswith("urn:uuid:") and asked["code_challenge_method"] == "S256"
        redirect = urlsplit(asked["redirect_uri"])
        assert (redirect.hostname, redirect.path) == ("127.0.0.1", "/auth/callback")
        self.host_ids.add(asked["ext_agent_host_id"])
        reply = {"code": token_urlsafe(), "state": asked["state"]}
        if asked["client_id"] == "dynamic_agent_client":
            assert asked["agent_name_hint"] == "inspan"
            self.clients.append(f"oaiapp_{len(self.clients)}")
            reply["client_id"] = asked["client_id"] = self.clients[-1]
        else:
            assert asked["client_id"] in self.clients and "agent_name_hint" not in asked
        self._codes[reply["code"]] = asked
        return f"{asked['redirect_uri']}?{urlencode(reply)}"

    def entry(self, seconds_left):
        """An entry for auth.json, as if the user had signed in earlier."""
        self.clients.append("oaiapp_earlier")
        tokens = self._issue()
        return {
            "type": "oauth",
            "access": tokens["access_token"],
            "refresh": tokens["refresh_token"],
            "expires": (time.time() + seconds_left) * 1000,
            "clientId": "oaiapp_earlier",
            "app": "inspan",
        }

    def _issue(self):
        access = f"access-{token_urlsafe()}"
        self._current = f"refresh-{token_urlsafe()}"
        self.issued.append((access, self._current))
        self.valid.add(access)
        return {
            "access_token": access,
            "refresh_token": self._current,
            "expires_in": self.lifetime,
            "scope": self.scope,
        }

    def _auth(self, request):
        if request.path == "/.well-known/jwks.json":
            key = jwt.algorithms.RSAAlgorithm.to_jwk(private_key("usual").public_key(), as_dict=True)
            return answer({"keys": [key | {"kid": "one", "alg": "RS256"}]})
        form = form_of(request)
        assert form["client_id"] in self.clients
        if request.path == "/api/accounts/oauth/revoke":
            assert form["token_type_hint"] == "refresh_token"
            self.revoked.append(form["token"])
            return self.token_failure or answer({})
        assert request.path == "/api/accounts/oauth/token" and form["resource"] == RESOURCE and "scope" not in form
        if form["grant_type"] == "refresh_token":
            self.refreshes.append(form["refresh_token"])
            return self.token_failure or self._refresh(form["refresh_token"])
        return self.token_failure or self._exchange(form)

    def _exchange(self, form):
        asked = self._codes.pop(form["code"])
        assert challenge_of(form["code_verifier"]) == asked["code_challenge"]
        assert (form["redirect_uri"], form["client_id"]) == (asked["redirect_uri"], asked["client_id"])
        claims = {"iss": "https://auth.openai.com", "aud": form["client_id"], "exp": time.time() + 3600}
        claims |= {"sub": "user-1", "email": "me@example.com", "nonce": asked["nonce"], **self.claims}
        id_token = jwt.encode(claims, private_key(self.signer), "RS256", {"kid": "one"})
        return answer(self._issue() | {"id_token": id_token})

    def _refresh(self, token):
        with self._lock:
            if token != self._current:
                self._current = None
                return answer({"error": {"code": "refresh_token_reused", "message": "Sign in again."}}, 401)
            tokens = self._issue()
        assert self.may_answer.wait(30)
        return answer(tokens)

    def _api(self, request):
        if request.headers["authorization"].removeprefix("Bearer ") not in self.valid:
            return answer({"error": {"code": "subscription_sharing_invalid_user", "message": "Who is that?"}}, 401)
        if request.path == "/v1/models":
            levels = [{"effort": effort} for effort in ("low", "high", "ultra")]
            usual = {"context_window": 500_000, "input_modalities": ["text"], "supported_reasoning_levels": levels}
            shown = [{"slug": slug, "visibility": "list", **usual} for slug in ("gpt-6.2-sol", "gpt-5.5", "gpt-next")]
            return answer({"models": [*shown, {"slug": "internal", "visibility": "hide"}]})
        body = request.json
        assert request.path == "/v1/responses" and (body["store"], body["stream"]) == (False, True)
        assert not body.keys() & FORBIDDEN and all(tool["type"] == "namespace" for tool in body.get("tools", ()))
        assert not any(
            item.get("role") == "system" or item.get("type") == "configuration_update" for item in body["input"]
        )
        assert not (problem := problem_with(body, "openai-responses")), problem
        self.requests.append(request)
        return self.script(request)


class OpenRouter:
    KEY = "sk-or-v1-made$by-the-sign-in"

    def __init__(self, hosted):
        hosted.services["openrouter.ai"] = self._answer
        self._challenges = {}

    def approve(self, url):
        asked = query_of(url)
        assert url.startswith("https://openrouter.ai/auth?") and asked["code_challenge_method"] == "S256"
        code = token_urlsafe()
        self._challenges[code] = asked["code_challenge"]
        return f"{asked['callback_url']}?code={code}"

    def _answer(self, request):
        if request.path == "/api/v1/auth/keys":
            asked = json.loads(request.body)
            assert challenge_of(asked["code_verifier"]) == self._challenges.pop(asked["code"])
            return answer({"key": self.KEY})
        assert request.headers["authorization"] == f"Bearer {self.KEY}"
        return say("routed")
