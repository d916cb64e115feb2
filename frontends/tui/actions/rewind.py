"""Going back with the files as well. What would change is shown first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inspan.bus.model.snapshots import FileChange, Restoration, Selection
from inspan.common.errors import InspanError
from inspan.common.fuzzy import has_words
from inspan.common.text import one_line, pluralise
from inspan.frontends.client import actions
from inspan.frontends.client import rewind as rewinding
from inspan.frontends.shared.typed_prompt import collapse_skill
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import CONFIRM, Option, Picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.dialogs.preview_picker import PreviewPicker
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.render.lines import MARGIN, Line, Span, indent, wrap
from inspan.frontends.tui.transcript.diffs import draw_patch

_PROMPTS = 200
_UNDO = "undo"
_ACTION_ROLES = {"modify": "accent", "create": "success", "delete": "error"}


class FileChoice(NamedTuple):
    """Whether a rewind restores files, and which of the uncertain ones."""

    files: bool
    include: Selection = Selection()


@dataclass(kw_only=True)
class RewindActions:
    """`/rewind`, and the choice of files that `/tree` shares with it."""

    view: SessionView
    dialogs: DialogManager
    editor: Editor

    async def rewind(self, word: str) -> None:
        session = self.view.session
        self.require_idle()
        if word.lower() == _UNDO:
            await self._undo()
            return
        if word:
            raise InspanError("Use /rewind to choose a prompt, or /rewind undo.")
        options = [
            Option(one_line(collapse_skill(text)[0], 300) or "An image", value=entry_id)
            for entry_id, text in await rewinding.prompts(session, _PROMPTS)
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
            start=lambda option: option == first,
            keys={CONFIRM: "preview"},
        )
        while chosen := await self.dialogs.pick(picker):
            picker.start = chosen.__eq__
            if await (self._rewind_to(chosen.value) if chosen.value else self._undo()):
                return

    def require_idle(self) -> None:
        if self.view.session.state.run or self.view.session.state.job:
            raise InspanError("The session is busy; stop it first, or use /fork.")

    async def ask_about_files(self, entry: str, *, always_ask: bool = False) -> FileChoice | None:
        """Asks whether the files are to go back to that entry too, and which. None if the user cancels."""
        planned = await rewinding.preview_or_note(self.view.session, entry)
        if not (always_ask or planned.files or planned.conflicts or planned.uncertain or planned.unrestored):
            return FileChoice(files=False)
        options = []
        if planned.files:
            restores = f"Restores {pluralise(len(planned.files), 'file')}; can be undone"
            options.append(Option("Conversation and files", restores, "files"))
        if planned.uncertain:
            options.append(
                Option("Choose among the uncertain files", "Say which of them the session changed", "choose")
            )
            options.append(
                Option("Conversation and all files", "Restores the uncertain ones too; can be undone", "all")
            )
        options.append(Option("Conversation only", "The files stay as they are"))
        while chosen := await self._choose_after_preview("Rewind", planned, options):
            if chosen.value != "choose":
                return FileChoice(files=bool(chosen.value), include=Selection(all=chosen.value == "all"))
            paths = await self._choose_uncertain(planned.uncertain)
            if paths is not None:
                return FileChoice(files=True, include=Selection(paths=paths))
        return None

    async def _choose_uncertain(self, changes: Sequence[FileChange]) -> tuple[str, ...] | None:
        """Lets the user tick files with Enter, until it is pressed on the first row."""
        ticked: set[str] = set()

        def draw(option: Option, _: int) -> list[Span]:
            if not option.value:
                return [(f"Rewind, with {len(ticked)} of these", "accent")]
            return [("[x] " if option.value in ticked else "[ ] ", "accent"), (option.label, "")]

        options = [Option("Rewind"), *(Option(each.label, value=each.path) for each in changes)]
        picker = Picker("Uncertain files to restore", lambda _: options, draw, searchable=False)
        picker.start = options[1].__eq__
        while chosen := await self.dialogs.pick(picker):
            if not chosen.value:
                return tuple(sorted(ticked))
            ticked ^= {chosen.value}
            picker.start = chosen.__eq__
        return None

    async def _rewind_to(self, entry: str) -> bool:
        choice = await self.ask_about_files(entry, always_ask=True)
        if choice is None:
            return False
        moved = await actions.navigate(self.view.session, entry, files=choice.files, include=choice.include)
        self.editor.suggest(await moved or "")
        return True

    async def _undo(self) -> bool:
        session = self.view.session
        planned = await rewinding.preview_undo(session)
        options = [Option("Undo it", "The conversation and the files go back to before it")]
        if chosen := await self._choose_after_preview("Undo the last rewind", planned, options):
            await rewinding.undo(session)
            self.editor.suggest("")
        return bool(chosen)

    async def _choose_after_preview(self, title: str, planned: Restoration, options: Sequence[Option]) -> Option | None:
        return await self.dialogs.pick(PreviewPicker(title, lambda width: _draw_restoration(planned, width), options))


def _draw_restoration(planned: Restoration, width: int) -> list[Line]:
    """What a rewind would do to the files, with what needs attention first."""
    rows: list[list[Span]] = [[(note, "warning")] for note in planned.notes]
    for path in planned.conflicts:
        rows.append([("conflict ", "warning"), (path, ""), ("  someone else changed it since; it is kept", "muted")])
    rows += ([("kept     ", "warning"), (each.path, ""), (f"  {each.reason}", "muted")] for each in planned.unrestored)
    rows += map(_change_row, planned.files)
    if planned.uncertain:
        rows.append([(f"Uncertain, as they {rewinding.WHY_UNCERTAIN}:", "warning")])
        rows += map(_change_row, planned.uncertain)
    lines = [line for row in rows or [[("No file would change.", "muted")]] for line in wrap(row, width - 3)]
    lines = [*indent(lines, MARGIN), *draw_patch(planned.diff, width)]
    if planned.uncertain_diff:
        lines += indent(wrap([("The uncertain files:", "warning")], width - 3), MARGIN)
        lines += draw_patch(planned.uncertain_diff, width)
    return lines


def _change_row(change: FileChange) -> list[Span]:
    return [(f"{change.action:9}", _ACTION_ROLES[change.action]), (change.path, "")]
