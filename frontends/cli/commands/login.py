"""`inspan login` and `inspan logout`."""

import asyncio
import getpass
import os
from collections.abc import Sequence

import click

from inspan.bus.messages.gateway import ProviderStatus
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.frontends.cli.browser_prompt import await_redirect
from inspan.frontends.cli.tables import show_table
from inspan.frontends.client import credentials
from inspan.frontends.client.connect import open_connection
from inspan.frontends.shared.blocking import connected, show
from inspan.frontends.shared.formatting import short_path
from inspan.frontends.shared.prompt_input import warn_if_silent
from inspan.runtime.logins import MAX_KEY_LENGTH, save_key, saved_providers


@click.command()
@click.argument("names", nargs=-1, metavar="[PROVIDER]")
@click.option("--browser", is_flag=True, help="Sign in through the browser without being asked how.")
@click.option("--cloud", is_flag=True, help="Use the shell's AWS or Google Cloud credentials without being asked how.")
@click.option("--other-account", is_flag=True, help="Sign in to another ChatGPT account or workspace than last time.")
def login(names: tuple[str, ...], browser: bool, cloud: bool, other_account: bool) -> None:
    """Sign in with ChatGPT or OpenRouter, or save a provider's API key in auth.json.

    Over ssh, open the link on your own machine and paste the address that the browser ends on.
    A key is asked for without being shown, or read from a pipe. A `$VARIABLE` or a `!command` is saved as it is, and
    looked up when the key is needed.

    \b
      inspan login chatgpt
      inspan login anthropic
      pass show openai | inspan login openai
      echo '!pass show openai' | inspan login openai
    """
    if len(names) > 1:
        raise click.UsageError("Name only the provider: a key on the command line would stay in the shell's history.")
    providers = connected(credentials.list_providers)
    name = names[0] if names else _ask_for_provider(providers)
    provider = credentials.find_provider(name, providers)
    if not provider:  # the name is not repeated, as it may be a key in the wrong place
        raise InspanError(f"There is no such provider; add it to models.json, or name one of {_ids(providers)}.")
    wanted = "browser" if browser or other_account else "cloud" if cloud else None
    method = _choose_method(provider, credentials.login_methods(provider, name), wanted)
    agent_dir = AgentDir()
    if method.kind == "browser":
        show(asyncio.run(_sign_in(agent_dir, provider.id, other_account)))
    elif method.kind == "cloud":
        save_key(agent_dir, provider.id, None)
        show(f"{provider.name} now uses the credentials of the shell that prompts; `inspan doctor` checks the setup.")
    else:
        key = _read_key(provider)
        needed = provider.needed_variables if os.isatty(0) else ()
        save_key(agent_dir, provider.id, key, {variable: click.prompt(variable).strip() for variable in needed})
        show(f"Saved the key for {provider.name} in {short_path(str(agent_dir.auth))}.")


@click.command()
@click.argument("provider", required=False)
def logout(provider: str | None) -> None:
    """Sign out of ChatGPT, or remove a provider's key from auth.json. A key stays valid until you revoke it.

    \b
      inspan logout anthropic
      inspan logout chatgpt
    """
    agent_dir = AgentDir()
    if not (saved := saved_providers(agent_dir)):
        raise InspanError(f"No key is saved in {short_path(str(agent_dir.auth))}.")
    by_name = {name.lower(): name for name in saved}
    given = provider or ""
    name = given if given in saved else by_name.get(given.lower()) or by_name.get(credentials.provider_id(given))
    if not name:
        raise InspanError(f"Name a provider that has a saved key: {', '.join(saved)}.")
    show(connected(lambda connection: credentials.log_out(connection, name)))
    for status in connected(credentials.list_providers):
        if status.id == name and status.key_source:
            show(f"It still has one from {status.key_source}.")


async def _sign_in(agent_dir: AgentDir, provider: str, other_account: bool) -> str:
    connection = await open_connection(asyncio.get_running_loop(), agent_dir)
    try:
        return await credentials.sign_in(connection, provider, await_redirect, other_account=other_account) or ""
    finally:
        await connection.leave()


def _ask_for_provider(providers: Sequence[ProviderStatus]) -> str:
    if not os.isatty(0):
        raise InspanError(f"Name the provider, as in `inspan login anthropic`: one of {_ids(providers)}.")
    numbered = {str(number): each for number, each in enumerate(providers, 1)}
    rows = [(number, each.id, each.key_variable or "", each.key_source or "") for number, each in numbered.items()]
    show_table(("#", "PROVIDER", "VARIABLE", "HAS A KEY FROM"), rows, right=("#",))
    show("\nTo sign in with ChatGPT or OpenRouter and need no key, type chatgpt or openrouter.")
    answer: str = click.prompt("Provider").strip()
    return numbered[answer].id if answer in numbered else answer


def _choose_method(
    provider: ProviderStatus, methods: list[credentials.LoginMethod], wanted: str | None
) -> credentials.LoginMethod:
    if wanted:
        for method in methods:
            if method.kind == wanted:
                return method
        why = credentials.why_only_keys(provider) or f"Run `inspan login {provider.id}` without it."
        raise InspanError(f"{provider.name} does not offer --{wanted}. {why}")
    if len(methods) == 1 or not os.isatty(0):  # what is piped in is a key
        return methods[-1]
    for number, method in enumerate(methods, 1):
        show(f"{number}  {method.label}")
    chosen: int = click.prompt("How", type=click.IntRange(1, len(methods)), default=1)
    return methods[chosen - 1]


def _read_key(provider: ProviderStatus) -> str:
    if not os.isatty(0):
        warn_if_silent("Waiting for the key to be piped in; to type it instead, run this in a terminal.")
        return os.fdopen(0, errors="replace", encoding="utf-8", closefd=False).read(2 * MAX_KEY_LENGTH)
    if why := credentials.why_only_keys(provider):
        show(why)
    try:
        return getpass.getpass(f"API key for {provider.name} (not shown): ")
    except EOFError:
        return ""


def _ids(providers: Sequence[ProviderStatus]) -> str:
    return ", ".join(provider.id for provider in providers)
