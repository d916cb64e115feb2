"""Builds a folder from a description of its files, and records one to see that it has not changed."""

import json
import os
from typing import NamedTuple


class Link(NamedTuple):
    """A symbolic link."""

    to: str


def build(root, files):
    """`files` has, by path, a text, a `Link`, or a value to write as JSON."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.to)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))


def recorded(root):
    """The bytes of each file and the text of each link, by path."""
    paths = [os.path.join(folder, name) for folder, folders, files in os.walk(root) for name in folders + files]
    return {path: os.readlink(path) if os.path.islink(path) else _content(path) for path in paths}


def _content(path):
    if os.path.isfile(path):
        with open(path, "rb") as file:
            return file.read()
    return None


def skill(name):
    return f"---\nname: {name}\ndescription: ABOUT-{name}.\n---\nDo it.\n"


def system_prompt(harness):
    return harness.model.requests[-1].texts("system")[0]


def tool_names(harness):
    return [tool["function"]["name"] for tool in harness.model.requests[-1].json.get("tools", ())]
