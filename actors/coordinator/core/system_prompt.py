"""The system prompt, section by section."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import PurePosixPath

from inspan.bus.codec import encode
from inspan.bus.messages.workspace_queries import Discovery
from inspan.bus.model.config import Config
from inspan.bus.model.models import Model
from inspan.bus.model.placement import Sandbox, SharedCopy, SyncedCopy
from inspan.bus.model.resources import Skill
from inspan.bus.model.tools import Tool

_ROLE = "You are a coding agent working in the user's project through inspan."
_METHOD = (
    "Do each task yourself, with tool calls: read the files, change them, and check that the change works. "
    "Look things up instead of guessing what a file holds or a command prints."
)
_SEARCH_BY_SHELL = "Search and list files with bash (rg, find, ls)"
_MANUAL = "Only if asked about inspan itself, or for an extension to it, read its manual in {0}/docs"
_SKILLS = (
    "A skill is a file of instructions for one kind of task. When the task fits a description below, "
    "read that file first and follow it. Its relative paths start at its own folder."
)
_COPY = (
    "You work in {copy}, a copy of the user's checkout {original}. A path under the latter means the same file in "
    "the copy: never change or run the original. Your changes and commits go back to the user, who reviews and applies "
    "them. Uncommitted changes that you find are the user's own, so leave them in place. Files that git ignores, such "
    "as build output and node_modules, may be missing, and are not applied. Submodules are plain folders here. "
    "Other copies run beside yours, so give servers the ports in $INSPAN_PORTS."
)
_OUTPUT = (
    "A program reads your final answer. Do the work first, with tools as usual. Then answer with one JSON value that "
    "fits this JSON Schema, and nothing else:\n"
)
_HABITS = ("Report only what your tool calls did and showed", "Keep answers short")


def sections(
    config: Config, folder: str, model: Model, tools: Sequence[Tool], discovery: Discovery, custom: dict[str, str]
) -> dict[str, str]:
    """The prompt's sections by name. `folder` is where the tools run, which for a copy is not the session's own."""
    original, copy = _original_and_copy(config, folder)
    names = {tool.name for tool in tools}
    found = discovery.resources
    preamble = config.system_prompt or found.system_prompt
    can_read = bool(names & {"read", "bash"})
    search = [_SEARCH_BY_SHELL] if "bash" in names and not names & {"grep", "find", "ls"} else []
    standard = {
        "rules": _bullets((*search, *(line for tool in tools for line in tool.guidelines), *_HABITS)),
        "docs": _MANUAL.format(found.manual) if found.manual and can_read else "",
    }
    bodies = {
        **({} if preamble else standard),
        "addendum": "\n\n".join(config.append_system_prompt) or found.append_system_prompt,
        "project_context": "\n\n".join(
            f'<project_instructions path="{escape(_moved(file.path, original, copy))}">\n'
            f"{file.text.strip()}\n</project_instructions>"
            for file in discovery.instructions
        ),
        "skills": _skills([skill for skill in found.skills if skill.offered and can_read]),
        "model": f"{model.name} ({model.ref})",
        "sandbox": _sandbox(config.sandbox) if config.sandbox else "",
        "workspace": _COPY.format(original=original, copy=copy) if original != copy else "",
        "output_schema": _OUTPUT + encode(config.output_schema.schema).decode() if config.output_schema else "",
        "cwd": folder,
        **custom,
    }
    role = f"{_ROLE} {_METHOD}" if tools else _ROLE
    return {"preamble": preamble or role} | {name: tagged(name, body) for name, body in bodies.items() if body}


def tagged(name: str, body: str) -> str:
    return f"<{name}>\n{body}\n</{name}>"


def _original_and_copy(config: Config, folder: str) -> tuple[PurePosixPath, PurePosixPath]:
    """The top of the user's checkout and of the session's copy. They are the same if it has no copy."""
    copy = PurePosixPath(folder)
    if isinstance(config.placement, SyncedCopy) and folder != config.cwd:
        return PurePosixPath(config.placement.origin), (copy, *copy.parents)[
            len(PurePosixPath(config.placement.subfolder).parts)
        ]
    return PurePosixPath(config.cwd if isinstance(config.placement, SharedCopy) else folder), copy


def _moved(path: str, original: PurePosixPath, copy: PurePosixPath) -> str:
    is_copied = original != copy and PurePosixPath(path).is_relative_to(original)
    return str(copy / PurePosixPath(path).relative_to(original)) if is_copied else path


def _sandbox(sandbox: Sandbox) -> str:
    network = "" if sandbox.network else " There is no network."
    return f"Your tools run in a sandbox. Only the working directory and /tmp can be written to.{network}"


def _skills(skills: Sequence[Skill]) -> str:
    listed = "".join(
        f"<skill><name>{escape(skill.name)}</name><description>{escape(skill.description, quote=False)}</description>"
        f"<location>{escape(skill.path, quote=False)}</location></skill>\n"
        for skill in skills
    )
    return f"{_SKILLS}\n<available_skills>\n{listed}</available_skills>" if listed else ""


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in dict.fromkeys(lines))
