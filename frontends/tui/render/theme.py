"""What each role looks like. `system` uses the terminal's own palette, so it suits a light or a dark one."""

from collections.abc import Sequence
from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.strip import Strip

from inspan.bus.model.resources import Theme as ThemeFile
from inspan.common.errors import InspanError
from inspan.frontends.tui.render.lines import Line, width_of
from inspan.frontends.tui.render.theme_files import styles_of

_SYSTEM = {"red": "red", "green": "green", "yellow": "yellow", "blue": "blue", "purple": "magenta", "cyan": "cyan"}
THEMES: dict[str, dict[str, str]] = {
    "system": _SYSTEM,
    "dark": {
        "background": "#16181d",
        "foreground": "#d5d9e0",
        "red": "#ef7b82",
        "green": "#8fcb8b",
        "yellow": "#e2bf78",
        "blue": "#7cb0f2",
        "purple": "#c59af0",
        "cyan": "#6cc7cf",
    },
    "light": {
        "background": "#fcfcfa",
        "foreground": "#24292f",
        "red": "#c0252f",
        "green": "#1c7431",
        "yellow": "#8f6200",
        "blue": "#1a5fc4",
        "purple": "#7c3fc4",
        "cyan": "#0d7380",
    },
}
_ROLES = {
    **{name: name for name in ("bold", "italic", "underline", "strike")},
    "accent": "{blue}",
    "error": "{red}",
    "success": "{green}",
    "warning": "{yellow}",
    "shell": "{purple}",
    "muted": "{muted}",
    "rule": "{faint}",
    "thinking": "italic {muted}",
    "selected": "reverse",
    "heading": "bold {blue}",
    "code": "{cyan}",
    "link": "underline {blue}",
    "match": "reverse {yellow}",
    "keyword": "{purple}",
    "string": "{green}",
    "number": "{yellow}",
    "name": "{blue}",
    "type": "{cyan}",
    "level-off": "{faint}",
    "level-minimal": "{muted}",
    "level-low": "{cyan}",
    "level-medium": "{blue}",
    "level-high": "{purple}",
    "level-xhigh": "{red}",
    "level-max": "bold {red}",
    "band": "{band}",
    "added": "{added}",
    "removed": "{removed}",
    "gained": "{gained}",
    "lost": "{lost}",
}
_PLAIN = {  # greys and tints can only be mixed for a known background
    "muted": "dim",
    "faint": "dim",
    "band": "bold",
    "added": "{green}",
    "removed": "{red}",
    "gained": "bold underline",
    "lost": "bold underline",
}


class Theme:
    """The style of each role."""

    def __init__(
        self, name: str, background: str | None = None, *, tints: bool = True, file_styles: dict[str, str] | None = None
    ) -> None:
        """`background` is the terminal's, if it has told us. `tints` need more than 256 colours.

        `file_styles` has the styles of a theme file, which stand on the terminal's background.
        """
        colours = THEMES.get(name, _SYSTEM) if file_styles is None else _SYSTEM
        self.name = name
        self.background = colours.get("background")
        self.foreground = colours.get("foreground")
        known_background = self.background or background
        self._has_tints = bool(known_background and tints)
        shades = _PLAIN | (_blended_styles(known_background, tints) if known_background else {})
        styles = (style.format(**shades, **colours).format(**colours) for style in _ROLES.values())
        self._roles = dict(zip(_ROLES, map(Style.parse, styles), strict=True))
        self._roles |= {role: Style.parse(style) for role, style in (file_styles or {}).items()}
        self._plain = Style(color=self.foreground or "default", bgcolor=self.background or "default") + self._roles.get(
            ""
        )
        self.style = lru_cache(maxsize=1024)(self._style)

    def paint(self, line: Line, width: int) -> Strip:
        segments = [Segment(text, self.style(f"{line.fill} {role}")) for text, role in line.spans]
        spare = width - width_of(line.spans)
        if spare < 0:
            return Strip(segments).crop(0, width)
        return Strip([*segments, Segment(" " * spare, self.style(line.fill))], width)

    def _style(self, roles: str) -> Style:
        # Without a tint, red and green text is all that tells removed from added, so it goes over syntax colours.
        names = sorted(roles.split(), key=lambda role: not self._has_tints and role in ("added", "removed"))
        return sum((self._roles[role] for role in names if role in self._roles), self._plain)


def find_theme(wanted: str, files: Sequence[ThemeFile], background: str | None, *, tints: bool) -> Theme:
    """The built-in theme or theme file of that name. `a/b` is `a` in a light terminal and `b` in any other."""
    light, _, dark = wanted.partition("/")
    is_light = background and Color.parse(background).brightness > 0.5
    name = dark if dark and not is_light else light
    if file := next((each for each in files if each.name.lower() == name.lower()), None):
        return Theme(name, background, tints=tints, file_styles=styles_of(file))
    if name.lower() not in THEMES:
        raise InspanError(f"There is no theme {name!r}; there are {', '.join(theme_names(files))}.")
    return Theme(name.lower(), background, tints=tints)


def theme_names(files: Sequence[ThemeFile]) -> list[str]:
    return list(dict.fromkeys((*THEMES, *(each.name for each in files))))


def _blended_styles(background: str, tints: bool) -> dict[str, str]:
    """Greys and tints, mixed from a known background."""
    base = Color.parse(background)
    contrast = base.get_contrast_text(1)
    green = Color(46, 180, 80)
    red = Color(240, 70, 70)
    fills = {"band": (contrast, 0.07)}
    if tints:
        fills |= {"added": (green, 0.14), "removed": (red, 0.14), "gained": (green, 0.36), "lost": (red, 0.36)}
    greys = {"muted": base.blend(contrast, 0.56).hex, "faint": base.blend(contrast, 0.25).hex}
    return greys | {role: f"on {base.blend(*mix).hex}" for role, mix in fills.items()}
