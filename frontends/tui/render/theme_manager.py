"""Which theme is in use."""

from collections.abc import Callable
from dataclasses import dataclass

from inspan.common.errors import InspanError
from inspan.frontends.shared.view.session_view import SessionView
from inspan.frontends.tui.notices import Notices
from inspan.frontends.tui.preferences import UiSettings
from inspan.frontends.tui.render.theme import Theme, find_theme


@dataclass(kw_only=True)
class ThemeManager:
    """Finds the theme that the user wants, or falls back on `system`, and has the widgets painted with it."""

    view: SessionView
    settings: UiSettings
    notices: Notices
    paint: Callable[[Theme], None]
    truecolor: bool
    from_flag: str | None  # `--use-theme`, which goes before the setting
    background: str | None = None  # the terminal's, once it has told us
    _reported: str = ""

    def __post_init__(self) -> None:
        self.current: Theme | None = None

    @property
    def for_scrollback(self) -> Theme:
        """The theme in use, unless it has a background of its own, which would not match the terminal's."""
        if self.current and not self.current.background:
            return self.current
        return Theme("system", self.background, tints=self.truecolor)

    @property
    def wanted(self) -> str:
        return self.from_flag or self.settings.preferences.theme

    def apply(self, name: str | None = None) -> str:
        """Applies a theme, by default the wanted one. Returns why that could not be done, if it could not."""
        problem = ""
        files = self.view.session.catalog.themes
        try:
            theme = find_theme(name or self.wanted, files, self.background, tints=self.truecolor)
        except InspanError as error:
            theme = Theme("system", self.background, tints=self.truecolor)
            problem = str(error)
        self.current = theme
        self.paint(theme)
        return problem

    def apply_or_warn(self, name: str | None = None) -> None:
        """Like `apply`, and reports a new problem in the transcript."""
        problem = self.apply(name)
        if problem and problem != self._reported:
            self._reported = problem
            self.notices.warn(problem)
