"""Print mode and JSON mode: send each message in turn, and wait for what comes of it."""

import os
from collections.abc import Callable, Sequence

from inspan.bus.codec import encode
from inspan.bus.messages.commands import Presence
from inspan.bus.model.conversation import UserMessage
from inspan.bus.model.placement import SyncedCopy
from inspan.bus.model.records import (
    CheckFinished,
    CheckStarted,
    JobEnded,
    Notified,
    Record,
    RetryScheduled,
    TimerStarted,
)
from inspan.common.ids import short_id
from inspan.frontends.client.follower import FeedItem
from inspan.frontends.client.outcome import Outcome
from inspan.frontends.client.session import Session
from inspan.frontends.shared.blocking import show, warn, write

FAILED = 1
PAUSED = 3


async def run_print(
    session: Session, messages: Sequence[UserMessage | None], *, as_json: bool, on_accepted: Callable[[], object]
) -> int:
    """Sends the messages, prints the last answer or every event, and returns the exit status."""
    session.listeners.append(_json_printer(session) if as_json else lambda item: _report(session, item))
    report_loading(session)
    session.on_presence = _report_waiting
    session.attach("json" if as_json else "print", live=as_json)
    for message in messages:
        pending = await session.prompt(message)
        on_accepted()
        outcome = await pending
        if outcome.settled.aborted or _is_failure(outcome, as_json):
            break
    if outcome.text and not as_json:
        show(outcome.text)
    elif outcome.text and outcome.output:
        write(encode({"type": "output", "value": outcome.output.value}) + b"\n")
    if isinstance(place := session.state.config.placement, SyncedCopy) and place.has_branch and not as_json:
        warn(f"The changes are on the branch inspan/{session.state.branch_name}; see `inspan diff` and `inspan apply`.")
    if _is_failure(outcome, as_json):
        warn(_with_resume_hint(outcome, session))
        return PAUSED if outcome.settled.paused else FAILED
    return 0


def _is_failure(outcome: Outcome, as_json: bool) -> bool:
    """In JSON mode a failed request is only an event. A pause, a failed check or missing output fails there too."""
    if outcome.output or not as_json:
        return outcome.problem is not None
    return bool(outcome.settled.paused or (outcome.check and not outcome.check.passed))


def report_loading(session: Session) -> None:
    """Prints the warnings from loading the session's settings and resources."""
    for notification in session.opened.warnings:
        warn(notification.message)
    if session.catalog.undecided:
        warn("This project's own settings, skills and extensions were not loaded; use --approve, or `inspan trust`.")


def _with_resume_hint(outcome: Outcome, session: Session) -> str:
    problem = " ".join((outcome.problem or "").split())
    nothing_to_resume = outcome.settled.aborted or not (outcome.reply or outcome.settled.paused or session.state.queue)
    if session.state.header.ephemeral or nothing_to_resume:
        return problem
    return f"{problem.removesuffix('.')}. To continue: inspan --session {short_id(session.id)} -p"


def _json_printer(session: Session) -> Callable[[FeedItem], None]:
    from inspan.frontends.client.projector import Projector, header_event

    def print_events(item: FeedItem) -> None:
        if found := projector.feed(item):
            write(b"".join(encode(event) + b"\n" for event in found))

    projector = Projector(session.state)
    write(encode(header_event(session.state)) + b"\n")
    return print_events


def _report(session: Session, item: FeedItem) -> None:
    match item.fact if isinstance(item, Record) and item.seq > session.opened.state.seq else None:
        case Notified(message) | JobEnded(error_message=str(message)):
            warn(message)
        case CheckFinished(result) if result and not result.passed:
            warn(f"Attempt {result.attempt} of the check {result.ending}:\n{result.output}".removesuffix(":\n"))
        case CheckStarted(command=command) if os.isatty(2):
            warn(f"Checking: {command}")
        case TimerStarted(until=until):
            from inspan.frontends.shared.task_text import describe_wake

            warn(f"The model is sleeping {describe_wake(until)}.")
        case RetryScheduled() as retry if os.isatty(2):
            warn(f"{retry.error_message} Trying again in {retry.delay_ms / 1000:g} s.")


def _report_waiting(presence: Presence) -> None:
    if presence.waiting:
        warn(presence.waiting)
