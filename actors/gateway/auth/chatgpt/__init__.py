"""Sign in with ChatGPT: OpenAI's models on the user's plan, under a client id that OpenAI issues to each user.

This is the credential. `protocol` speaks to OpenAI's sign-in server, and `installation` keeps what outlives a logout.
"""

import time
from collections.abc import Mapping

from inspan.actors.gateway.auth.credential import Credential, Grant
from inspan.actors.gateway.auth.helper import run_in_helper
from inspan.actors.gateway.auth.renewals import Renewals
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.runtime.logins import Login, why_unusable
from inspan.runtime.provider_help import CHATGPT_PROVIDER, CHATGPT_USAGE_URL, SIGN_IN_AGAIN

_REFRESH_BEFORE_SECONDS = 300
_VALID_FOR_SECONDS = 20  # a token with less left may not outlast its request's upload


class ChatGptSignIn(Credential):
    """The tokens in `auth.json`. One that cannot be used is reported, and never traded for a key that is billed."""

    label = "the ChatGPT sign-in"

    def __init__(self, login: Login, variables: Mapping[str, str], agent_dir: AgentDir, renewals: Renewals) -> None:
        self.problem = why_unusable(CHATGPT_PROVIDER, login)
        self._login = login
        self._variables = variables
        self._agent_dir = agent_dir
        self._renewals = renewals

    async def peek(self) -> Grant:
        if self.problem:
            raise InspanError(self.problem)
        return _grant_of(self._login)

    async def grant(self) -> Grant:
        saved = await self.peek()
        is_refused = self._renewals.was_refused(saved.key)
        if time.time() < _due(self._login) and not is_refused:
            return saved
        try:
            return await self._renewals.get(saved.key, self._refresh)
        except ProviderFailure as failure:
            is_valid = time.time() < self._login.expires / 1000 - _VALID_FOR_SECONDS
            if is_valid and not is_refused and failure.kind != "auth":
                return saved
            raise

    def refused(self, grant: Grant, failure: ProviderFailure) -> bool:
        if failure.status != 401:  # the account is not eligible, and a new token would be no different
            return False
        self._renewals.drop(grant)
        return True

    def advice(self, failure: ProviderFailure) -> str:
        if failure.kind == "quota":
            return f"This is your ChatGPT plan's usage limit; see {CHATGPT_USAGE_URL}."
        if failure.status == 401:
            return f"OpenAI refused the ChatGPT sign-in; {SIGN_IN_AGAIN}."
        return (
            f"Your ChatGPT plan does not allow this; to use an API key instead, run `inspan login {CHATGPT_PROVIDER}`."
        )

    async def _refresh(self) -> tuple[Grant, float]:
        from inspan.actors.gateway.auth.chatgpt.protocol import refresh

        fresh = await run_in_helper(refresh, self._agent_dir, self._variables, self._login.access, answer=Login)
        return _grant_of(fresh), _due(fresh)


def _grant_of(login: Login) -> Grant:
    return Grant(login.access, is_bearer=True, secrets=(login.refresh,))


def _due(login: Login) -> float:
    """When the access token is to be replaced, in seconds since the epoch."""
    expires = login.expires / 1000
    return min(max(expires - _REFRESH_BEFORE_SECONDS, login.earliest_refresh / 1000), expires - _VALID_FOR_SECONDS)
