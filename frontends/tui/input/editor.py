"""Where people type. The app hands it each key as an action, so keys can be rebound and never overtake each other."""

from collections.abc import Callable

from textual.widgets import TextArea
from textual.widgets.text_area import TextAreaTheme

from inspan.frontends.shared.typed_prompt import collapse_skill
from inspan.frontends.shared.view.attachments import MARKER, Attachments
from inspan.frontends.tui.render.theme import Theme

_MOVES: dict[str, Callable[[TextArea], object]] = {
    "tui.editor.cursorUp": TextArea.action_cursor_up,
    "tui.editor.cursorDown": TextArea.action_cursor_down,
    "tui.editor.cursorLeft": TextArea.action_cursor_left,
    "tui.editor.cursorRight": TextArea.action_cursor_right,
    "tui.editor.cursorWordLeft": TextArea.action_cursor_word_left,
    "tui.editor.cursorWordRight": TextArea.action_cursor_word_right,
    "tui.editor.cursorLineStart": TextArea.action_cursor_line_start,
    "tui.editor.cursorLineEnd": TextArea.action_cursor_line_end,
    "tui.editor.selectLeft": lambda area: area.action_cursor_left(select=True),
    "tui.editor.selectRight": lambda area: area.action_cursor_right(select=True),
    "tui.editor.deleteCharBackward": TextArea.action_delete_left,
    "tui.editor.deleteCharForward": TextArea.action_delete_right,
}
_CUTS: dict[str, Callable[[TextArea], tuple[int, int]]] = {  # from the cursor to here
    "tui.editor.deleteWordBackward": TextArea.get_cursor_word_left_location,
    "tui.editor.deleteWordForward": TextArea.get_cursor_word_right_location,
    "tui.editor.deleteToLineStart": lambda area: (
        area.get_cursor_left_location() if area.cursor_at_start_of_line else (area.cursor_location[0], 0)
    ),
    "tui.editor.deleteToLineEnd": lambda area: (
        area.get_cursor_right_location()
        if area.cursor_at_end_of_line
        else (area.cursor_location[0], len(area.document[area.cursor_location[0]]))
    ),
}


class TextField(TextArea, inherit_bindings=False):
    """A text area with Emacs-style editing, driven by actions instead of keys."""

    def __init__(self, id: str) -> None:
        super().__init__(id=id, highlight_cursor_line=False, compact=True)
        self.cursor_blink = self.match_cursor_bracket = False
        self._cuts: list[str] = []
        self._yanked: tuple[tuple[int, int], tuple[int, int]] | None = None

    @property
    def before_cursor(self) -> str:
        """The text of the cursor's line, up to the cursor."""
        row, column = self.cursor_location
        return self.document[row][:column]

    def apply_theme(self, theme: Theme) -> None:
        reverse = theme.style("selected")
        self.register_theme(TextAreaTheme(theme.name, theme.style(""), cursor_style=reverse, selection_style=reverse))
        self.theme = theme.name
        self.mutate_reactive(TextArea.theme)  # a file's colours may have changed under the same name

    def put(self, text: str, instead_of: int = 0) -> None:
        """Replaces the selection, or that many characters before the cursor."""
        row, column = self.cursor_location
        start, end = ((row, column - instead_of), (row, column)) if instead_of else self.selection
        self.replace(text, start, end, maintain_selection_offset=False)

    def set(self, text: str) -> None:
        self.history.checkpoint()
        self.replace(text, (0, 0), self.document.end, maintain_selection_offset=False)

    def act(self, action: str) -> bool:
        """Performs an editing action, and says whether it was one."""
        if action in _MOVES:
            _MOVES[action](self)
        elif action in _CUTS:
            cut = self.delete(*sorted((self.cursor_location, _CUTS[action](self)))).replaced_text
            self._cuts = [*self._cuts[-20:], cut] if cut else self._cuts
        elif action == "tui.editor.undo":
            self._undo()
        elif action in ("tui.editor.yank", "tui.editor.yankPop"):
            self._yank(earlier=action.endswith("Pop"))
        else:
            return False
        return True

    def _undo(self) -> None:
        if self.history.undo_stack:
            self.move_cursor((0, 0))  # Textual fails if the cursor is on a line that goes
            self.undo()

    def _yank(self, *, earlier: bool) -> None:
        start = end = self.cursor_location
        if earlier and self._yanked and self._yanked[1] == end:
            start = self._yanked[0]
            self._cuts.insert(0, self._cuts.pop())
        elif earlier or not self._cuts:
            return
        edit = self.replace(self._cuts[-1], start, end, maintain_selection_offset=False)
        self._yanked = start, edit.end_location


