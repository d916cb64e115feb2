"""`/settings`. `SETTINGS` lists what it offers; each is saved in `settings.json` and takes effect at once."""

import asyncio
import json
from dataclasses import dataclass
from functools import reduce
from re import sub
from typing import NamedTuple, get_args

from inspan.bus.messages.commands import Reload
from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.conversation import THINKING_LEVELS
from inspan.bus.model.settings import DrainMode
from inspan.common.fuzzy import best_first
from inspan.frontends.client import actions, extensions
from inspan.frontends.shared.background import BackgroundWork
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.dialogs.base import CANCEL, CONFIRM, Option, Picker, option_picker
from inspan.frontends.tui.dialogs.manager import DialogManager
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import TreeFilter, UiSettings, read_preferences
from inspan.frontends.tui.render.lines import Span
from inspan.frontends.tui.render.theme import THEMES, theme_names
from inspan.frontends.tui.render.theme_manager import ThemeManager
from inspan.runtime.settings_files import read_settings


class Setting(NamedTuple):
    """A row of `/settings`: its dotted key, and the values that Enter goes through."""

    path: str
    help: str
    values: tuple[object, ...] = (True, False)


_EXTENSION = "extensions."  # before the name of a bundled one
SETTINGS = [
    Setting("theme", "Colours; `system` takes the terminal's", tuple(THEMES)),
    Setting("notify", "When a run ends or waits, and you are away", ("bell", "desktop", "off")),
    Setting("hideThinkingBlock", "Start with thinking folded"),
    Setting("quietStartup", "Leave out the hints at the top"),
    Setting("doubleEscapeAction", "What Esc twice opens", ("tree", "fork", "none")),
    Setting("treeFilterMode", "What /tree shows at first", get_args(TreeFilter)),
    Setting("defaultThinkingLevel", "For new sessions", THINKING_LEVELS),
    Setting("steeringMode", "How many steering messages enter a turn", get_args(DrainMode)),
    Setting("followUpMode", "How many follow-ups enter a turn", get_args(DrainMode)),
    Setting("toolExecution", "How a reply's calls are run", ("parallel", "sequential")),
    Setting("compaction.enabled", "Summarise when the context fills"),
    Setting("retry.enabled", "Ask again after a passing failure"),
    Setting("branchSummary.skipPrompt", "Never offer a summary in /tree"),
    Setting("images.autoResize", "Shrink images to the model's limits"),
    Setting("images.blockImages", "Send no images at all"),
    *(Setting(f"{_EXTENSION}{name}", bundled.summary, ("on", "off")) for name, bundled in BUNDLED.items()),
]


@dataclass(kw_only=True)
class SettingsActions:
    """`/settings`, `/theme` and `/reload`."""

    view: SessionView
    settings: UiSettings
    themes: ThemeManager
    notices: Notices
    dialogs: DialogManager
    background: BackgroundWork

    def __post_init__(self) -> None:
        self._switching = asyncio.Lock()

    async def edit(self) -> None:
        def draw(setting: Setting, _: int) -> list[Span]:
            value = json.dumps(values[setting.path]).strip('"')
            return [(f"{setting.path:26}", ""), (f"{value:15}", "accent"), (setting.help, "muted")]

        values = self._values()
        picker = Picker("Settings", lambda typed: best_first(typed, SETTINGS, lambda each: each.path), draw)
        picker.keys |= {CONFIRM: "change", CANCEL: "close"}
        while chosen := await self.dialogs.pick(picker):
            path = chosen.path
            choices = chosen.values
            index = choices.index(values[path]) if values[path] in choices else -1
            values[path] = choices[(index + 1) % len(choices)]
            picker.start = chosen.__eq__
            self.background.spawn(self._save(path, values[path]))

    async def choose_theme(self) -> None:
        options = [Option(name, value=name) for name in theme_names(self.view.session.catalog.themes)]
        picker = option_picker("Theme", options, current=self.themes.wanted)
        picker.on_move = lambda option: self.themes.apply_or_warn(option.value)
        chosen = await self.dialogs.pick(picker)
        try:
            if chosen:
                await self._save("theme", chosen.value)
        finally:
            self.themes.apply()

    async def reload(self) -> None:
        session = self.view.session
        self.settings.keymap = Keymap.read(self.view.connection.agent_dir)
        self._read_preferences()
        self.themes.apply_or_warn()
        if session.state.busy:
            await session.do(Reload())
            self.notices.warn("Read everything again but the extensions, which need the session to be idle.")
        else:
            await extensions.reload(session)
            self.notices.flash("Read settings, keys and resources again")

    async def _save(self, path: str, value: object) -> None:
        if path.startswith(_EXTENSION):
            async with self._switching:
                if problem := await extensions.switch(
                    self.view.session, path.removeprefix(_EXTENSION), on=value == "on"
                ):
                    self.notices.warn(problem)
            return
        await actions.save_setting(self.view.session, path, value)
        if path == "theme":
            self.themes.from_flag = None
        self._read_preferences()

    def _read_preferences(self) -> None:
        project = self.view.session.catalog.project_settings
        agent_dir = self.view.connection.agent_dir
        for mistake in self.settings.new_mistakes(agent_dir, project):
            self.notices.warn(mistake)
        self.settings.apply(read_preferences(agent_dir, project))

    def _values(self) -> dict[str, object]:
        shared = read_settings(self.view.connection.agent_dir)
        own = read_preferences(self.view.connection.agent_dir)
        values: dict[str, object] = {
            _EXTENSION + name: extensions.switch_state(self.view.session, name) for name in BUNDLED
        }
        for path in (each.path for each in SETTINGS if each.path not in values):
            parts = sub("([A-Z])", r"_\1", path).lower().split(".")
            values[path] = reduce(getattr, parts, own if hasattr(own, parts[0]) else shared)
        return values
