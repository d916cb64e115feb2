"""Every action that a key can have, and `keybindings.json`, which gives actions other keys."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from inspan.bus.model.resources import Shortcut
from inspan.common.agent_dir import AgentDir
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.tui.input.pi_actions import action_id


class KeyAction(NamedTuple):
    """Something that a key can do, with its standard keys.

    Dialogs and the editor know their own actions by id; `actions.command_handlers` has the handlers of the rest.
    """

    keys: str  # with spaces between
    help: str
    command: str = ""  # the slash command that it runs, if it is one


ACTIONS: dict[str, KeyAction] = {
    "tui.input.submit": KeyAction("enter", "Send, or steer a busy agent"),
    "app.message.followUp": KeyAction("alt+enter ctrl+q", "Queue a follow-up"),
    "app.message.dequeue": KeyAction("alt+up", "Take queued messages back"),
    "app.interrupt": KeyAction("escape", "Stop the agent; twice opens the tree"),
    "app.clear": KeyAction("ctrl+c", "Clear the editor; twice quits"),
    "app.exit": KeyAction("ctrl+d", "Quit, if the editor is empty", command="quit"),
    "app.question.focus": KeyAction("f3 alt+a", "Turn to an open question, and keep the draft"),
    "app.suspend": KeyAction("ctrl+z", "Suspend"),
    "app.palette": KeyAction("f1 alt+p", "Open the command palette", command="help"),
    "app.board": KeyAction("f2 alt+s", "Show the board of tasks", command="board"),
    "app.fleet": KeyAction("", "Show every session and actor", command="fleet"),
    "app.model.select": KeyAction("ctrl+l", "Choose a model", command="model"),
    "app.session.new": KeyAction("", "Start a new session", command="new"),
    "app.session.resume": KeyAction("", "Go to another session", command="resume"),
    "app.session.tree": KeyAction("", "Show the session's tree", command="tree"),
    "app.session.fork": KeyAction("", "Fork the session", command="fork"),
    "app.model.cycleForward": KeyAction("ctrl+p", "Next model"),
    "app.model.cycleBackward": KeyAction("ctrl+shift+p", "Previous model"),
    "app.mode.cycle": KeyAction("alt+m f4", "Next permission mode: plan, ask, accept edits, allow all"),
    "app.thinking.cycle": KeyAction("shift+tab", "Next thinking level"),
    "app.thinking.toggle": KeyAction("ctrl+t", "Fold or unfold thinking"),
    "app.tools.expand": KeyAction("ctrl+o", "Unfold or fold tool output"),
    "app.editor.external": KeyAction("ctrl+g", "Write in an external editor"),
    "app.clipboard.pasteImage": KeyAction("ctrl+v", "Paste an image or text"),
    "app.message.copy": KeyAction("ctrl+x", "Copy the last answer", command="copy"),
    "app.transcript.search": KeyAction("ctrl+r ctrl+shift+f", "Search the transcript", command="search"),
    "app.transcript.pageUp": KeyAction("pageup", "Scroll up"),
    "app.transcript.pageDown": KeyAction("pagedown", "Scroll down"),
    "app.transcript.top": KeyAction("ctrl+home", "Go to the start"),
    "app.transcript.bottom": KeyAction("ctrl+end", "Go to the end"),
    "app.transcript.previousPrompt": KeyAction("ctrl+up", "Go to the previous prompt"),
    "app.transcript.nextPrompt": KeyAction("ctrl+down", "Go to the next prompt"),
    "tui.input.newLine": KeyAction("shift+enter ctrl+j", "New line"),
    "tui.input.tab": KeyAction("tab", "Complete a command or path"),
    "tui.editor.cursorUp": KeyAction("up", "Up, or an earlier prompt"),
    "tui.editor.cursorDown": KeyAction("down", "Down, or a later prompt"),
    "tui.editor.cursorLeft": KeyAction("left ctrl+b", "Left"),
    "tui.editor.cursorRight": KeyAction("right ctrl+f", "Right"),
    "tui.editor.cursorWordLeft": KeyAction("alt+b alt+left ctrl+left", "A word left"),
    "tui.editor.cursorWordRight": KeyAction("alt+f alt+right ctrl+right", "A word right"),
    "tui.editor.cursorLineStart": KeyAction("ctrl+a home", "To the start of the line"),
    "tui.editor.cursorLineEnd": KeyAction("ctrl+e end", "To the end of the line"),
    "tui.editor.selectLeft": KeyAction("shift+left", "Select to the left"),
    "tui.editor.selectRight": KeyAction("shift+right", "Select to the right"),
    "tui.editor.deleteCharBackward": KeyAction("backspace shift+backspace", "Delete to the left"),
    "tui.editor.deleteCharForward": KeyAction("delete ctrl+d", "Delete to the right"),
    "tui.editor.deleteWordBackward": KeyAction("ctrl+w alt+backspace ctrl+backspace", "Cut a word to the left"),
    "tui.editor.deleteWordForward": KeyAction("alt+d alt+delete", "Cut a word to the right"),
    "tui.editor.deleteToLineStart": KeyAction("ctrl+u", "Cut to the start of the line"),
    "tui.editor.deleteToLineEnd": KeyAction("ctrl+k", "Cut to the end of the line"),
    "tui.editor.yank": KeyAction("ctrl+y", "Put back what was cut"),
    "tui.editor.yankPop": KeyAction("alt+y", "Put back an earlier cut instead"),
    "tui.editor.undo": KeyAction("ctrl+- ctrl+_", "Undo"),
    "tui.select.up": KeyAction("up ctrl+p", "In a list: up"),
    "tui.select.down": KeyAction("down ctrl+n", "In a list: down"),
    "tui.select.pageUp": KeyAction("pageup", "In a list: a page up"),
    "tui.select.pageDown": KeyAction("pagedown", "In a list: a page down"),
    "tui.select.confirm": KeyAction("enter", "In a list: choose"),
    "tui.select.cancel": KeyAction("escape ctrl+c", "In a list: close"),
    "app.models.save": KeyAction("ctrl+s", "In /model: choose, and make it the default"),
    "app.session.toggleScope": KeyAction("tab", "In /resume: this folder, or all"),
    "app.session.rename": KeyAction("ctrl+r", "In /resume: rename"),
    "app.session.delete": KeyAction("ctrl+d", "In /resume: delete"),
    "app.session.stop": KeyAction("ctrl+x", "In /fleet: stop the session's run"),
    "app.tree.filter.cycleForward": KeyAction("ctrl+o tab", "In /tree: the next filter"),
    "app.tree.fold": KeyAction("ctrl+t", "In /tree: fold or unfold what follows an entry"),
    "app.models.toggle": KeyAction("tab", "In /scoped-models: take a model in or out"),
    "app.tree.editLabel": KeyAction("ctrl+l", "In /tree: label an entry"),
    "app.screen.up": KeyAction("k", "On the board and in a review: up"),
    "app.screen.down": KeyAction("j", "On the board and in a review: down"),
    "app.screen.first": KeyAction("home", "On the board and in a review: to the start"),
    "app.screen.last": KeyAction("end", "On the board and in a review: to the end"),
    "app.screen.close": KeyAction("q", "On the board and in a review: back"),
    "app.screen.left": KeyAction("left h", "In a comparison: the previous task"),
    "app.screen.right": KeyAction("right l", "In a comparison: the next task"),
    "app.board.new": KeyAction("n", "On the board: start a task"),
    "app.board.filter": KeyAction("/", "On the board: filter the tasks"),
    "app.board.home": KeyAction("backspace", "On the board: return to the session that you left for a task"),
    "app.task.answer": KeyAction("y", "On the board: answer a task's question"),
    "app.task.review": KeyAction("v", "On the board: review a task's changes"),
    "app.task.compare": KeyAction("b", "On the board: compare the tasks of a best-of"),
    "app.task.apply": KeyAction("a", "On the board: apply a task's changes"),
    "app.task.commit": KeyAction("c", "On the board: apply a task's changes and commit them"),
    "app.task.resolve": KeyAction("r", "On the board: have a task resolve its merge conflict"),
    "app.task.message": KeyAction("m", "On the board: steer a task, or send it a message"),
    "app.task.stop": KeyAction("s", "On the board: stop a task"),
    "app.task.resume": KeyAction("g", "On the board: go on with a paused or failed task"),
    "app.task.attach": KeyAction("o", "On the board: open a task's conversation"),
    "app.task.discard": KeyAction("d", "On the board: discard a task"),
    "app.review.send": KeyAction("s", "In a review: send the comments"),
    "app.review.nextFile": KeyAction("tab ]", "In a review: the next file"),
    "app.review.previousFile": KeyAction("shift+tab [", "In a review: the previous file"),
}
_TWICE_SECONDS = 0.6
_ALIASES = {"esc": "escape", "return": "enter", "minus": "-", "underscore": "_", "control": "ctrl", "option": "alt"}
_KEY = r"(?i)\s*((ctrl|control|shift|alt|option|super|meta|hyper)\+)*(\w+|\S)\s*"
_SIGN_NAMES = {"/": "slash", "\\": "backslash", "@": "at"}  # where Textual does not use Unicode's


class Keymap:
    """Which actions each key stands for."""

    def __init__(self, rebound: Mapping[str, object], mistakes: Sequence[str] = ()) -> None:
        """`rebound` is what `keybindings.json` says. A key given to an action there means it before any other."""
        self.mistakes = list(mistakes)  # a sentence for each
        self.unknown: list[str] = []  # the ids that no action has
        own: dict[str, list[str]] = {}
        for written, given in rebound.items():
            name = action_id(written, ACTIONS)
            if name is None:
                self.unknown += [] if written == "$schema" else [written]
            elif (name == written or name not in rebound) and (usable := self._usable(written, given)) is not None:
                own[name] = usable
        standard = {name: action.keys.split() for name, action in ACTIONS.items() if name not in own}
        self.keys = {name: list(map(_normalise, keys)) for name, keys in (own | standard).items()}
        self._rebound_keys = {key for name in own for key in self.keys[name]}
        self._actions: dict[str, list[str]] = {}
        for name, keys in self.keys.items():
            for key in keys:
                self._actions.setdefault(key, []).append(name)

    @classmethod
    def read(cls, agent_dir: AgentDir) -> Self:
        """Never fails: a file that cannot be read leaves the standard keys, and is named in `mistakes`."""
        try:
            return cls(read_config(agent_dir.path / "keybindings.json", JsonObject))
        except InspanError as error:
            return cls({}, [str(error)])

    def _usable(self, action: str, given: object) -> list[str] | None:
        """The keys among those given for an action. If they are all mistakes, None: it keeps its own."""
        listed = given if isinstance(given, list) else [] if given in (None, False, "") else [given]
        keys = [key for key in listed if isinstance(key, str) and re.fullmatch(_KEY, key)]
        for wrong in (key for key in listed if key not in keys):
            self.mistakes.append(f'keybindings.json: {wrong!r} was skipped for {action}; write a key as "ctrl+s".')
        return None if listed and not keys else keys

    def actions(self, key: str) -> list[str]:
        return self._actions.get(_normalise(key), [])

    def shortcut(self, key: str, offered: Iterable[Shortcut]) -> Shortcut | None:
        """The extension's shortcut for a key. It goes before a standard key, but not before a rebound one."""
        key = _normalise(key)
        if key in self._rebound_keys:
            return None
        return next((each for each in offered if _normalise(each.key) == key), None)

    def name(self, action: str) -> str:
        """The action's first key, or nothing if it has none."""
        key = next(iter(self.keys[action]), "")
        return "/" if key == "slash" else key.replace("escape", "esc")


class KeyHistory:
    """When the latest key was pressed, and whether that was twice in a row."""

    def __init__(self) -> None:
        self.pressed_at = 0.0
        self.repeated = False
        self._last_key = ""

    def record(self, key: str) -> None:
        now = time.monotonic()
        self.repeated = key == self._last_key and now - self.pressed_at < _TWICE_SECONDS
        self._last_key = "" if self.repeated else key
        self.pressed_at = now


def _normalise(key: str) -> str:
    *modifiers, name = (_ALIASES.get(part, part) for part in re.split(r"\+(?=.)", key.strip().lower()))
    if len(name) == 1 and name.isascii() and not name.isalnum() and name not in "-_":
        from unicodedata import name as unicode_name

        name = _SIGN_NAMES.get(name) or unicode_name(name, "").lower().replace(" ", "_")
    return "+".join((*sorted(modifiers), name))
