"""Reads and changes the JSON files that people edit by hand."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from inspan.bus.conversation import JsonObject
from inspan.bus.errors import InspanError
from inspan.bus.home import lock
from inspan.bus.text import well_formed

T = TypeVar("T")

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = _STRING + r"|//[^\n]*|/\*[\s\S]*?\*/"
_TRAILING_COMMA = _STRING + r"|,(?=\s*[\]}])"


def read_config(path: Path, shape: type[T]) -> T:
    """A missing or blank file reads as `{}`. Comments, trailing commas and a BOM are allowed."""
    try:
        return msgspec.convert(_parse(path), shape)
    except msgspec.ValidationError as error:
        raise InspanError(f"{path} has a wrong value: {error}. Correct it and try again.") from error


def update_config(path: Path, change: Callable[[JsonObject], object]) -> None:
    """Applies `change` to the file's current content, so concurrent writers keep each other's keys."""
    held = lock(path.with_name(f".{path.name}.lock"), wait=True)
    assert held is not None
    try:
        content = read_config(path, JsonObject)
        change(content)
        target = path.resolve()  # a link into a dotfiles repository stays a link
        draft = target.with_name(f".{target.name}.new")
        with open(draft, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(json.dumps(content, indent=2, ensure_ascii=False) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise InspanError(f"Cannot save {path}: {error.strerror}.") from error
    finally:
        os.close(held)


def _parse(path: Path) -> Any:
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InspanError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InspanError(f"{path} is not UTF-8 text; save it as UTF-8.") from error
    for pattern in (_COMMENT, _TRAILING_COMMA):  # blanked in place, so errors keep their line and column
        text = re.sub(pattern, lambda match: match[1] or re.sub(r"\S", " ", match[0]), text)
    try:
        return json.loads(well_formed(json.dumps(json.loads(text), ensure_ascii=False))) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise InspanError(
            f"{path} is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}. "
            "Correct it and try again."
        ) from error
