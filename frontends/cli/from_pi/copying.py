"""Copies files, folders and links from Pi's folder. Each arrives whole or not at all, and nothing is replaced."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path

from inspan.common.broken_links import broken_link
from inspan.common.errors import InspanError
from inspan.frontends.cli.from_pi.migration import Migration
from inspan.runtime.packages import children

_LOGIN_FILES = ("auth.json", "mcp-auth.json", "oauth.json")


def bring(migration: Migration, source: Path, target: Path, *, without: Collection[str] = ()) -> list[Path]:
    """Copies `source`, less the names in `without`, and returns what is new. A folder that we have gains its files.

    A skill is never mixed with ours of the same name.
    """
    if not os.path.lexists(source) or _report_if_broken(migration, source):
        return []
    if source.parent == migration.source and source.name in _LOGIN_FILES:
        raise InspanError("It holds Pi's logins, so it is never copied whole.")
    migration.require_readable(source.parent)
    if not os.path.lexists(target):
        _place(migration, source, target, without)
        return [target]
    if is_same(source, target, without):
        return []
    if source.is_dir() and target.is_dir() and not (without or _is_skill(source) or _is_skill(target)):
        names = sorted(os.listdir(source))
        return [new for name in names for new in bring(migration, source / name, target / name)]
    migration.report.kept.append(os.path.relpath(target, migration.target))
    return []


def is_same(source: Path, target: Path, without: Collection[str] = ()) -> bool:
    """Whether `target` has all that a copy of `source` would."""
    if not (source.exists() and target.exists()):
        return not source.exists()
    if source.samefile(target) or (
        source.is_symlink() and target.is_symlink() and source.readlink() == target.readlink()
    ):
        return True
    if source.is_dir():
        names = set(os.listdir(source)).difference(without)
        return not source.is_symlink() and all(is_same(source / name, target / name) for name in names)
    return not source.is_file() or filecmp.cmp(source, target, shallow=False)


def _place(migration: Migration, source: Path, target: Path, without: Collection[str]) -> None:
    migration.require_writable(target.parent)
    target.parent.mkdir(parents=True, exist_ok=True)
    real = source.parent.resolve() / source.name
    with tempfile.TemporaryDirectory(prefix=".import-", dir=target.parent) as scratch:
        new = Path(scratch, "new")
        if real.is_relative_to(migration.source.resolve()):
            _Copy(migration, real, target).copy(real, new, without)
        else:  # it is in a folder that Pi's only links to
            new.symlink_to(_link_text(migration, real, target))
        if os.path.lexists(new):
            new.rename(target)


class _Copy:
    """The copy of one file or folder, `top`, which will be at `target`."""

    def __init__(self, migration: Migration, top: Path, target: Path) -> None:
        self._move = migration
        self._top = top
        self._target = target

    def copy(self, source: Path, new: Path, without: Collection[str] = ()) -> None:
        if _report_if_broken(self._move, source):
            return
        if source.is_symlink():
            new.symlink_to(self._text_of_copy(source))
        elif source.is_dir():
            new.mkdir()
            for name in sorted(set(os.listdir(source)).difference(without)):
                self.copy(source / name, new / name)
        elif source.is_file():
            shutil.copy2(source, new)

    def _text_of_copy(self, link: Path) -> Path:
        """What the copy of a link must say to lead where the link does. One within the copy stays within it."""
        text = link.readlink()
        if text.is_absolute():
            return text
        joined = link.parent / text
        destination = joined.resolve() if joined.name == ".." else joined.parent.resolve() / joined.name
        if link != self._top and destination.is_relative_to(self._top):
            return Path(os.path.relpath(destination, link.parent))
        return _link_text(self._move, destination, self._target / link.relative_to(self._top))


def _link_text(migration: Migration, destination: Path, link: Path) -> Path:
    """A project's links are relative, so that they hold in every checkout."""
    return Path(os.path.relpath(destination, link.parent)) if migration.project else destination


def _report_if_broken(migration: Migration, path: Path) -> bool:
    if problem := broken_link(path):
        migration.report.left.append(f"{path}: {problem}")
    return bool(problem)


def _is_skill(folder: Path) -> bool:
    return any(path.name.lower() == "skill.md" for path in children(folder))
