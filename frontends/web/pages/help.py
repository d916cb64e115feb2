"""The keys, and the slash commands that work in a browser."""

from collections.abc import Sequence

from htpy import Element, dd, div, dl, dt, h2, kbd, section

from inspan.frontends.shared.slash_commands import COMMANDS
from inspan.frontends.web.frames import Part
from inspan.frontends.web.pages.base import Page, parts
from inspan.frontends.web.pages.commands import HANDLERS

_KEYS = {
    "Enter": "Send, or steer while the agent works",
    "Alt+Enter": "Send as a follow-up",
    "Shift+Enter": "New line",
    "Ctrl+Enter": "Send an answer or a review",
    "Esc": "Stop the agent, or else leave the field",
    "↑": "An earlier prompt, in an empty editor",
    "i": "Go to the editor",
    "b": "Board",
    "n": "New session or task",
    "/": "Search",
    "j k": "Next and previous row or file",
    "1–5": "A session's tabs",
}


class HelpPage(Page):
    """`/help`."""

    name = "Help"
    needs_fleet = False

    def content(self) -> Sequence[Part]:
        commands = {f"/{name}": command.help for name, command in COMMANDS.items() if name in HANDLERS}
        return parts(_table("Keys", _KEYS), _table("Commands", commands))


def _table(title: str, meanings: dict[str, str]) -> Element:
    return section(".card")[h2[title], dl(".facts")[(div[dt[kbd[key]], dd[text]] for key, text in meanings.items())]]
