"""What every page is, and how it declares its actions."""

import asyncio
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from htpy import Renderable
from starlette.datastructures import ImmutableMultiDict, QueryParams

from inspan.bus.model.conversation import Image
from inspan.common.errors import InspanError
from inspan.common.ids import session_id_from
from inspan.frontends.web.access.devices import Device
from inspan.frontends.web.frames import Part, Slots, part
from inspan.frontends.web.images import parse_data_url
from inspan.frontends.web.protocol import Alert, Call, Cursor, Reply
from inspan.frontends.web.render.widgets import empty_state, link_button, page_header
from inspan.frontends.web.services import Services

WATCH_ONLY = "This device can only watch."
_FLEET_OFFLINE = "The fleet is offline; try again once it is back."
Handler = TypeVar("Handler", bound=Callable[[Any, "Form"], Awaitable[Reply | None]])
_CHANGES_THINGS: dict[Callable[..., object], bool] = {}  # has every action


class PageContext(NamedTuple):
    """What a tab gives the page that it opens."""

    services: Services
    device: Device
    can_act: bool
    address: str
    redraw: Callable[[], None]
    push: Callable[[Reply | Alert], None]


class Form:
    """The fields of a call. One that is missing is empty."""

    def __init__(self, call: Call) -> None:
        self.id = call.id
        self.seq = call.seq
        # For a session that the call starts. A repeat has the same, and so finds what the first one began.
        self.new_session_id = session_id_from(call.at, hashlib.blake2b(call.id.encode(), digest_size=9).digest())
        self.fields = ImmutableMultiDict[str, str](call.fields)

    def __getitem__(self, name: str) -> str:
        return self.fields.get(name, "")

    def number(self, name: str) -> int:
        text = self[name]
        if text and not (text.isdecimal() and len(text) < 10):
            raise InspanError(f"{text[:20]!r} is not a number.")
        return int(text or 0)

    def images(self) -> tuple[Image, ...]:
        return tuple(map(parse_data_url, self.fields.getlist("image")))


def action(method: Handler) -> Handler:
    """Lets a tab call a page's method, unless its device can only watch."""
    _CHANGES_THINGS[method] = True
    return method


def reading_action(method: Handler) -> Handler:
    """Lets any tab call a page's method, which must change nothing but what that tab shows."""
    _CHANGES_THINGS[method] = False
    return method


def parts(*elements: Renderable | None) -> list[Part]:
    """Elements that are known by their place."""
    return [part(str(place), element) for place, element in enumerate(elements) if element]


class Page(ABC):
    """What one tab shows at one address. It is rendered again whenever it calls `redraw`, and after each action."""

    kind = "plain"  # for the style sheet
    name = ""
    is_for_watchers = True  # False if all that it offers is to change something
    shows_tasks = False  # so it is also rendered again when any task changes
    needs_fleet = True  # False if it also works while the fleet is offline

    def __init__(self, context: PageContext, **path: str) -> None:
        """`path` has the variable parts of the address."""
        self.context = context
        self.path = path
        self.query = QueryParams(context.address.partition("?")[2])
        self.services = context.services
        self.connection = context.services.connection
        self.can_act = context.can_act

    async def enter(self, cursor: Cursor) -> None:  # noqa: B027 - a page need not load anything
        """Loads what the page shows. An InspanError is shown in its place."""

    def close(self) -> None:  # noqa: B027
        """Lets go of what `enter` took, even if that failed half way."""

    @property
    def title(self) -> str:
        return self.name

    @property
    def cursor(self) -> Cursor:
        return Cursor()

    def header(self) -> Sequence[Part]:
        return parts(page_header(self.title))

    @abstractmethod
    def content(self) -> Sequence[Part]:
        """What scrolls, between the header and the dock."""

    def dock(self) -> Sequence[Part]:
        """What stays at the bottom of the screen, within reach of a thumb."""
        return ()

    def render(self) -> Slots:
        return {"header": self.header(), "content": self.content(), "dock": self.dock()}

    def redraw(self) -> None:
        self.context.redraw()

    def push(self, message: Reply | Alert) -> None:
        self.context.push(message)

    async def call(self, call: Call) -> Reply | None:
        """Runs an action. One that changes something runs once, however often a tab repeats its call."""
        handler = getattr(type(self), call.action, None)
        if not callable(handler) or handler not in _CHANGES_THINGS:
            raise InspanError(f"This page has no action {call.action[:40]!r}.")
        if not _CHANGES_THINGS[handler]:
            reply: Reply | None = await handler(self, Form(call))
            return reply
        if not self.can_act:
            raise InspanError(WATCH_ONLY)
        calls = self.services.calls
        if call.id not in calls:
            if self.needs_fleet and self.services.fleet.is_offline and not call.in_outbox:
                raise InspanError(_FLEET_OFFLINE)  # or it would take effect hours later, when nobody expects it
            calls[call.id] = asyncio.ensure_future(self.act(handler, Form(call)))
        return await calls[call.id]

    async def act(self, handler: Callable[[Any, Form], Awaitable[Reply | None]], form: Form) -> Reply | None:
        """Runs an action that changes something."""
        return await handler(self, form)


class ProblemPage(Page):
    """Stands in for a page that could not be shown."""

    name = "Cannot show this page"
    needs_fleet = False

    def __init__(self, context: PageContext, problem: str) -> None:
        super().__init__(context)
        self._problem = problem

    def header(self) -> Sequence[Part]:
        return ()

    def content(self) -> list[Part]:
        buttons = [link_button("Try again", self.context.address), link_button("Go to the board", "/")]
        return parts(empty_state(self.name, self._problem, *buttons))

    async def call(self, call: Call) -> Reply:
        return Reply(error=self._problem)
