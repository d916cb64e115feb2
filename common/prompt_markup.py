"""Writes and reads the elements in which a prompt carries an attached file or a skill. Pi's sessions have the same."""

import re
from typing import NamedTuple

from inspan.common.text import one_line

_SKILL = r'<skill name="([^"]*)" location="[^"]*">\n(.*?)\n</skill>\s*'


class SkillPrompt(NamedTuple):
    """The parts of a prompt that `/skill:name arguments` was expanded to."""

    name: str
    body: str
    arguments: str

    @property
    def as_typed(self) -> str:
        return f"/skill:{self.name} {self.arguments}".rstrip()


def file_element(path: str, text: str | None) -> str:
    """An attached file. An image has no `text`, as it is sent in a block of its own."""
    name = path.replace("&", "&amp;").replace('"', "&quot;").replace("<", "&lt;")
    body = "" if text is None else f"\n{text}\n"
    return f'<file name="{name}">{body}</file>'


def text_after_files(prompt: str) -> str:
    """What the user typed after the attached files, or the whole prompt if that is nothing."""
    return prompt.rpartition("</file>")[2].strip() or prompt


def prompt_line(prompt: str, width: int) -> str:
    """A prompt on one line, as it was typed: without its attached files, and with a skill as its command."""
    if prompt.startswith("<skill ") and (skill := parse_skill_prompt(prompt)):
        prompt = skill.as_typed
    return one_line(text_after_files(prompt), width)


def skill_prompt(name: str, path: str, body: str, arguments: str) -> str:
    """The prompt that `/skill:name arguments` expands to."""
    from html import escape  # slow to import

    return f'<skill name="{escape(name)}" location="{escape(path)}">\n{body}\n</skill>\n\n{arguments}'.rstrip()


def parse_skill_prompt(prompt: str) -> SkillPrompt | None:
    """Takes a `skill_prompt` apart. None for any other prompt."""
    found = re.match(_SKILL, prompt, re.DOTALL)
    return SkillPrompt(found[1], found[2], prompt[found.end() :]) if found else None
