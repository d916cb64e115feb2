"""Reads and changes the JSON files that people edit by hand."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from inspan.common import jsonc
from inspan.common.errors import InspanError
from inspan.common.file_lock import holding_lock
from inspan.common.json_values import MAX_NESTING, JsonObject, is_too_deep
from inspan.common.text import saved_text, well_formed

T = TypeVar("T")
_MAX_BYTES = 4 << 20


def read_config(path: Path, shape: type[T]) -> T:
    """Reads a JSON file as `shape`.

    A missing or blank file reads as `{}`. Comments, trailing commas and a BOM are allowed.
    """
    return _parsed(path, _text_of(path), shape)


def update_config(path: Path, change: Callable[[JsonObject], object], *, private: bool = False) -> None:
    """Applies `change` to the file's current content, so concurrent writers keep each other's keys."""
    from inspan.common.atomic_write import replace_file

    try:
        with holding_lock(path.with_name(f".{path.name}.lock")):
            text = _text_of(path)
            content = _parsed(path, text, JsonObject)
            change(content)
            replace_file(path, [well_formed(jsonc.rewritten(text, content)).encode()], private=private)
    except OSError as error:
        raise InspanError(f"Cannot save {path}: {error.strerror}.") from error


def converted(given: object, shape: type[T]) -> T:
    """Converts parsed JSON to `shape`, or raises ValueError.

    Unknown fields may be another program's, and are skipped. A misspelling of a known one is refused.
    """
    value = msgspec.convert(given, shape)
    _check_spelling(given, value)
    return value


def check_names(given: JsonObject, shape: type[msgspec.Struct]) -> None:
    """Raises ValueError for a key that differs from a field of `shape` only in case, dashes or underscores."""
    for field in given:
        meant = meant_field(field, shape.__struct_encode_fields__)
        if meant != field:
            raise ValueError(f'"{field}" should be "{meant}"')


def meant_field(written: str, fields: Iterable[str]) -> str:
    """The field that a key differs from only in case, dashes or underscores. If there is none, the key itself."""
    letters = written.lower().replace("_", "").replace("-", "").strip()
    return next((field for field in fields if field.lower() == letters), written)


def _check_spelling(given: Any, value: object) -> None:
    if isinstance(value, msgspec.Struct):
        check_names(given, type(value))
        value = dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
    if isinstance(value, dict) and value is not given:
        for name in value.keys() & given.keys():
            _check_spelling(given[name], value[name])


def _text_of(path: Path) -> str:
    try:
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            data = file.read(_MAX_BYTES + 1) or b""
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise InspanError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > _MAX_BYTES:
        raise InspanError(f"{path} is over the limit of {_MAX_BYTES >> 20} MiB; shorten it.")
    return saved_text(data, str(path))


def _parsed(path: Path, text: str, shape: type[T]) -> T:
    try:
        given = json.loads(jsonc.plain(text).rstrip() or "{}")
        if is_too_deep(given):
            raise RecursionError
        return converted(json.loads(well_formed(json.dumps(given, ensure_ascii=False))), shape)
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
    except RecursionError:
        problem = f"is nested over {MAX_NESTING} deep"
    except ValueError as error:
        problem = f"has a wrong value: {str(error).partition('; use sys.')[0]}"
    raise InspanError(f"{path} {problem}. Correct it and try again.")
