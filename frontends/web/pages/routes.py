"""Which page is at which address."""

from urllib.parse import unquote

from starlette.routing import compile_path

from inspan.frontends.web.pages.base import WATCH_ONLY, Page, PageContext, ProblemPage
from inspan.frontends.web.pages.best_of import BestOfPage
from inspan.frontends.web.pages.board import BoardPage
from inspan.frontends.web.pages.chat import ChatPage
from inspan.frontends.web.pages.cost import CostPage
from inspan.frontends.web.pages.details import DetailsPage
from inspan.frontends.web.pages.entry import EntryPage
from inspan.frontends.web.pages.help import HelpPage
from inspan.frontends.web.pages.mode import ModePage
from inspan.frontends.web.pages.model import ModelPage
from inspan.frontends.web.pages.new import NewPage
from inspan.frontends.web.pages.review import ReviewPage
from inspan.frontends.web.pages.rewind import RewindPage, UndoPage
from inspan.frontends.web.pages.search import SearchPage
from inspan.frontends.web.pages.settings import SettingsPage
from inspan.frontends.web.pages.tree import TreePage
from inspan.frontends.web.pages.usage import UsagePage

PAGES: dict[str, type[Page]] = {
    "/": BoardPage,
    "/new": NewPage,
    "/search": SearchPage,
    "/usage": UsagePage,
    "/settings": SettingsPage,
    "/help": HelpPage,
    "/best-of/{group}": BestOfPage,
    "/sessions/{session}": ChatPage,
    "/sessions/{session}/changes": ReviewPage,
    "/sessions/{session}/tree": TreePage,
    "/sessions/{session}/cost": CostPage,
    "/sessions/{session}/details": DetailsPage,
    "/sessions/{session}/mode": ModePage,
    "/sessions/{session}/model": ModelPage,
    "/sessions/{session}/at": EntryPage,
    "/sessions/{session}/rewind": RewindPage,
    "/sessions/{session}/undo": UndoPage,
}
_PATTERNS = [(compile_path(path)[0], page) for path, page in PAGES.items()]


def page_at(context: PageContext) -> Page:
    path = context.address.partition("?")[0]
    for pattern, page in _PATTERNS:
        if found := pattern.match(path):
            if not (context.can_act or page.is_for_watchers):
                return ProblemPage(context, WATCH_ONLY)
            return page(context, **{name: unquote(value) for name, value in found.groupdict().items()})
    return ProblemPage(context, "There is nothing at this address.")
