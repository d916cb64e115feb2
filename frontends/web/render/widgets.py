"""The small elements that pages are made of. The `data-` attributes are those of static/actions.js."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from htpy import Element, Node, a, button, dd, div, dl, dt, h1, h2, input, label, p, path, span, svg

from inspan.common.text import printable
from inspan.frontends.web.render.text import one_liner

_ICONS = {
    "board": "M4 5h16M4 12h16M4 19h10",
    "plus": "M12 5v14M5 12h14",
    "search": "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M20 20l-4-4",
    "usage": "M5 20v-8M12 20V4M19 20V9",
    "settings": "M4 7h9M17 7h3M4 17h3M11 17h9M15 5v4M9 15v4",
    "back": "M15 5l-7 7 7 7",
    "fold": "M9 6l6 6-6 6",
    "send": "M12 19V5M6 11l6-6 6 6",
    "stop": "M7 7h10v10H7z",
    "image": "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 4M15 9h.01",
    "slash": "M15 4L9 20",
    "rewind": "M9 14L4 9l5-5M4 9h10a5.5 5.5 0 0 1 0 11h-3",
    "close": "M6 6l12 12M18 6L6 18",
    "chevrons": "M5 6l6 6-6 6M13 6l6 6-6 6",
}


def address(page: str, **query: str | int | None) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{page}?{urlencode(given)}" if given else page


def session_address(session: str, page: str = "", **query: str | int | None) -> str:
    return address(f"/sessions/{quote(session, safe='')}/{page}".removesuffix("/"), **query)


def icon(name: str) -> Element:
    return svg(".icon", viewBox="0 0 24 24", aria_hidden="true")[path(d=_ICONS[name])]


def action_button(
    content: Node,
    action: str,
    fields: dict[str, str] | None = None,
    *,
    style: str = "button",
    **attributes: str | bool | None,
) -> Element:
    """A button that calls one of the page's actions."""
    encoded = urlencode(fields) if fields else None
    return button(class_=style, type="button", data_action=action, data_fields=encoded, **attributes)[content]


def link_button(content: Node, href: str, style: str = "button", **attributes: str | None) -> Element:
    return a(class_=style, href=href, **attributes)[content]


def page_header(title: str, *extras: Node, back: str | None = None) -> Element:
    back_link = back and link_button(icon("back"), back, "button quiet back", aria_label="Back")
    return div(".bar")[back_link, h1[printable(title)], extras]


def empty_state(title: str, text: str, *actions: Node) -> Element:
    return div(".empty")[h2[title], text and p[one_liner(text)], div(".buttons")[actions]]


def callout(text: str, role: str = "warning") -> Element:
    return div(class_=["callout", role], role="alert" if role == "error" else None)[one_liner(text)]


def search_field(name: str, value: str, placeholder: str, *, focuses: bool = False) -> Element:
    field = input(
        type="search", name=name, value=value, placeholder=placeholder, aria_label=placeholder, data_focuses=focuses
    )
    return label(".search")[icon("search"), field]


def choices(name: str, options: Iterable[tuple[str, str]], chosen: str, title: str) -> Element:
    """A row of radio buttons, each given as its value and its label."""
    radios = (
        label[input(type="radio", name=name, value=value, checked=value == chosen), span[text]]
        for value, text in options
    )
    return div(".choices", role="radiogroup", aria_label=title)[radios]


def option(
    name: str, value: str, title: str, about: str = "", *, kind: str = "radio", checked: bool = False
) -> Element:
    """A radio button or a checkbox, with a line on what it means."""
    field = input(type=kind, name=name, value=value, checked=checked)
    return label(".option")[field, span[span(".title")[printable(title)], about and span(".muted")[about]]]


def facts(pairs: Iterable[tuple[str, str]]) -> Element:
    return dl(".facts")[(div[dt[name], dd[printable(value)]] for name, value in pairs)]
