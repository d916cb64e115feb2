"""Going back with the files as well. What would change is shown first."""

from collections.abc import Sequence

from inspan.bus.errors import InspanError
from inspan.bus.rewinding import Restoration
from inspan.bus.text import one_line
from inspan.frontends.client import actions
from inspan.frontends.client import rewind as rewinding
from inspan.frontends.tui.app import Inspan
from inspan.frontends.tui.dialogs import CONFIRM, Option, Picker, has_words
from inspan.frontends.tui.draft import as_typed
from inspan.frontends.tui.figures import several
from inspan.frontends.tui.lines import MARGIN, Line, Span, indent, wrap
from inspan.frontends.tui.review import Review
from inspan.frontends.tui.transcript.diffs import draw_patch

_PROMPTS = 200
_UNDO = "undo"
_ACTION_ROLES = {"modify": "accent", "create": "success", "delete": "error"}


async def rewind(app: Inspan, word: str) -> None:
    session = app.seat.session
    require_quiet(app)
    if word.lower() == _UNDO:
        await _undo(app)
        return
    if word:
        raise InspanError("Use /rewind to choose a prompt, or /rewind undo.")
    options = [
        Option(one_line(as_typed(text)[0], 300) or "An image", value=id)
        for id, text in await rewinding.prompts(session, _PROMPTS)
    ]
    first = options[0] if options else None
    if rewinding.can_undo(session):
        options.insert(0, Option("↺ Undo the last rewind"))
    if not options:
        raise InspanError("The session has no prompts yet.")
    picker = Picker(
        "Rewind to before a prompt",
        lambda typed: [each for each in options if has_words(each.label, typed)],
        lambda option, _: [(option.label, "" if option.value else "accent")],
        start=lambda option: option is first,
        keys={CONFIRM: "preview"},
    )
    while chosen := await app.pick(picker):
        picker.start = chosen.__eq__
        if await (_go(app, chosen.value) if chosen.value else _undo(app)):
            return


def require_quiet(app: Inspan) -> None:
    if app.seat.session.state.run or app.seat.session.state.job:
        raise InspanError("The session is busy; stop it first, or use /fork.")


async def with_files(app: Inspan, entry: str, *, always_ask: bool = False) -> bool | None:
    """Whether the files are to go to that entry too. None if the person thinks better of going there."""
    try:
        planned = await rewinding.preview(app.seat.session, entry)
    except InspanError as error:  # the conversation can move even while the workspace is out of reach
        planned = Restoration(notes=(f"The files cannot be restored: {error}",))
    if not (always_ask or planned.files or planned.conflicts):
        return False
    both = Option("Conversation and files", f"Restores {several(len(planned.files), 'file')}; can be undone", "files")
    talk_only = Option("Conversation only", "The files stay as they are")
    chosen = await _review(app, "Rewind", planned, [both, talk_only] if planned.files else [talk_only])
    return None if chosen is None else chosen is both


async def _go(app: Inspan, entry: str) -> bool:
    if (files := await with_files(app, entry, always_ask=True)) is None:
        return False
    app.editor.suggest(await (await actions.navigate(app.seat.session, entry, files=files)) or "")
    return True


async def _undo(app: Inspan) -> bool:
    session, options = app.seat.session, [Option("Undo it", "The conversation and the files go back to before it")]
    if chosen := await _review(app, "Undo the last rewind", await rewinding.preview_undo(session), options):
        await rewinding.undo(session)
        app.editor.suggest("")
    return bool(chosen)


async def _review(app: Inspan, title: str, planned: Restoration, options: Sequence[Option]) -> Option | None:
    return await app.pick(Review(title, lambda width: _lines(planned, width), options))


def _lines(planned: Restoration, width: int) -> list[Line]:
    """What needs attention comes first."""
    rows: list[list[Span]] = [[(note, "warning")] for note in planned.notes]
    for path in planned.conflicts:
        rows.append([("conflict ", "warning"), (path, ""), ("  someone else changed it since; it is kept", "muted")])
    rows += ([(f"{each.action:9}", _ACTION_ROLES[each.action]), (each.path, "")] for each in planned.files)
    lines = [line for row in rows or [[("No file would change.", "muted")]] for line in wrap(row, width - 3)]
    return [*indent(lines, MARGIN), *draw_patch(planned.diff, width)]
