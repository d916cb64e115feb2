"""What each role looks like. `system` uses the terminal's own palette, so it suits a light or a dark one."""

from functools import lru_cache

from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.strip import Strip

from inspan.frontends.tui.lines import Line, width_of

_SYSTEM = {"red": "red", "green": "green", "yellow": "yellow", "blue": "blue", "purple": "magenta", "cyan": "cyan"}
THEMES: dict[str, dict[str, str]] = {
    "system": _SYSTEM,
    "dark": {
        "paper": "#16181d",
        "ink": "#d5d9e0",
        "red": "#ef7b82",
        "green": "#8fcb8b",
        "yellow": "#e2bf78",
        "blue": "#7cb0f2",
        "purple": "#c59af0",
        "cyan": "#6cc7cf",
    },
    "light": {
        "paper": "#fcfcfa",
        "ink": "#24292f",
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
    def __init__(self, name: str, background: str | None = None, *, tints: bool = True) -> None:
        """`background` is the terminal's, if it has told us. `tints` need more than 256 colours."""
        colours = THEMES.get(name, _SYSTEM)
        self.name, self.paper, self.ink = name, colours.get("paper"), colours.get("ink")
        shades = _PLAIN | (_mixed(known, tints) if (known := self.paper or background) else {})
        styles = (style.format(**shades, **colours).format(**colours) for style in _ROLES.values())
        self._roles = dict(zip(_ROLES, map(Style.parse, styles), strict=True))
        self._plain = Style(color=self.ink or "default", bgcolor=self.paper or "default")
        self.style = lru_cache(maxsize=1024)(self._style)

    def paint(self, line: Line, width: int) -> Strip:
        segments = [Segment(text, self.style(f"{line.fill} {role}")) for text, role in line.spans]
        spare = width - width_of(line.spans)
        if spare < 0:
            return Strip(segments).crop(0, width)
        return Strip([*segments, Segment(" " * spare, self.style(line.fill))], width)

    def _style(self, roles: str) -> Style:
        return sum((self._roles[role] for role in roles.split() if role in self._roles), self._plain)


def _mixed(background: str, tints: bool) -> dict[str, str]:
    paper = Color.parse(background)
    ink, green, red = paper.get_contrast_text(1), Color(46, 180, 80), Color(240, 70, 70)
    fills = {"band": (ink, 0.07)}
    if tints:
        fills |= {"added": (green, 0.14), "removed": (red, 0.14), "gained": (green, 0.36), "lost": (red, 0.36)}
    greys = {"muted": paper.blend(ink, 0.56).hex, "faint": paper.blend(ink, 0.25).hex}
    return greys | {role: f"on {paper.blend(*mix).hex}" for role, mix in fills.items()}
