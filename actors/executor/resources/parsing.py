"""Reads one skill, template or theme. One that is broken raises InspanError, with what is wrong."""

import re
from pathlib import Path

from inspan.actors.executor.fs.files import open_regular
from inspan.actors.executor.resources.frontmatter import read_frontmatter
from inspan.actors.executor.truncation import size_in_words
from inspan.bus.codec import JsonStruct
from inspan.bus.model.resources import Scope, Skill, SlashCommand, Template, Theme
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import MAX_NESTING
from inspan.common.text import one_line, saved_text
from inspan.runtime.templates import split_frontmatter

_MAX_BYTES = 4 << 20


class _ThemeFile(JsonStruct, frozen=True):
    colors: dict[str, str | int]
    name: str = ""
    vars: dict[str, str | int] = {}
    appearance: str | None = None


def read_text(path: Path | str) -> str:
    with open_regular(str(path)) as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise InspanError(f"It is over the limit of {size_in_words(_MAX_BYTES)}.")
    return saved_text(data, "It")


def read_skill(path: Path, scope: Scope) -> Skill | None:
    """Reads a skill. A loose Markdown file without a description is no skill, and gives None."""
    fields = read_frontmatter(split_frontmatter(read_text(path))[0])
    own_folder = path.name.lower() == "skill.md"
    if not (description := fields.get("description")):
        if own_folder:
            raise InspanError("Its frontmatter has no description; add one.")
        return None
    name = "-".join((fields.get("name") or (path.parent.name if own_folder else path.stem)).split())
    offered = fields.get("disable-model-invocation", "").lower() not in ("true", "yes")
    return Skill(name, description, str(path), scope, offered)


def read_template(path: Path, scope: Scope) -> Template:
    frontmatter, body = split_frontmatter(read_text(path))
    fields = read_frontmatter(frontmatter)
    if not body:
        raise InspanError("It has no text.")
    description = fields.get("description") or one_line(body.partition("\n")[0], 60)
    hint = fields.get("argument-hint", "")
    return Template(SlashCommand(path.stem, description, "prompt", str(path), scope, hint), body)


def read_theme(path: Path, _scope: Scope) -> Theme:
    theme = read_config(path, _ThemeFile)
    colors = theme.colors
    for _ in range(min(len(theme.vars), MAX_NESTING)):  # a variable may name another
        colors = {role: theme.vars.get(str(value), value) for role, value in colors.items()}
    for role, value in colors.items():
        if not (0 <= value <= 255 if isinstance(value, int) else re.fullmatch(r"|#[\da-fA-F]{3,8}|ok\w+\(.*\)", value)):
            raise InspanError(f"Its {role} is {value!r}, which is neither a colour nor one of its vars.")
    return Theme(theme.name or path.stem, str(path), colors, theme.appearance)
