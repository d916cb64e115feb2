"""Finds the instruction files that apply to a folder, from the most general to the most particular."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

from inspan.actors.executor.fs.files import open_regular
from inspan.actors.executor.git.layout import common_directory, git_directory
from inspan.actors.executor.resources.project_files import require_inside
from inspan.actors.executor.truncation import size_in_words, with_notices
from inspan.actors.executor.workspace import explain
from inspan.bus.messages.workspace_queries import Instructions
from inspan.common.errors import InspanError
from inspan.common.text import saved_text, well_formed

NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_MAX_BYTES = 1 << 20


def find_instructions(cwd: str, agent_dir: str, user_home: str) -> tuple[tuple[Instructions, ...], tuple[str, ...]]:
    """The files, and warnings about those that could not be loaded whole."""

    def allowed_in(folder: Path) -> Iterator[str]:
        for path in _files_in(folder):
            try:
                if Path(path).resolve() not in {each.resolve() for each in loaded}:  # as from the folder above
                    require_inside(path, folder, user_home, Path(agent_dir))
            except InspanError as error:
                warnings.append(well_formed(f"{path} was skipped. {error}"))
            else:
                yield path

    warnings: list[str] = []
    loaded: dict[Path, str] = {}
    candidates = [_files_in(Path(agent_dir)), *map(allowed_in, (*reversed(Path(cwd).parents), Path(cwd)))]
    for paths in candidates:
        if found := _first_readable(paths, warnings):
            loaded[found[0]] = found[1]
    # A worktree has its own copy of the file at the top of its main checkout.
    hidden = {main / path.name for path in loaded if (main := _main_checkout(path.parent))}
    by_real_path: dict[Path, Instructions] = {}
    for path, text in loaded.items():
        if path.parent.resolve() / path.name not in hidden:
            by_real_path.setdefault(path.resolve(), Instructions(str(path), text))
    return tuple(by_real_path.values()), tuple(dict.fromkeys(warnings))


def _files_in(folder: Path) -> Iterator[str]:
    return filter(os.path.isfile, (os.path.join(folder, name) for name in NAMES))


def _first_readable(paths: Iterator[str], warnings: list[str]) -> tuple[Path, str] | None:
    for path in paths:
        try:
            with open_regular(path) as file:
                data = file.read(_MAX_BYTES + 1)
        except OSError as error:
            warnings.append(f"Instructions were skipped: {explain(error)}")
            continue
        try:
            text = saved_text(data if len(data) <= _MAX_BYTES else _whole_characters(data[:_MAX_BYTES]), path)
        except InspanError as error:
            warnings.append(well_formed(str(error)))
            if b"\0" in data:
                continue
            text = data[:_MAX_BYTES].decode("utf-8-sig", "replace")  # a stray byte must not cost the user's rules
        if len(data) > _MAX_BYTES:
            warnings.append(well_formed(f"Only the first {size_in_words(_MAX_BYTES)} of {path} were loaded."))
            text = with_notices(text, "The rest of this file was cut.")
        return Path(path), text
    return None


def _whole_characters(data: bytes) -> bytes:
    return data[: codecs.utf_8_decode(data, "replace", False)[1]]


def _main_checkout(folder: Path) -> Path | None:
    """If `folder` is the top of a linked git worktree, the checkout that it belongs to."""
    git_dir = git_directory(folder)
    common_dir = common_directory(git_dir)
    if common_dir == git_dir:
        return None
    common_dir = Path(os.path.realpath(common_dir))
    return common_dir.parent if common_dir.name == ".git" else None
