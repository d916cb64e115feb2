"""The sidebar, with the main pages and the sessions that are open or recent. On a phone it is a tab bar."""

from collections.abc import Sequence

from htpy import Element, a, div, h2, span

from inspan.bus.model.tasks import Task
from inspan.frontends.shared.board.sections import Section
from inspan.frontends.web.frames import Part, part
from inspan.frontends.web.render.tasks import state_dot, title_of
from inspan.frontends.web.render.widgets import icon, session_address

_LISTED = 12  # in each section


def sidebar(sections: Sequence[Section], needing_user: int, can_act: bool) -> list[Part]:
    count = needing_user and span(".count", aria_label=f"{needing_user} for you")[needing_user]
    links = div(".places")[
        a(href="/", data_key="b")[icon("board"), span["Board"], count or None],
        a(href="/search", data_key="/")[icon("search"), span["Search"]],
        can_act and a(href="/new", data_key="n")[icon("plus"), span["New"]],
        a(href="/usage")[icon("usage"), span["Usage"]],
        a(href="/settings")[icon("settings"), span["Settings"]],
        a(href="/help", data_key="?", hidden=True)["Help"],
    ]
    parts = [part("brand", div(".brand")[icon("chevrons"), "inspan"]), part("places", links)]
    for section in sections:
        parts.append(part(section.title, h2[section.title]))
        parts += (part(task.id, _session_link(task)) for task in section.tasks[:_LISTED])
    return parts


def _session_link(task: Task) -> Element:
    return a(".session", href=session_address(task.id))[state_dot(task), span[title_of(task)]]
