"""Reads the frontmatter of a skill or template as people write it, which is often not quite YAML.

A value that YAML refuses or misreads is taken as the text that stands there: `Use when: asked`, `[file] [line]`, or
`Fixes #12`.
"""

import re
from functools import lru_cache

from inspan.actors.executor.truncation import size_in_words
from inspan.common.errors import InspanError
from inspan.common.text import well_formed

_MAX_CHARACTERS = 64 << 10
_ENTRY_START = r"(?m)^(?=[A-Za-z_][\w-]*[ \t]*:)"
_CUT_BY_COMMENT = r"[^\"'|>#].* #[^\s#]"


@lru_cache(maxsize=4096)
def read_frontmatter(frontmatter: str) -> dict[str, str]:
    """The text of each key, by the key in lower case."""
    if not frontmatter.strip():
        return {}
    if len(frontmatter) > _MAX_CHARACTERS:
        raise InspanError(f"Its frontmatter is over the limit of {size_in_words(_MAX_CHARACTERS)}.")
    frontmatter = frontmatter.replace("\xa0", " ")
    _, *entries = re.split(_ENTRY_START, frontmatter)
    whole = _yaml_texts(frontmatter)
    if whole is None and not entries:
        raise InspanError("Its frontmatter is not a list of `key: value` lines.")
    fields = whole or {}
    for entry in entries:
        name, _, rest = entry.partition(":")
        key = name.strip().lower()
        if whole is None:
            fields |= _yaml_texts(entry) or {}
        if key not in fields or (key == "description" and re.match(_CUT_BY_COMMENT, rest.strip())):
            fields[key] = _as_written(rest)
    return {key: well_formed(text.strip()) for key, text in fields.items()}


def _yaml_texts(text: str) -> dict[str, str] | None:
    """The keys of a YAML mapping that hold text. None if it is no mapping."""
    import yaml

    try:
        fields = yaml.load(text, yaml.BaseLoader) or {}  # every scalar stays text, so a skill may be called `no`
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    if not isinstance(fields, dict):
        return None
    return {name.lower(): value for name, value in fields.items() if isinstance(value, str)}


def _as_written(value: str) -> str:
    """A value's lines as one, without comment lines, the mark of a block, or quotes around it all."""
    text = " ".join(word for line in value.split("\n") if not line.startswith("#") for word in line.split())
    text = re.sub(r"^[|>][+-]? ", "", text)
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text)
