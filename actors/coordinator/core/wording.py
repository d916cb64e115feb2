"""The system prompt, section by section. It holds no date, so a provider's cache of it stays good."""

from collections.abc import Iterable, Sequence
from html import escape

from inspan.bus.models import Model
from inspan.bus.records import Config
from inspan.bus.tools import Surveyed, Tool

_ROLE = (
    "You are a software engineer working in the user's project through inspan, a coding agent for the terminal. "
    "Carry each task through to the end: look at the code, change it, and check that the change works."
)
_SEARCH_BY_SHELL = "Search and list files with bash (rg, find, ls)"
_HABITS = (
    "Say what you ran and what came of it; never report a check that you did not make",
    "Keep answers short, and give the path of each file that you mention",
)


def sections(config: Config, model: Model, tools: Sequence[Tool], surveyed: Surveyed) -> dict[str, str]:
    names = {tool.name for tool in tools}
    search = [_SEARCH_BY_SHELL] if "bash" in names and not names & {"grep", "find", "ls"} else []
    standard = {
        "tools": _bullets(f"{tool.name}: {tool.snippet}" for tool in tools if tool.snippet),
        "rules": _bullets((*search, *(line for tool in tools for line in tool.guidelines), *_HABITS)),
    }
    bodies = {
        **({} if config.system_prompt else standard),
        "addendum": "\n\n".join(config.append_system_prompt),
        "project_context": "\n\n".join(
            f'<project_instructions path="{escape(file.path)}">\n{file.text.strip()}\n</project_instructions>'
            for file in surveyed.instructions
        ),
        "model": f"{model.name} ({model.ref})",
        "cwd": config.cwd,
    }
    tagged = {name: f"<{name}>\n{body}\n</{name}>" for name, body in bodies.items() if body}
    return {"preamble": config.system_prompt or _ROLE, **tagged}


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in dict.fromkeys(lines))
