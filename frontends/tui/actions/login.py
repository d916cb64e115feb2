"""Signing in, saving and removing keys, and the first screen for someone who has no model yet."""

import asyncio
from dataclasses import dataclass

from inspan.bus.messages.commands import Reload
from inspan.bus.messages.gateway import ProviderStatus
from inspan.common.errors import InspanError
from inspan.common.oauth_redirect import RedirectListener, open_browser
from inspan.common.system import inspan_command
from inspan.frontends.client import credentials
from inspan.frontends.shared.formatting import short_path
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.actions.models import ModelActions
from inspan.frontends.tui.dialogs.base import CONFIRM, Dialog, Option, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.terminal.control import Terminal
from inspan.runtime.logins import save_key, saved_providers
from inspan.runtime.provider_help import CHATGPT_PROVIDER, GETTING_STARTED, SIGN_INS


@dataclass(kw_only=True)
class LoginActions:
    """`/login`, `/logout` and the welcome screen."""

    view: SessionView
    terminal: Terminal
    notices: Notices
    dialogs: DialogManager
    model_actions: ModelActions

    async def welcome(self) -> None:
        options = [
            Option(SIGN_INS[CHATGPT_PROVIDER], "Use your Plus or Pro plan", CHATGPT_PROVIDER),
            Option(SIGN_INS["openrouter"], "Many makers' models, paid by use", "openrouter"),
            Option("Paste an API key", "Anthropic, OpenAI, Google, Bedrock, Vertex and others", "key"),
            Option("Use a local server", "Ollama, llama.cpp, LM Studio or vLLM", "local"),
            Option("Watch the demo", "A small task, with no key and no network", "demo"),
        ]
        problem = self.view.session.opened.problem
        cause = problem.message.removesuffix(GETTING_STARTED).strip() if problem else ""
        about = f"{cause or 'inspan needs a model to work with.'}\n"
        while chosen := await self.dialogs.pick(option_picker("Welcome", options, about=about)):
            with self.notices.reporting():
                if await self._start_with(chosen.value):
                    return
        self.notices.warn("There is no model yet; /login signs in or saves a key.")

    async def login(self, name: str, *, with_browser: bool = True) -> bool:
        """Signs in to a provider or asks for its key, and says whether that was done."""
        providers = await credentials.list_providers(self.view.connection)
        provider = credentials.find_provider(name, providers) or await self._pick_provider(providers)
        if not provider:
            return False
        methods = credentials.login_methods(provider, name)
        options = [
            Option(method.label, value=method.kind) for method in methods if with_browser or method.kind != "browser"
        ]
        chosen = options[0] if len(options) == 1 else await self.dialogs.pick(option_picker(provider.name, options))
        if not chosen:
            return False
        if chosen.value == "browser":
            return await self._sign_in(provider.id)
        if chosen.value == "cloud":
            save_key(self.view.connection.agent_dir, provider.id, None)
        elif not await self._save_key(provider):
            return False
        await self._start_using(provider.id)
        return True

    async def logout(self) -> None:
        saved = saved_providers(self.view.connection.agent_dir)
        if not saved:
            raise InspanError("No key is saved. One from the environment or models.json is removed there.")
        options = [Option(name, value=name) for name in saved]
        if chosen := await self.dialogs.pick(option_picker("Log out of", options)):
            outcome = await credentials.log_out(self.view.connection, chosen.value)
            await self.view.session.do(Reload())
            self.notices.say(outcome)

    async def _start_with(self, choice: str) -> bool:
        """Does what was chosen on the welcome screen, and says whether there is a model now."""
        if choice == "demo":
            await self.terminal.run_program(*inspan_command("demo"))
            return False
        if choice in SIGN_INS:
            return await self._sign_in(choice)
        return await (self.login("", with_browser=False) if choice == "key" else self._use_local_server())

    async def _pick_provider(self, providers: list[ProviderStatus]) -> ProviderStatus | None:
        options = [
            Option(each.name, f"uses {each.key_source}" if each.key_source else SIGN_INS.get(each.id, ""), each.id)
            for each in providers
        ]
        chosen = await self.dialogs.pick(option_picker("Provider", options))
        return next(each for each in providers if each.id == chosen.value) if chosen else None

    async def _sign_in(self, provider: str) -> bool:
        outcome = await credentials.sign_in(self.view.connection, provider, self._await_redirect)
        if outcome:
            self.notices.say(outcome, "success", "✓")
            await self._start_using(provider)
        return bool(outcome)

    async def _await_redirect(self, url: str, listener: RedirectListener) -> str | None:
        """Opens the page, and waits for the browser or for its address to be pasted. None if the user cancels."""
        about = (
            "Finish in the browser. If none opened, the link is above, and on your clipboard. "
            "A browser on another machine ends on a page that cannot load: paste that address here."
        )
        dialog = Dialog("Sign in", about=about, placeholder="The address that the browser ends on")
        self.notices.say(url)
        self.terminal.copy(url)
        open_browser(url)
        redirected = asyncio.ensure_future(listener.wait())
        redirected.add_done_callback(lambda _: dialog.act(CONFIRM))
        try:
            while not redirected.done():
                if not await self.dialogs.ask(dialog):
                    return None
                if redirected.done():
                    break
                try:
                    listener.accept(dialog.text)
                except InspanError as error:
                    dialog.about = f"{error}\n\n{about}"
                    dialog.text = ""
                else:
                    break
            return await redirected
        finally:
            redirected.cancel()

    async def _save_key(self, provider: ProviderStatus) -> bool:
        agent_dir = self.view.connection.agent_dir
        variables = {}
        for name in provider.needed_variables:
            variables[name] = (await self.dialogs.ask_text(Dialog(f"{name} for {provider.name}")) or "").strip()
            if not variables[name]:
                return False
        kept = f"It is kept in {short_path(str(agent_dir.auth))}, which only you can read."
        about = f"{kept} {credentials.why_only_keys(provider)}".strip()
        while key := await self.dialogs.ask_text(
            Dialog(f"API key for {provider.name}", about=about, placeholder="Paste it", field="secret")
        ):
            try:
                save_key(agent_dir, provider.id, key, variables)
            except InspanError as error:
                about = str(error)
            else:
                self.notices.say(f"Saved the key for {provider.name}.", "success", "✓")
                return True
        return False

    async def _start_using(self, provider: str) -> None:
        """Has the session take up a new login. One without a model is offered the provider's."""
        session = self.view.session
        own = [model for model in await self.model_actions.usable_models() if model.provider == provider]
        has_default = credentials.provider_id(session.settings.default_provider or "") == provider
        if own and not (session.state.model or has_default):
            await self.model_actions.choose(own, first_time=True)
        await session.do(Reload())
        await self.view.refresh_tokens()

    async def _use_local_server(self) -> bool:
        local = {provider.id for provider in await credentials.list_providers(self.view.connection) if provider.local}
        found = [model for model in await self.model_actions.usable_models() if model.provider in local]
        if not found:
            raise InspanError(
                "No local server answers. Start one (`ollama serve`, `llama-server` or LM Studio) and choose this "
                "again; for another address, set OLLAMA_HOST, LLAMA_BASE_URL, LMSTUDIO_BASE_URL or VLLM_BASE_URL."
            )
        return await self.model_actions.choose(found, first_time=True)
