"""Finds the instruction files that apply to a folder, from the most general to the most particular.

Each is followed by the files that it imports with `@path`. Only the user's own file may import one from anywhere.
"""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path

from inspan.actors.executor.fs.files import open_regular
from inspan.actors.executor.git.layout import common_directory, git_directory
from inspan.actors.executor.resources.project_files import is_home, project_root, require_inside, why_out_of_bounds
from inspan.actors.executor.truncation import size_in_words, with_notices
from inspan.actors.executor.workspace import explain
from inspan.bus.messages.workspace_queries import Instructions
from inspan.common.broken_links import broken_link
from inspan.common.errors import InspanError
from inspan.common.instruction_files import INSTRUCTION_NAMES, imports_in
from inspan.common.text import saved_text, well_formed
from inspan.runtime.resource_filter import with_home

_MAX_BYTES = 1 << 20  # of one file, and of all imports together
_MAX_IMPORT_DEPTH = 5


def find_instructions(cwd: str, agent_dir: str, user_home: str) -> tuple[tuple[Instructions, ...], tuple[str, ...]]:
    """The files, and warnings about those that could not be loaded whole."""

    def allowed_in(folder: Path) -> Iterator[str]:
        for path in _files_in(folder, warnings):
            try:
                if Path(path).resolve() not in {each.resolve() for each in loaded}:  # as from the folder above
                    require_inside(path, folder, user_home, Path(agent_dir))
            except InspanError as error:
                warnings.append(well_formed(f"{path} was skipped. {error}"))
            else:
                yield path

    warnings: list[str] = []
    loaded: dict[Path, str] = {}
    candidates = [_files_in(Path(agent_dir), warnings), *map(allowed_in, (*reversed(Path(cwd).parents), Path(cwd)))]
    for paths in candidates:
        if found := _first_readable(paths, warnings):
            loaded[found[0]] = found[1]
    # A worktree has its own copy of the file at the top of its main checkout.
    hidden = {main / path.name for path in loaded if (main := _main_checkout(path.parent))}
    by_real_path: dict[Path, Instructions] = {}
    for path, text in loaded.items():
        if path.parent.resolve() / path.name not in hidden:
            by_real_path.setdefault(path.resolve(), Instructions(str(path), text))
    imports = _Imports(Path(agent_dir), user_home, set(by_real_path), warnings)
    files = [each for file in by_real_path.values() for each in imports.after(file)]
    return tuple(files), tuple(dict.fromkeys(warnings))


class _Imports:
    """Loads the files that instruction files import, each once."""

    def __init__(self, agent_dir: Path, user_home: str, loaded: set[Path], warnings: list[str]) -> None:
        self._agent_dir = agent_dir
        self._user_home = user_home
        self._loaded = loaded  # resolved paths
        self._warnings = warnings
        self._room = _MAX_BYTES

    def after(self, file: Instructions) -> Iterator[Instructions]:
        """An instruction file, and then all that it imports."""
        folder = Path(file.path).parent
        is_users = folder == self._agent_dir or is_home(folder, self._user_home)
        return self._follow(file, None if is_users else project_root(folder, self._user_home), 0)

    def _follow(self, file: Instructions, root: Path | None, depth: int) -> Iterator[Instructions]:
        """`root` is the project that the file's imports must stay in."""
        yield file
        for written, stands_alone in dict.fromkeys(imports_in(file.text)):
            real = self._locate(written, file)
            if real in self._loaded or not (real or stands_alone):
                continue
            problem = self._refusal(real, root, depth) if real else "there is no such file"
            if problem or not real:
                self._warnings.append(well_formed(f"@{written} in {file.path} was not imported: {problem}."))
                continue
            self._loaded.add(real)
            if found := _first_readable(iter([str(real)]), self._warnings):
                self._room -= len(found[1])
                imported = Instructions(well_formed(str(real)), found[1])
                yield from self._follow(imported, root or self._root_of(real), depth + 1)

    def _locate(self, written: str, file: Instructions) -> Path | None:
        """The resolved path of an import. That of a link may start from the link's folder, or from its target's."""
        for importer in (file.path, os.path.realpath(file.path)):
            path = os.path.join(os.path.dirname(importer), with_home(written, self._user_home))
            if os.path.isfile(path):
                return Path(os.path.realpath(path))
        return None

    def _refusal(self, real: Path, root: Path | None, depth: int) -> str | None:
        if root and (where := why_out_of_bounds(real, root, self._agent_dir)):
            return f"it leads {where}"
        if depth >= _MAX_IMPORT_DEPTH:
            return f"imports go only {_MAX_IMPORT_DEPTH} deep"
        if os.path.getsize(real) > self._room:
            return f"all imports together may have {size_in_words(_MAX_BYTES)}"
        return None

    def _root_of(self, real: Path) -> Path | None:
        """The project of a file that the user's own imports. It may be a stranger's, so it gets no more rights."""
        return None if real.is_relative_to(self._agent_dir) else project_root(real.parent, self._user_home)


def _files_in(folder: Path, warnings: list[str]) -> Iterator[str]:
    for name in INSTRUCTION_NAMES:
        path = os.path.join(folder, name)
        if os.path.isfile(path):
            yield path
        elif problem := broken_link(path):
            warnings.append(well_formed(f"{path} was skipped. {problem}"))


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
            text = saved_text(data[:_MAX_BYTES], path, errors="replace")  # a stray byte must not cost the user's rules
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