class Editor(TextField):
    """The prompt editor: a text field with attachments and a history."""

    def __init__(self, prompts: Callable[[], list[str]], on_history_end: Callable[[], None]) -> None:
        """`prompts` gives those of the session, which come before what was typed here.

        `on_history_end` is called when the user wants a still earlier one, and may answer with `extend_history`.
        """
        super().__init__("editor")
        self.attachments = Attachments()
        self.last_taken = ""
        self._prompts = prompts
        self._on_history_end = on_history_end
        self._other_prompts: list[str] = []  # of other sessions, latest first
        self._wanted_from: str | None = None  # the text in the editor when an earlier prompt was last missed
        self._typed: dict[str, str] = {}  # the whole text, to the text with its markers
        self._recalled: list[str] = []  # the draft, then ever earlier prompts
        self._depth = 0
        self._suggested = ""
        self._set_aside: str | None = None  # the draft, while the editor takes the answer to a question

    @property
    def draft(self) -> str:
        return self.text if self._set_aside is None else self._set_aside

    @property
    def is_answering(self) -> bool:
        return self._set_aside is not None

    @property
    def continues(self) -> bool:
        """Whether a backslash is before the cursor. Enter then makes a new line, for terminals with no key for one."""
        return self.before_cursor.endswith("\\")

    def begin_answer(self, text: str) -> None:
        """Sets the draft aside, and starts on the answer to a question."""
        self._set_aside = self.text
        self.set(self.attachments.held(text))

    def end_answer(self) -> None:
        """Brings the draft back. What was written meanwhile can be recalled."""
        if self._set_aside is not None:
            self.take()
            self.set(self._set_aside)
            self._set_aside = None

    def take(self) -> str:
        """Empties the editor and returns its text, which can be recalled."""
        text = self.last_taken = self.text
        self._depth = 0
        if text.strip():
            whole = self.attachments.opened(text)[0]
            self._typed.pop(whole, None)
            self._typed[whole] = text
        self.set("")
        return text

    def give_back(self, *texts: str) -> None:
        """Returns unsent texts to the editor, before whatever has been typed since."""
        draft = "\n\n".join(filter(None, (*texts, self.draft)))
        if self._set_aside is None:
            self.set(draft)
        else:
            self._set_aside = draft

    def suggest(self, text: str) -> None:
        """Offers a text as the draft. It replaces an untouched suggestion, and nothing that the user wrote."""
        if self.text == self._suggested and not self.is_answering:
            self.set("")
        self._suggested = self.attachments.held(collapse_skill(text)[0])
        self.give_back(self._suggested)

    def extend_history(self, prompts: list[str]) -> bool:
        """Adds earlier prompts and says whether any was new. Recalls the first, unless the user has gone on typing."""
        known = {*self._typed, *self._prompts(), *self._other_prompts}
        new = [text for text in dict.fromkeys(prompts) if text not in known]
        self._other_prompts += new
        self._recalled += new
        if new and self.text == self._wanted_from:
            self._recall(1)
        return bool(new)

    def act(self, action: str) -> bool:
        if action == "tui.input.newLine":
            self.put("\n")
        elif action == "tui.editor.cursorUp" and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._recall(1)
        elif (
            action == "tui.editor.cursorDown"
            and self._depth
            and self.navigator.is_last_wrapped_line(self.cursor_location)
        ):
            self._recall(-1)
        elif action == "tui.editor.deleteCharBackward" and self.selection.is_empty and (marker := self._marker()):
            self.put("", len(marker))
        else:
            return super().act(action)
        return True

    def _marker(self) -> str:
        return next((found for found in MARKER.findall(self.before_cursor) if self.before_cursor.endswith(found)), "")

    def _recall(self, step: int) -> None:
        if not self._depth:
            logged = dict.fromkeys((*reversed(self._prompts()), *self._other_prompts))
            earlier = (text for text in logged if text not in self._typed)
            self._recalled = ["", *reversed(self._typed.values()), *earlier]
        if self._depth + step < len(self._recalled):
            self._recalled[self._depth] = self.text
            self._depth += step
            self.set(self.attachments.held(self._recalled[self._depth]))
        else:
            self._wanted_from = self.text
            self._on_history_end()
