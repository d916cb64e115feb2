"""Takes out of a git directory that was made in a sandbox whatever would run a program or lead out of the workspace.

No mount can keep a command from making such a directory, so it is cleaned afterwards. Nothing is deleted: a file is
renamed to NAME.disabled, and its harmless part, if any, is put in its place.
"""

import os
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from pathlib import Path

from inspan.actors.executor.git.config import format_config, parse_config
from inspan.actors.executor.sandbox.git_protection import rules
from inspan.actors.executor.sandbox.git_protection.folder import FileData, NoFollowFolder, Stamp
from inspan.actors.executor.sandbox.git_protection.index import IndexReader
from inspan.common.errors import InspanError

_FOLDERS = ("hooks", "info", "rebase-merge", "rebase-apply", "sequencer")
_INERT = (".sample", ".disabled", ".lock")

Fix = tuple[str, bytes | None]  # a file, and what may stay of it


class GitCleaner:
    """Finds and disables the unsafe files in git directories."""

    def __init__(self, top: Path, search_path: str) -> None:
        self._top = top
        self._search_path = search_path
        self._safe_indexes: dict[Path, Stamp] = {}

    def fixes(self, path: Path, git_dirs: Container[Path]) -> Iterator[Fix]:
        git_dir = NoFollowFolder(path)
        for name, stamp in git_dir.stamps(lambda folder: folder.lower() in _FOLDERS).items():
            if name.endswith(_INERT):
                continue
            try:
                fix = self._fix(git_dir, name, stamp, git_dirs)
            except (OSError, InspanError):  # what cannot be checked does not stay
                fix = (name, None)
            if fix:
                yield fix
        alternates = os.fsdecode(git_dir.content("objects/info/alternates")).splitlines()
        if not all(self._is_inside(path / "objects", line) for line in alternates):
            yield "objects/info/alternates", None

    def clean(self, path: Path, git_dirs: Container[Path], is_users: Callable[[Path], bool]) -> list[str]:
        """Disables the unsafe files of one git directory that are not the user's, and returns their names."""
        git_dir = NoFollowFolder(path)
        for name in (".", *_FOLDERS):
            with suppress(OSError):
                git_dir.restore_access(name)
        disabled = []
        for name, harmless in self.fixes(path, git_dirs):
            if is_users(path / name):
                continue
            with suppress(FileNotFoundError):
                git_dir.disable(name)
                disabled.append(name)
                if harmless is not None:
                    git_dir.write(name, FileData(harmless))
        return disabled

    def _fix(self, git_dir: NoFollowFolder, name: str, stamp: Stamp, git_dirs: Container[Path]) -> Fix | None:
        kind = name.lower()
        status = git_dir.status(name)
        if not status:
            return None
        if stat.S_ISLNK(status.st_mode) or kind.startswith("hooks/") or kind == "info/attributes":
            return name, None
        if kind == "index":
            return None if self._has_safe_index(git_dir, name, stamp) else (name, None)
        if kind in ("config", "config.worktree"):
            settings = parse_config(git_dir.content(name), self._search_path)
            kept = [setting for setting in settings if self._is_harmless(git_dir.path, *setting)]
            return None if len(kept) == len(settings) else (name, format_config(kept))
        if not status.st_size:  # git has made it, and is about to write it
            return None
        if kind == "commondir" and git_dir.path.parent.parent not in git_dirs:
            return name, None
        if kind in (*rules.STATE_WITH_COMMANDS, "commondir"):
            content = git_dir.content(name)
            harmless = rules.without_commands(kind, content)
            return None if harmless == content else (name, harmless)
        return None

    def _has_safe_index(self, git_dir: NoFollowFolder, name: str, stamp: Stamp) -> bool:
        if self._safe_indexes.get(git_dir.path) != stamp:
            common_dir = NoFollowFolder(git_dir.path.parent.parent) if git_dir.status("commondir") else git_dir
            if not IndexReader(common_dir, self._search_path).is_safe(git_dir.content(name)):
                return False
            self._safe_indexes[git_dir.path] = stamp
        return True

    def _is_harmless(self, git_dir: Path, key: str, value: str) -> bool:
        if key == "core.worktree":  # every submodule has it
            return self._is_inside(git_dir, value)
        return rules.is_harmless_setting(key, value)

    def _is_inside(self, base: Path, path: str) -> bool:
        is_plain = "\0" not in path and not path.startswith('"')
        return is_plain and Path(os.path.realpath(base / path)).is_relative_to(self._top)
