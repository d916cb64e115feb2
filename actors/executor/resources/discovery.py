"""Finds a workspace's skills, templates, themes and prompt files, and a trusted project's settings and code."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from inspan.actors.executor.fs.walking import walk
from inspan.actors.executor.resources.parsing import read_skill, read_template, read_text, read_theme
from inspan.actors.executor.resources.project_files import require_inside
from inspan.actors.executor.workspace import absolute, existing, explain
from inspan.bus.messages.executor import Workspace
from inspan.bus.messages.workspace_queries import DiscoverResources, PathContent, ReadPath
from inspan.bus.model.resources import ExtensionSource, Kind, ResourceSet, Scope
from inspan.common.broken_links import broken_link
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.common.text import well_formed
from inspan.runtime.packages import ResourceRoot, SearchPath, children
from inspan.runtime.settings_files import read_settings_file

T = TypeVar("T")
_NEEDING_TRUST = (
    "settings.json",
    "mcp.json",
    "extensions",
    "skills",
    "prompts",
    "themes",
    "SYSTEM.md",
    "APPEND_SYSTEM.md",
)
_CONFIG_FILES = ("settings.json", "mcp.json", "models.json", "auth.json", "keybindings.json", "trust.json")
_MANUAL = str(Path(__file__).resolve().parents[3])


class ResourceSearch:
    """One search of a project and the agent directory for resources. Problems are collected in `warnings`."""

    def __init__(self, request: DiscoverResources) -> None:
        self.warnings: list[str] = []
        self._named = request.resources
        self._user_home = request.user_home
        self._cwd = Path(request.cwd)
        self._agent_dir = Path(request.agent_dir)
        self._own = self._cwd / ".inspan"
        self._roots: list[ResourceRoot] = []
        self._shared_skills: list[tuple[Path, Scope]] = []
        self._project_folders: list[Path] = []  # `.inspan` and each `.agents`

    def run(self) -> ResourceSet:
        is_project = os.path.isdir(self._own) and os.path.realpath(self._own) != str(self._agent_dir)
        own = [self._own / name for name in _NEEDING_TRUST if is_project and os.path.lexists(self._own / name)]
        shared = list(self._project_skill_folders())
        found = ResourceSet(tuple(map(str, own + shared)), manual=_MANUAL)
        if self._named.trust:
            self._project_folders += [self._own] if own else []
            self._project_folders += [folder.parent for folder in shared]
            found = self._with_project(found) if own else found
            self._shared_skills += [(folder, "project") for folder in shared]
        self._add_root(self._agent_dir, "user")
        self._shared_skills += [(Path(self._user_home, ".agents/skills"), "user")] if self._user_home else []
        return replace(
            found,
            skills=self._collect("skills", self._skills_in, read_skill, lambda skill: skill.name),
            templates=self._collect("prompts", _files(".md"), read_template, lambda template: template.entry.name),
            themes=self._collect("themes", _files(".json"), read_theme, lambda theme: theme.name),
            system_prompt=self._prompt_file("SYSTEM.md"),
            append_system_prompt=self._prompt_file("APPEND_SYSTEM.md"),
        )

    def _with_project(self, found: ResourceSet) -> ResourceSet:
        try:
            self._confine(self._own / "settings.json")
        except InspanError as error:  # to go on without it could drop a restriction
            cure = "Put a copy in its place, or use --no-approve."
            raise InspanError(well_formed(f"{self._own}/settings.json cannot be used. {error} {cure}")) from error
        root = self._add_root(self._own, "project")
        sources = [] if "extensions" in self._named.without else root.extensions()
        return replace(
            found,
            settings=read_config(self._own / "settings.json", JsonObject),
            mcp=self._attempt(self._own / "mcp.json", lambda path: read_config(path, JsonObject)) or {},
            extensions=tuple(map(self._with_code, sources)),
        )

    def _add_root(self, folder: Path, scope: Scope) -> ResourceRoot:
        settings, mistakes = read_settings_file(folder / "settings.json")
        root = ResourceRoot(folder, settings, scope, self._agent_dir, self._user_home)
        self._roots.append(root)
        self.warnings += [*mistakes, *root.problems()]
        loaded_elsewhere = [folder / name for name in (*_CONFIG_FILES, "extensions")] + children(folder / "extensions")
        for path in filter(broken_link, loaded_elsewhere):
            self._attempt(path, Path.exists)
        return root

    def _with_code(self, source: ExtensionSource) -> ExtensionSource:
        if source.scope == "bundled":
            return source
        root = Path(source.path)
        files = sorted(root.rglob("*.py")) if root.is_dir() else [root]
        texts = {str(file): self._attempt(file, read_text, confined=False) for file in files}  # it runs as the user
        return replace(source, files={name: text for name, text in texts.items() if text is not None})

    def _project_skill_folders(self) -> Iterator[Path]:
        for folder in (self._cwd, *self._cwd.parents):
            if os.path.isdir(skills := f"{folder}/.agents/skills") and str(folder) != os.path.realpath(self._user_home):
                yield Path(skills)
            if os.path.exists(f"{folder}/.git"):
                return

    def _locations(self, kind: Kind) -> Iterator[tuple[SearchPath, Scope]]:
        for path in getattr(self._named, kind):
            if not os.path.lexists(path):
                self.warnings.append(f"{path} does not exist, so it was skipped.")
            yield SearchPath(Path(path)), "flag"
        for scope in () if kind in self._named.without else ("project", "user"):
            root = next((root for root in self._roots if root.scope == scope), None)
            if root:
                yield from ((place, root.scope) for place in root.search_paths(kind))
            for folder, owner in self._shared_skills if kind == "skills" else ():
                if owner == scope:
                    yield root.usual_place(folder, kind) if root else SearchPath(folder), owner

    def _collect(
        self,
        kind: Kind,
        files_in: Callable[[Path], Iterable[Path]],
        read: Callable[[Path, Scope], T | None],
        name_of: Callable[[T], str],
    ) -> tuple[T, ...]:
        """The resources of one kind. The first of a name is kept, and a file that is switched off stays off."""
        found: dict[str, T] = {}
        switched_off: set[Path] = set()
        for place, scope in self._locations(kind):
            for path in self._attempt(place.path, lambda at: [at] if os.path.isfile(at) else list(files_in(at))) or ():
                if not place.allows(path):
                    switched_off.add(path)
                if path in switched_off:
                    continue
                if item := self._attempt(path, lambda file, scope=scope: read(file, scope)):  # type: ignore[misc]
                    found.setdefault(name_of(item), item)
        return tuple(found.values())

    def _skills_in(self, root: Path) -> Iterator[Path]:
        return _skill_files(root, may_enter=lambda folder: bool(self._attempt(folder, os.path.isdir)))

    def _prompt_file(self, name: str) -> str:
        files = (root.folder / name for root in self._roots)
        return next(((self._attempt(file, read_text) or "").strip() for file in files if _is_meant_as_file(file)), "")

    def _confine(self, path: Path) -> None:
        for folder in self._project_folders:
            if path.is_relative_to(folder) and os.path.exists(path):
                require_inside(path, folder.parent, self._user_home, self._agent_dir)

    def _attempt(self, path: Path, read: Callable[[Path], T], *, confined: bool = True) -> T | None:
        try:
            if problem := broken_link(path):
                raise InspanError(problem)
            if confined:
                self._confine(path)
            return read(path)
        except (InspanError, OSError) as error:
            why = f"{error.strerror}." if isinstance(error, OSError) else error
            self.warnings.append(well_formed(f"{path} was skipped. {why}"))
            return None


def read_path(request: ReadPath) -> PathContent:
    workspace = Workspace(request.session, request.cwd, request.caller)
    locate = existing if request.existing else absolute
    path = well_formed(os.path.realpath(locate(request.path, workspace)))
    try:
        return PathContent(path, read_text(path) if request.read else None)
    except FileNotFoundError:
        return PathContent(path)
    except OSError as error:
        raise InspanError(f"Cannot read {explain(error)}.") from error


def _files(suffix: str) -> Callable[[Path], list[Path]]:
    return lambda folder: [
        path for path in children(folder) if path.suffix.lower() == suffix and _is_meant_as_file(path)
    ]


def _is_meant_as_file(path: Path) -> bool:
    return os.path.isfile(path) or bool(broken_link(path))


def _skill_files(root: Path, may_enter: Callable[[Path], bool]) -> Iterator[Path]:
    """The skill files below `root`.

    Each folder's SKILL.md ends the search below it. Loose files count only at the top.
    """
    seen: set[tuple[int, int]] = set()

    def below(folder: str, *, is_top: bool = False) -> Iterator[Path]:
        try:
            found = os.stat(folder)
            names = sorted(os.listdir(folder))
        except OSError:  # most often, it is no folder
            return
        if (found.st_dev, found.st_ino) in seen:  # links may form a circle
            return
        seen.add((found.st_dev, found.st_ino))
        if own := [name for name in names if name.lower() == "skill.md"]:
            yield Path(f"{folder}/{own[0]}")
            return
        yield from _files(".md")(root) if is_top else ()
        has_rules = ".gitignore" in names or ".ignore" in names
        kept = set(walk(folder, require_git=False, globs=("!/*/*",))) if has_rules else None
        for name in (name for name in names if name[0] != "." and name != "node_modules" and name.isprintable()):
            path = f"{folder}/{name}"
            if (kept is None or path in kept) and (not os.path.islink(path) or may_enter(Path(path))):
                yield from below(path)

    return below(str(root), is_top=True)
