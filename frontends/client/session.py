"""A session as a frontend has it: a state that follows the log, and commands."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec.structs import replace

from inspan.bus.messages import commands
from inspan.bus.messages.commands import Action, ConfigChange, ModelSelector, Opened, Presence, Receipt
from inspan.bus.messages.session_ui import ExtensionUi, SessionCatalog
from inspan.bus.messages.store import ReadState
from inspan.bus.model.conversation import BashMessage, Content, CustomMessage, Image, Text, UserMessage
from inspan.bus.model.models import Model
from inspan.bus.model.modes import Mode
from inspan.bus.model.records import Added, Created, Fact, JobEnded, LeafMoved, Record, ShellFinished
from inspan.bus.model.registrants import Hook
from inspan.bus.model.state import SessionState
from inspan.bus.model.tools import Tool
from inspan.bus.transport.loop import Future, ignore_result, reject, resolve
from inspan.common.callbacks import do_nothing
from inspan.common.errors import InspanError
from inspan.common.filesystem_view import REMOTE_VIEW, filesystem_view, identify_folders
from inspan.common.ids import now_ms
from inspan.common.system import utf8_path
from inspan.common.text import well_formed
from inspan.frontends.client.connection import Connection
from inspan.frontends.client.follower import FeedItem, Follower, start_of_run
from inspan.frontends.client.outcome import Outcome, OutcomeWatch
from inspan.store.projections.fold import fold

if TYPE_CHECKING:  # a script that only prompts starts sooner without these
    from inspan.bus.model.settings import Settings
    from inspan.store.projections.branch import Branch

T = TypeVar("T")
Watch = Callable[[Fact, SessionState], T | None]
MAX_PROMPT_BYTES = 32 << 20
PROMPT_TOO_LARGE = f"The message is over the limit of {MAX_PROMPT_BYTES >> 20} MiB; give the model a path instead."
_NO_CHANGE = ConfigChange()
_ANY_MODEL = ModelSelector()


def new_id() -> str:
    return os.urandom(8).hex()


def user_message(text: str, images: tuple[Image, ...] = ()) -> UserMessage:
    """Makes a message of text and images. Raises InspanError if it is empty or too large."""
    if not (text.strip() or images):
        raise InspanError("The message is empty.")
    if len(text) + sum(len(image.data) * 3 // 4 for image in images) > MAX_PROMPT_BYTES:
        raise InspanError(PROMPT_TOO_LARGE)
    content: Content = (Text(well_formed(text)), *images) if text else images
    return UserMessage(content, timestamp=now_ms())


def prompt_action(message: UserMessage | CustomMessage | None, *, detach: bool) -> Action:
    """The command that sends a prompt, as a follow-up if the session is busy. Without a message, it resumes."""
    return commands.Submit(message, "followUp", detach=detach) if message else commands.Resume(detach)


class Session:
    """A frontend's handle on an open session: its current state, its commands, and waiting for their results.

    One connection has one session attached at a time.
    """

    def __init__(self, connection: Connection, opened: Opened) -> None:
        self.connection = connection
        self.opened = opened
        self.state = opened.state
        self.id = opened.state.id
        self.frontend = new_id()
        self.presence = Presence(self.id, ())
        self.listeners: list[Callable[[FeedItem], object]] = []  # these also get the run's earlier records
        self.on_presence: Callable[[Presence], object] = do_nothing
        self.catalog = opened.catalog or SessionCatalog(self.id)
        self.display = ExtensionUi(self.id)
        self.on_catalog: Callable[[SessionCatalog], object] = do_nothing
        self.on_display: Callable[[ExtensionUi], object] = do_nothing
        self.ended: Future[InspanError | None] = connection.loop.create_future()
        self._watches: list[tuple[Watch[Any], Future[Any]]] = []
        self._attachment: commands.Attach | None = None
        self._model = opened.model
        self._branch: Branch | None = None
        self._following: object = None

    @classmethod
    async def open(
        cls,
        connection: Connection,
        which: str | Created,
        change: ConfigChange = _NO_CHANGE,
        selector: ModelSelector = _ANY_MODEL,
        own_tools: tuple[str, ...] = (),
    ) -> Self:
        """Opens the session with this id, or creates one from this header."""
        session, create = (which, None) if isinstance(which, str) else (which.id, which)
        view = REMOTE_VIEW if connection.is_remote else filesystem_view()
        folders = {} if connection.is_remote else _own_folders(connection, create)
        request = commands.Open(session, connection.caller, view, create, change, selector, own_tools, folders)
        opened = await connection.coordinator.ask(request)
        if opened.model:
            connection.caller = connection.caller.bound_to(opened.model.provider)
        return cls(connection, opened)

    @classmethod
    async def read(cls, connection: Connection, session: str) -> Self:
        """A session as the store has it, to follow. The coordinator is not asked, so nothing about it changes."""
        return cls(connection, Opened(await connection.store.ask(ReadState(session)), None))

    async def load(self) -> None:
        """Opens a session that was only `read`, or opens it again. `opened.state` stays where following began."""
        opened = (await self.open(self.connection, self.id)).opened
        self.opened = replace(opened, state=self.opened.state)
        self.catalog = opened.catalog or self.catalog
        self._model = opened.model

    @property
    def settings(self) -> "Settings":
        """The user's settings, with a trusted project's on top."""
        from inspan.runtime.settings_files import read_settings

        return read_settings(self.connection.agent_dir, self.catalog.project_settings)

    @property
    def mode(self) -> Mode:
        """The permission mode: the one that was chosen, or else the one that the settings amount to."""
        return self.state.config.mode or self.catalog.default_mode

    @property
    def is_attached(self) -> bool:
        return self._attachment is not None

    def attach(
        self,
        kind: str,
        *,
        live: bool = True,
        tools: tuple[Tool, ...] = (),
        hooks: tuple[Hook, ...] = (),
        answers: bool = False,
    ) -> Future[None]:
        """Joins the session's frontends and starts to follow its log. Commands need not wait for the result."""
        connection = self.connection
        self._attachment = commands.Attach(self.id, self.frontend, kind, connection.caller, tools, hooks, answers)
        connection.routes.on(Presence, lambda _, presence: self._note_presence(presence))
        connection.routes.on(SessionCatalog, self._note_catalog)
        connection.routes.on(ExtensionUi, self._note_display)
        connection.on_greeting.append(self._send_attach)
        connection.on_close = self.detach
        self.follow(live=live)
        return self._send_attach(None)

    def follow(self, *, live: bool) -> None:
        """Keeps `state` up to date and feeds the listeners, without counting as a frontend."""
        if not self._following:
            self._following = self.connection.loop.create_task(self._follow(live))

    async def detach(self) -> None:
        """Leaves the session. A run that a script started is aborted if this was its last frontend."""
        if self._attachment:
            self._attachment = None
            self.connection.on_greeting.remove(self._send_attach)
            self._end(None)
            with suppress(InspanError):
                await self.connection.coordinator.ask(commands.Detach(self.id, self.frontend))

    def send(self, action: Action, command: str | None = None, after: int | None = None) -> Future[Receipt]:
        """Sends a command. The future resolves once the command is on the disk.

        One that another process may have sent before needs the id that it had then, and `after`, the seq at that time.
        """
        caller = self.connection.caller
        request = commands.Command(
            self.id, command or new_id(), caller, action, self.state.seq if after is None else after
        )
        return self.connection.coordinator.ask(request)

    async def do(self, action: Action, command: str | None = None) -> Receipt:
        """Like `send`, and `state` then shows what the command did."""
        receipt = await self.send(action, command)
        await self.reached(receipt.seq)
        return receipt

    async def start(self, action: Action, watch: Callable[[str], Watch[T]], command: str | None = None) -> Future[T]:
        """Sends a command that takes time. Returns when it is accepted, with a future for what comes of it."""
        command = command or new_id()
        result = self.watch(watch(command))  # first, as the log may be quicker than the receipt
        try:
            await self.send(action, command)
        except BaseException:
            self._watches = [entry for entry in self._watches if entry[1] is not result]
            raise
        return result

    async def prompt(self, message: UserMessage | CustomMessage | None, *, detach: bool = False) -> Future[Outcome]:
        """Sends a prompt. Returns when it is accepted, with a future for its outcome."""
        return await self.start(prompt_action(message, detach=detach), partial(OutcomeWatch, resumes=not message))

    async def job(self, action: commands.Compact | commands.Navigate, command: str | None = None) -> Future[JobEnded]:
        def watch(command: str) -> Watch[JobEnded]:
            return lambda fact, _: fact if isinstance(fact, JobEnded) and fact.job.work == command else None

        return await self.start(action, watch, command)

    async def shell(self, action: commands.RunUserCommand, command: str | None = None) -> Future[BashMessage]:
        def watch(command: str) -> Watch[BashMessage]:
            return lambda fact, _: fact.message if isinstance(fact, ShellFinished) and fact.work == command else None

        return await self.start(action, watch, command)

    async def abort(self) -> Future[SessionState]:
        """Aborts the run. The future is resolved once the run has settled."""
        await self.do(commands.Abort())
        return self.until(lambda state: not (state.run and state.run.aborted_at))

    def watch(self, watch: Watch[T]) -> Future[T]:
        """The first value other than None that `watch` gives for a new fact."""
        found = self.connection.loop.create_future()
        self._watches.append((watch, found))
        if self.ended.done():
            self._end(self.ended.result())
        return found

    def until(self, test: Callable[[SessionState], object]) -> Future[SessionState]:
        """A future for the first state, the present one included, that passes `test`."""
        if not test(self.state):
            return self.watch(lambda _, state: state if test(state) else None)
        already = self.connection.loop.create_future()
        already.set_result(self.state)
        return already

    def reached(self, seq: int) -> Future[SessionState]:
        return self.until(lambda state: state.seq >= seq)

    async def branch(self, *, in_thread: bool = False) -> "Branch":
        """The current branch, which is what the model sees. It is fetched once, and then kept up to date.

        Projecting a long one takes a while. `in_thread` leaves the loop free meanwhile; it must be asyncio's.
        """
        from inspan.runtime.branch_reader import read_branch
        from inspan.store.projections.branch import Branch

        if branch := self._branch:
            return branch
        start = self.state
        meanwhile: list[FeedItem] = []
        note = meanwhile.append
        self.listeners.append(note)
        try:
            path = await read_branch(self.connection.store, self.id, start.leaf)
            if in_thread:
                import asyncio

                branch = await asyncio.to_thread(Branch, path)
            else:
                branch = Branch(path)
        finally:
            self.listeners.remove(note)
        for fact in (item.fact for item in meanwhile if isinstance(item, Record) and item.seq > start.seq):
            if isinstance(fact, LeafMoved):
                return branch
            if isinstance(fact, Added):
                branch.add(fact.entry)
        self._branch = branch
        return branch

    async def model(self) -> Model | None:
        from inspan.bus.messages.gateway import ResolveModel

        if (current := self.state.model) and not (self._model and self._model.ref == current):
            resolved = await self.connection.coordinator.ask(ResolveModel(self.connection.caller, current=current))
            self._model = resolved.model
        return self._model

    def _send_attach(self, _: object) -> Future[None]:
        assert self._attachment
        attached = self.connection.coordinator.ask(self._attachment)
        ignore_result(attached)  # following the log reports the same error
        return attached

    def _note_presence(self, presence: Presence) -> None:
        if presence.session == self.id:
            self.presence = presence
            self.on_presence(presence)

    def _note_catalog(self, _: object, catalog: SessionCatalog) -> None:
        if catalog.session == self.id and catalog != self.catalog:
            self.catalog = catalog
            self.on_catalog(catalog)

    def _note_display(self, _: object, display: ExtensionUi) -> None:
        if display.session == self.id:
            self.display = display
            self.on_display(display)

    async def _follow(self, live: bool) -> None:
        follower = Follower(self.connection, self.state, start_of_run(self.state), live=live)
        try:
            while not self.ended.done():
                for item in await follower.next():
                    if not self.ended.done():
                        self._apply(item)
        except InspanError as error:
            self._end(error)
        except Exception as error:  # a listener's bug
            self._end(InspanError(f"The session could not be shown: {error!r}"))
            raise

    def _apply(self, item: FeedItem) -> None:
        fresh = item if isinstance(item, Record) and item.seq > self.state.seq else None
        if fresh:
            self.state = fold(self.state, fresh)
            if isinstance(fresh.fact, LeafMoved):
                self._branch = None
            elif self._branch and isinstance(fresh.fact, Added):
                self._branch.add(fresh.fact.entry)
        for listener in self.listeners:
            listener(item)
        if fresh and self._watches:
            for watch, found in self._watches:
                if (value := watch(fresh.fact, self.state)) is not None:
                    resolve(found, value)
            self._watches = [entry for entry in self._watches if not entry[1].done()]

    def _end(self, error: InspanError | None) -> None:
        resolve(self.ended, error)
        while self._watches:
            reject(self._watches.pop()[1], error or InspanError("The session was closed."))


def _own_folders(connection: Connection, create: Created | None) -> dict[str, str]:
    """The agent directory and the likely project, by which a fleet in another mount namespace knows them."""
    paths = [utf8_path(connection.agent_dir.path)]
    with suppress(OSError):
        paths.append(create.config.cwd if create else utf8_path(os.getcwd()))
    return identify_folders(*map(well_formed, paths))
