"""Answers a frontend that signs in to a provider or out of one. The frontend itself only deals with the browser."""

from collections.abc import Callable
from contextlib import suppress

from inspan.actors.gateway.auth import openrouter
from inspan.actors.gateway.auth.chatgpt import protocol as chatgpt
from inspan.actors.gateway.auth.credential import Credential
from inspan.actors.gateway.auth.helper import run_in_helper
from inspan.actors.gateway.response.failures import ProviderFailure
from inspan.bus.messages.gateway import BeginSignIn, FinishSignIn, SignInAttempt, SignOut
from inspan.bus.model.caller import Caller
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.runtime.provider_help import CHATGPT_PROVIDER


async def answer(agent_dir: AgentDir, request: BeginSignIn | FinishSignIn | SignOut) -> SignInAttempt | str:
    match request:
        case BeginSignIn() if request.provider == CHATGPT_PROVIDER:
            return chatgpt.begin(agent_dir, request.origin, other_account=request.other_account)
        case BeginSignIn():
            return openrouter.begin(request.origin)
        case FinishSignIn(caller, attempt, address):
            task = chatgpt.finish if attempt.provider == CHATGPT_PROVIDER else openrouter.finish
            return await _run(task, agent_dir, caller, attempt.url, attempt.verifier, address)
        case SignOut(caller):
            return await _run(chatgpt.sign_out, agent_dir, caller)


async def update_plan_models(agent_dir: AgentDir, credential: Credential, caller: Caller) -> None:
    """Asks again which models a ChatGPT plan has. If that fails, the earlier list stays."""
    with suppress(ProviderFailure, InspanError):
        grant = await credential.grant()
        await run_in_helper(chatgpt.save_models, agent_dir, caller.variables, grant.key, answer=object)


async def _run(task: Callable[..., object], agent_dir: AgentDir, caller: Caller, *arguments: str) -> str:
    try:
        return await run_in_helper(task, agent_dir, caller.variables, *arguments, answer=str)
    except ProviderFailure as failure:
        raise InspanError(str(failure)) from None
