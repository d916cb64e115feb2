"""The files that a summarised stretch touched. They are collected here, since a model would forget some."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from inspan.bus.codec import JsonStruct
from inspan.bus.model.tree_jobs import Summary

_LEFT_OUT = "(earlier files are left out)"


class TouchedFiles(JsonStruct, frozen=True):
    """A summary's `details`: the files that were read and changed. Each list ends with the one touched last."""

    read_files: tuple[str, ...]
    modified_files: tuple[str, ...]
    more_read_files: bool = False  # earlier ones did not fit
    more_modified_files: bool = False


def with_files(text: str, calls: Iterable[tuple[str, str]], size: int, earlier: Any = None) -> Summary:
    """The summary with its lists of files: the latest that fit in `size` characters, changed ones first.

    Each call is a tool and a path. `earlier` is the `details` of the summary that this one replaces.
    """
    known = TouchedFiles((), ())
    with suppress(msgspec.ValidationError):
        known = msgspec.convert(earlier, TouchedFiles)
    read = list(known.read_files)
    modified = list(known.modified_files)
    for tool, path in calls:
        if tool == "read":
            read.append(path)
        elif tool in ("write", "edit"):
            modified.append(path)
    changed = set(modified)
    only_read = [path for path in read if path not in changed]
    kept_modified = _latest(modified, size - min(size // 4, _size(set(only_read))))
    kept_read = _latest(only_read, size - _size(kept_modified))
    files = TouchedFiles(
        kept_read,
        kept_modified,
        known.more_read_files or len(kept_read) < len(set(only_read)),
        known.more_modified_files or len(kept_modified) < len(changed),
    )
    parts = (
        text,
        _listed("read-files", files.read_files, files.more_read_files),
        _listed("modified-files", files.modified_files, files.more_modified_files),
    )
    return Summary("\n\n".join(filter(None, parts)), msgspec.json.decode(msgspec.json.encode(files)))


def _latest(paths: list[str], size: int) -> tuple[str, ...]:
    """The last paths, once each, that fit in `size` characters."""
    kept = []
    for path in dict.fromkeys(reversed(paths)):
        if len(path) < size:
            kept.append(path)
            size -= len(path) + 1
    return tuple(reversed(kept))


def _size(paths: Iterable[str]) -> int:
    return sum(len(path) + 1 for path in paths)


def _listed(tag: str, paths: tuple[str, ...], more: bool) -> str:
    lines = [*sorted(paths), _LEFT_OUT] if more else sorted(paths)
    return "\n".join((f"<{tag}>", *lines, f"</{tag}>")) if lines else ""


def without_files(summary: str) -> str:
    for tag in ("modified-files", "read-files"):
        if summary.endswith(f"</{tag}>"):
            summary = summary.rpartition(f"<{tag}>")[0].rstrip()
    return summary
