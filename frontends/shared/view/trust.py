"""The question whether a project may have its own settings, skills and extensions loaded."""

import os
from typing import Literal

from inspan.bus.model.placement import PinnedFolder
from inspan.bus.model.questions import Question
from inspan.frontends.client.session import Session
from inspan.frontends.shared.formatting import short_path

Decision = tuple[bool, Literal["folder", "parent", "session"]]
_RISK = "They can run any code with your rights. Trust only a project whose authors you trust."


def trust_question(session: Session) -> tuple[Question, dict[str, Decision]]:
    """The question, and for each of its options the arguments of `extensions.decide_trust`."""
    config = session.state.config
    guarded = session.catalog.undecided
    decisions: dict[str, Decision] = {
        "Trust this folder": (True, "folder"),
        f"Trust everything in {short_path(os.path.dirname(config.cwd))}": (True, "parent"),
        "Trust it for this session only": (True, "session"),
        "Do not trust it": (False, "folder"),
    }
    if isinstance(config.placement, PinnedFolder) or session.connection.is_remote:
        # `trust.json` speaks of this machine's folders.
        decisions = {"Trust it for this session": (True, "session"), "Do not trust it": (False, "session")}
    what = ", ".join(path.removeprefix(f"{session.state.folder}/") for path in guarded)
    about = f"has {what}" if what else "may have its own settings, skills and extensions"
    message = f"{short_path(session.state.folder)} {about}.\n{_RISK}"
    return Question(f"trust-{session.id}", "select", "Trust this project?", message, tuple(decisions)), decisions
