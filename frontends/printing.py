"""Print mode and JSON mode: send each message in turn, and wait for what comes of it."""

import os
from collections.abc import Callable, Sequence

from inspan.bus.commands import Presence
from inspan.bus.conversation import UserMessage
from inspan.bus.places import Travelling
from inspan.bus.records import JobEnded, Record, RetryScheduled, Warned
from inspan.bus.wire import encode
from inspan.frontends.client.follower import News
from inspan.frontends.client.outcome import Outcome
from inspan.frontends.client.session import Session
from inspan.frontends.terminal import show, warn, write
from inspan.store.ids import short_id

FAILED, PAUSED = 1, 3


async def converse(
    session: Session, messages: Sequence[UserMessage | None], *, as_json: bool, on_accepted: Callable[[], object]
) -> int:
    """Returns the exit status."""
    session.listeners.append(_json_printer(session) if as_json else lambda news: _report(session, news))
    report_loading(session)
    session.on_presence = _report_waiting
    session.attach("json" if as_json else "print", live=as_json)
    for message in messages:
        pending = await session.prompt(message)
        on_accepted()
        outcome = await pending
        if outcome.settled.aborted or outcome.settled.paused or (outcome.problem and not as_json):
            break
    if outcome.text and not as_json:
        show(outcome.text)
    if isinstance(place := session.state.config.place, Travelling) and place.latest != place.base and not as_json:
        warn(f"The changes are on the branch inspan/{session.state.branch_name}; see `inspan diff` and `inspan apply`.")
    if outcome.problem and (outcome.settled.paused or not as_json):
        warn(_explained(outcome, session))
        return PAUSED if outcome.settled.paused else FAILED
    return 0


def report_loading(session: Session) -> None:
    for warned in session.opened.warnings:
        warn(warned.message)
    if session.menu.undecided:
        warn("This project's own settings, skills and extensions were not loaded; use --approve, or `inspan trust`.")


def _explained(outcome: Outcome, session: Session) -> str:
    problem = " ".join((outcome.problem or "").split())
    nothing_to_resume = outcome.settled.aborted or not (outcome.reply or outcome.settled.paused or session.state.queue)
    if session.state.header.ephemeral or nothing_to_resume:
        return problem
    return f"{problem.removesuffix('.')}. To go on: inspan --session {short_id(session.id)} -p"


def _json_printer(session: Session) -> Callable[[News], None]:
    from inspan.frontends.client.projector import Projector, header

    def print_events(news: News) -> None:
        if found := projector.feed(news):
            write(b"".join(encode(event) + b"\n" for event in found))

    projector = Projector(session.state)
    write(encode(header(session.state)) + b"\n")
    return print_events


def _report(session: Session, news: News) -> None:
    match news.fact if isinstance(news, Record) and news.seq > session.opened.state.seq else None:
        case Warned(message) | JobEnded(error_message=str(message)):
            warn(message)
        case RetryScheduled() as retry if os.isatty(2):
            warn(f"{retry.error_message} Trying again in {retry.delay_ms / 1000:g} s.")


def _report_waiting(presence: Presence) -> None:
    if presence.waiting:
        warn(presence.waiting)
