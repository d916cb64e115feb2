"""Asking whether a project may have its own settings, skills and extensions loaded."""

import os
from typing import TYPE_CHECKING, Literal

from inspan.bus.places import Pinned
from inspan.bus.records import Question
from inspan.frontends.cli.tables import short_path
from inspan.frontends.client.extensions import decide_trust
from inspan.frontends.client.session import new_id

if TYPE_CHECKING:
    from inspan.frontends.tui.app import Inspan

Decision = tuple[bool, Literal["folder", "parent", "session"]]
_RISK = "They can run any code with your rights. Trust only a project whose authors you trust."


async def trust(app: "Inspan") -> None:
    session = app.seat.session
    config, guarded = session.state.config, session.menu.undecided
    decisions: dict[str, Decision] = {
        "Trust this folder": (True, "folder"),
        f"Trust everything in {short_path(os.path.dirname(config.cwd))}": (True, "parent"),
        "Trust it for this session only": (True, "session"),
        "Do not trust it": (False, "folder"),
    }
    if (
        isinstance(config.place, Pinned) or session.connection.is_remote
    ):  # `trust.json` speaks of this machine's folders
        decisions = {"Trust it for this session": (True, "session"), "Do not trust it": (False, "session")}
    what = ", ".join(path.removeprefix(f"{session.state.folder}/") for path in guarded)
    about = f"has {what}" if what else "may have its own settings, skills and extensions"
    message = f"{short_path(session.state.folder)} {about}.\n{_RISK}"
    answer = await app.questions.ask(Question(new_id(), "select", "Trust this project?", message, tuple(decisions)))
    if decision := decisions.get(str(answer)):
        await decide_trust(session, *decision)
        app.flash("The project is trusted" if decision[0] else "The project is not trusted")
    elif guarded and session is app.seat.session:
        app.say("The project's own files are not loaded; /trust asks again.")
