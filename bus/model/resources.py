"""What users add to a session, and what frontends are told of it. Nothing here is code that runs."""

from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.common.json_values import JsonObject

Kind = Literal["extensions", "skills", "prompts", "themes"]
Scope = Literal["flag", "project", "user", "bundled"]


class Resources(JsonStruct, frozen=True):
    """The extensions, skills, templates and themes that were named for a session, besides those it discovers."""

    extensions: tuple[str, ...] = ()  # absolute paths, or the names of bundled ones
    skills: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    themes: tuple[str, ...] = ()
    without: tuple[Kind | Literal["mcp"], ...] = ()  # these are not searched for
    flags: dict[str, str | bool] = {}  # for extensions
    trust: bool | None = None  # in the project; None leaves it to `trust.json`


class ExtensionSource(JsonStruct, frozen=True):
    """One extension: a file, a folder with an `__init__.py`, or the name of a bundled one."""

    path: str
    scope: Scope
    library: str | None = None  # the folder with its package's dependencies
    files: dict[str, str] = {}  # a project's code by path, since the project may be on another machine


class SlashCommand(JsonStruct, frozen=True):
    """An extension's command, a prompt template or a skill, as `/name` offers it."""

    name: str
    description: str
    source: Literal["extension", "prompt", "skill"]
    path: str
    scope: Scope
    argument_hint: str = ""


class Skill(JsonStruct, frozen=True):
    """A file of instructions that the model reads when it needs them."""

    name: str
    description: str
    path: str
    scope: Scope
    offered: bool = True  # to the model; the user can always ask for it


class Template(JsonStruct, frozen=True):
    """A prompt template."""

    entry: SlashCommand
    body: str


class Theme(JsonStruct, frozen=True):
    """A colour theme, as its file defines it."""

    name: str
    path: str
    colors: dict[str, str | int]  # by Pi's roles, with variables replaced
    appearance: str | None = None


class Shortcut(JsonStruct, frozen=True):
    """A key binding that an extension has registered."""

    key: str  # as in `ctrl+shift+p`; `Invoke(key)` runs it
    description: str


class ResourceSet(JsonStruct, frozen=True):
    """The resources that an executor has discovered. A project adds to them only if it is trusted."""

    needs_trust: tuple[str, ...] = ()  # the project's files and folders that need trust
    skills: tuple[Skill, ...] = ()
    templates: tuple[Template, ...] = ()
    themes: tuple[Theme, ...] = ()
    system_prompt: str = ""
    append_system_prompt: str = ""
    settings: JsonObject = {}  # these three are the project's
    mcp: JsonObject = {}
    extensions: tuple[ExtensionSource, ...] = ()
    manual: str = ""  # the folder with inspan's docs and examples
