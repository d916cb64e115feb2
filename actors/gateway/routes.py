"""What the gateway answers, and the little that it remembers between requests."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from inspan.actors.gateway.auth.chatgpt.installation import installation_path
from inspan.actors.gateway.auth.keyring import Keyring
from inspan.actors.gateway.auth.renewals import Renewals
from inspan.actors.gateway.http.cooldown import Cooldowns
from inspan.actors.gateway.models.catalogue import Catalogue, refreshed_path
from inspan.actors.gateway.models.local_servers import LocalServers
from inspan.actors.gateway.models.provider_view import ProviderView
from inspan.actors.gateway.models.resolution import Resolver
from inspan.actors.gateway.request.cache import RequestCaches
from inspan.actors.gateway.request.extension_bridge import generation_work_id
from inspan.actors.gateway.request.generation import Generation
from inspan.bus.codec import encode
from inspan.bus.messages.gateway import (
    BeginSignIn,
    CatalogueRefreshed,
    FinishSignIn,
    ForgetConversation,
    GatewayOverrides,
    Generate,
    ListModels,
    ListProviders,
    RefreshCatalogue,
    Remember,
    ResolveModel,
    SecretsRenewed,
    SignOut,
)
from inspan.bus.messages.workers import Cancel, Progress
from inspan.bus.model.caller import Caller
from inspan.bus.model.conversation import AssistantMessage
from inspan.bus.transport.sockets import Peer, Routes
from inspan.common.agent_dir import AgentDir
from inspan.common.errors import InspanError
from inspan.common.file_cache import FileCache
from inspan.common.lru import LruCache
from inspan.common.secret_text import is_secret
from inspan.runtime.provider_help import CHATGPT_PROVIDER
from inspan.runtime.settings_files import read_settings

if TYPE_CHECKING:
    from inspan.actors.gateway.http.transport import Connections


class Gateway:
    """The handlers for the coordinator's requests, and the caches and connections that they share."""

    def __init__(self, agent_dir: AgentDir, notify: Callable[[SecretsRenewed], object]) -> None:
        """`notify` sends to the coordinator."""
        self._agent_dir = agent_dir
        self._notify = notify
        renewals = Renewals(self._announce)
        self._catalogue = FileCache(lambda: Catalogue(agent_dir), agent_dir.models, refreshed_path(agent_dir))
        self._keyring = FileCache(lambda: Keyring(agent_dir, renewals), agent_dir.auth, installation_path(agent_dir))
        self._settings = FileCache(lambda: read_settings(agent_dir), agent_dir.settings)
        self._session_catalogues: LruCache[tuple[Catalogue, bytes], Catalogue] = LruCache(16)
        self._request_caches = RequestCaches()
        self._cooldowns = Cooldowns()
        self._local = LocalServers(self._connections)
        self._pool: Connections | None = None
        self._running: dict[str, Generation] = {}
        self._tasks: dict[Generation, asyncio.Task[None]] = {}  # one outlives its answer, to free the connection

    def routes(self) -> Routes:
        routes = Routes()
        routes.on(ResolveModel, lambda _, request: self._resolver(request).resolve(request))
        routes.on(ListModels, lambda _, request: self._resolver(request).listing(request))
        routes.on(ListProviders, lambda _, request: self._provider_view(request.caller).statuses())
        routes.on(RefreshCatalogue, self._refresh)
        routes.on(BeginSignIn, self._sign_in)
        routes.on(FinishSignIn, self._sign_in)
        routes.on(SignOut, self._sign_in)
        routes.on(Generate, self._generate)
        routes.on(Cancel, lambda _, notice: self._cancel(notice.work))
        routes.on(Progress, self._on_extension_progress)
        routes.on(Remember, self._remember)
        routes.on(ForgetConversation, lambda _, notice: self._request_caches.forget(notice.conversation))
        return routes

    def preload(self) -> None:
        """Reads the config files while the fleet starts. An error in one is reported to whoever first needs it."""
        with suppress(InspanError):
            self._provider_view(Caller(b""))

    def is_busy(self) -> bool:
        return bool(self._running)

    def reset(self) -> None:
        """Drops all requests and conversations.

        A new connection is a coordinator that knows nothing of earlier work.
        """
        for work in list(self._running):
            self._cancel(work)
        self._request_caches = RequestCaches()

    async def close(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        if self._pool:
            await self._pool.close()

    def _remember(self, _: Peer, piece: Remember) -> None:
        self._request_caches.update(piece.conversation, piece.keep, piece.messages)

    def _generate(self, peer: Peer, request: Generate) -> object:
        """Starts a model request, and returns a coroutine for its answer.

        It is not a coroutine itself: a `Cancel` or `ForgetConversation` right behind the request must find it begun.
        """
        if request.work not in self._running:
            cache = self._request_caches.update(request.conversation, request.keep, request.messages)
            generation = Generation(request, cache, peer, lambda: len(self._running))
            task = asyncio.create_task(self._run(request, generation))
            self._running[request.work] = generation
            self._tasks[generation] = task
            task.add_done_callback(lambda _: self._tasks.pop(generation))
        return self._answer(request.work, self._running[request.work])

    async def _answer(self, work: str, generation: Generation) -> AssistantMessage:
        message = await generation.answer
        if self._running.get(work) is generation:
            del self._running[work]
        return message

    async def _run(self, request: Generate, generation: Generation) -> None:
        try:
            view = self._provider_view(request.caller, request.overrides)
            target = view.find(request.model.provider, request.model.id)
            target = await self._local.located(view, target)
            target = await self._local.measured(view, target)
            await generation.run(view, target, self._connections(), self._cooldowns)
        except Exception as error:
            generation.fail(error)

    async def _refresh(self, _: Peer, request: RefreshCatalogue) -> CatalogueRefreshed:
        # These are seldom needed, and the start waits for every import.
        from inspan.actors.gateway.auth.sign_in import update_plan_models
        from inspan.actors.gateway.models.refresh import refresh

        view = self._provider_view(request.caller)
        refreshed = await refresh(self._agent_dir, view, self._connections(), request.url)
        credential = view.credential(CHATGPT_PROVIDER)
        if credential and view.is_on_plan(CHATGPT_PROVIDER):
            await update_plan_models(self._agent_dir, credential, request.caller)
        return refreshed

    async def _sign_in(self, _: Peer, request: BeginSignIn | FinishSignIn | SignOut) -> object:
        from inspan.actors.gateway.auth.sign_in import answer  # as in `_refresh`

        return await answer(self._agent_dir, request)

    def _announce(self, tokens: Iterable[str]) -> None:
        """Has sessions that are already running mask these too."""
        self._notify(SecretsRenewed(tuple(filter(is_secret, tokens))))

    def _cancel(self, work: str) -> None:
        if generation := self._running.pop(work, None):
            generation.abort()
            if task := self._tasks.get(generation):
                task.cancel()

    def _on_extension_progress(self, _: Peer, progress: Progress) -> None:
        generation = self._running.get(generation_work_id(progress.work))
        if generation and generation.extensions:
            generation.extensions.on_progress(progress)

    def _provider_view(self, caller: Caller, overrides: GatewayOverrides | None = None) -> ProviderView:
        catalogue = self._catalogue()
        settings = self._settings()
        if not overrides:
            return ProviderView(catalogue, self._keyring(), settings, caller)
        if overrides.providers:
            key = catalogue, encode(overrides.providers)
            catalogue = self._session_catalogues.get(key) or Catalogue(self._agent_dir, overrides.providers)
            self._session_catalogues[key] = catalogue
        settings = read_settings(self._agent_dir, overrides.settings) if overrides.settings else settings
        return ProviderView(catalogue, self._keyring(), settings, caller, overrides.apis)

    def _resolver(self, request: ResolveModel | ListModels) -> Resolver:
        return Resolver(self._provider_view(request.caller, request.overrides), self._local)

    def _connections(self) -> "Connections":
        if not self._pool:
            from inspan.actors.gateway.http.transport import Connections  # see `serve`

            self._pool = Connections()
        return self._pool
