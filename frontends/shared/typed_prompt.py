"""A stored prompt, as the user typed it."""

from inspan.common.prompt_markup import parse_skill_prompt


def collapse_skill(text: str) -> tuple[str, str]:
    """The prompt with `/skill:name` in place of an expanded skill, and that skill's text if there is one."""
    if skill := parse_skill_prompt(text):
        return skill.as_typed, skill.body
    return text, ""
