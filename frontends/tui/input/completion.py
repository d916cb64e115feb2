"""Completion of the word at the cursor: `/commands` and their arguments, `@files`, and paths after Tab."""

import asyncio
import re
from itertools import count

from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.slash_commands import available_commands
from inspan.frontends.shared.view.completion import (
    ARGUMENT,
    COMMAND,
    MENTION,
    Suggestion,
    suggest_arguments,
    suggest_commands,
    suggest_paths,
)
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import draw_list
from inspan.frontends.tui.input.editor import Editor
from inspan.frontends.tui.render.lines import Line

_PATH = re.compile(r'(?<!\S)"[^"]*\Z|[^\s!=]*\Z')
_SHOWN = 8


class Completion:
    """The list of suggestions under the editor."""

    def __init__(self, editor: Editor, view: SessionView, background: BackgroundWork) -> None:
        self._editor = editor
        self._view = view
        self._background = background
        self.suggestions: list[Suggestion] = []
        self._word = ""
        self._chosen = 0
        self._by_tab = False
        self._enter_accepts = True  # an argument is sent as typed, unless the user has moved to a suggestion
        self._choices: dict[str, list[str]] = {}  # by command, until the list closes
        self._search_lock = asyncio.Lock()
        self._searches = count(1)
        self._awaited_search: int | None = None  # the results of any other are dropped

    def lines(self, width: int) -> list[Line]:
        size = min(width // 3, max((len(suggestion.label) for suggestion in self.suggestions), default=0)) + 2

        def draw(suggestion: Suggestion, _: int) -> list[tuple[str, str]]:
            return [
                (f"{suggestion.label} ".ljust(size) if suggestion.help else suggestion.label, ""),
                (suggestion.help, "muted"),
            ]

        return draw_list(self.suggestions, self._chosen, _SHOWN, width, draw)

    def close(self) -> None:
        self.suggestions = []
        self._awaited_search = None
        self._by_tab = False
        self._choices = {}

    def follow(self) -> None:
        """Updates the suggestions after a change to the text."""
        before = self._editor.before_cursor
        if COMMAND.fullmatch(before) and before == self._editor.text:
            commands = {} if self._editor.is_answering else available_commands(self._view.session.catalog)
            self._show(before, suggest_commands(before, commands))
        elif mention := MENTION.search(before):
            self._search_paths(mention[0])
        elif self._by_tab and (path := _PATH.search(before)) and path[0]:
            self._search_paths(path[0])
        elif (argument := ARGUMENT.fullmatch(before)) and before == self._editor.text:
            self._search_arguments(argument[1], argument[2])
        else:
            self.close()

    def act(self, action: str) -> bool:
        """Handles an action, and says whether it is used up. Enter on a command or a whole path goes on to send."""
        before = self._editor.before_cursor
        current = bool(self.suggestions) and not self._awaited_search and before.endswith(self._word)
        if action == "tui.input.tab" and not current and (word := MENTION.search(before) or _PATH.search(before)):
            self._by_tab = True
            self._search_paths(word[0], eager=True)
        elif not self.suggestions or (action == "tui.input.submit" and not (current and self._enter_accepts)):
            return False
        elif action in ("tui.editor.cursorUp", "tui.editor.cursorDown"):
            self._chosen = (self._chosen + (1 if action.endswith("Down") else -1)) % len(self.suggestions)
            self._enter_accepts = True
        elif action == "app.interrupt":
            self.close()
        elif action in ("tui.input.tab", "tui.input.submit"):
            suggestion = self.suggestions[self._chosen]
            goes_on = action == "tui.input.submit" and (bool(suggestion.help) or suggestion.text.strip() == self._word)
            self._accept()
            return not goes_on
        else:
            return False
        return True

    def _search_paths(self, word: str, *, eager: bool = False) -> None:
        """Asks the workspace for paths. An `eager` search takes the best one if there is no doubt."""
        search = next(self._searches)
        is_mention = word.startswith("@")

        async def run() -> None:
            async with self._search_lock:  # one at a time, and none that typing has overtaken
                if self._awaited_search != search:
                    return
                paths = await suggest_paths(self._view, word)
            if self._awaited_search == search:
                self._show(word, paths)
                if eager and paths and (len(paths) == 1 or is_mention):
                    self._accept()

        self._word = word
        self._awaited_search = search
        self._background.spawn(run())

    def _search_arguments(self, command: str, word: str) -> None:
        search = next(self._searches)

        def show(choices: list[str]) -> None:
            self._show(word, suggest_arguments(word, choices))
            self._enter_accepts = False

        async def fetch() -> None:
            from inspan.frontends.shared.command_arguments import argument_choices

            async with self._search_lock:
                if self._awaited_search != search:
                    return
                choices = await argument_choices(self._view, command)
            if self._awaited_search == search:
                self._choices[command] = choices
                show(choices)

        if command in self._choices:
            show(self._choices[command])
        else:
            self.suggestions = []
            self._awaited_search = search
            self._background.spawn(fetch())

    def _show(self, word: str, suggestions: list[Suggestion]) -> None:
        self._enter_accepts = True
        self._word = word
        self.suggestions = suggestions
        self._chosen = 0
        self._awaited_search = None

    def _accept(self) -> None:
        self._editor.put(self.suggestions[self._chosen].text, len(self._word))
        self.close()
        self.follow()
