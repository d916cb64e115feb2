"""Where the resources that a settings file lists are kept. `inspan install` puts packages there."""

import glob
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.resources import ExtensionSource, Kind, Scope
from inspan.bus.model.settings import Package, Settings
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.runtime.resource_filter import SIGNS, ResourceFilter, is_pattern, with_home

BUILT_IN = "builtin:"  # how Pi names its own extensions in the list of extensions


class SearchPath(NamedTuple):
    """A file or folder to search for resources of one kind."""

    path: Path
    filters: tuple[ResourceFilter, ...] = ()
    library: str | None = None  # the folder with its package's dependencies

    def allows(self, file: Path) -> bool:
        return all(each.allows(file) for each in self.filters)


class ResourceRoot(NamedTuple):
    """A folder with a settings file and the four resource folders: the agent directory, or a project's `.inspan`."""

    folder: Path
    settings: Settings
    scope: Scope
    agent_dir: Path
    user_home: str  # what `~` stands for

    @property
    def packages(self) -> list[Package]:
        return [Package(entry) if isinstance(entry, str) else entry for entry in self.settings.packages]

    def absolute(self, path: str) -> Path:
        return Path(os.path.normpath(self.folder / with_home(path, self.user_home)))

    def install_folder(self, source: str) -> Path:
        """The folder that a package is installed in. `lib` has its dependencies, and `root` its resources."""
        name = str(self.absolute(source)) if is_path(source) else source
        readable = re.sub(r"[^\w.]+", "-", name.rstrip("/").rpartition("/")[2])[:40]
        return self.agent_dir / "packages" / f"{readable}-{zlib.crc32(name.encode()):08x}"

    def root_of(self, source: str) -> Path:
        """The folder with a package's resources. A local package is used where it is."""
        return self.absolute(source) if is_path(source) else self.install_folder(source) / "root"

    def search_paths(self, kind: Kind) -> Iterator[SearchPath]:
        """Where to search. The first to have a name keeps it."""
        patterns = [entry for entry in getattr(self.settings, kind) if is_pattern(entry)]
        listed = ResourceFilter(patterns, self.folder, self.user_home)
        yield from (SearchPath(self.absolute(path), (listed,)) for path in self._listed_paths(kind))
        yield self.usual_place(self.folder / kind, kind)
        for package in self.packages:
            chosen = getattr(package, kind)
            if chosen != ():
                root = self.root_of(package.source)
                library = str(self.install_folder(package.source) / "lib")
                for place in package_paths(root, kind):
                    filters = (*place.filters, ResourceFilter(chosen or (), root, self.user_home))
                    yield SearchPath(place.path, filters, library)

    def usual_place(self, folder: Path, kind: Kind) -> SearchPath:
        """A folder that is searched without being listed, less what the settings switch off."""
        switches = [entry for entry in getattr(self.settings, kind) if entry.startswith(SIGNS)]
        switches += [entry[0] + str(self.absolute(entry[1:])) for entry in switches if entry[1:].startswith("..")]
        return SearchPath(folder, (ResourceFilter(switches, folder.parent, self.user_home),))

    def extensions(self) -> list[ExtensionSource]:
        named = [ExtensionSource(name, "bundled") for name in self.settings.extensions if name in BUNDLED]
        found = [
            ExtensionSource(str(path), self.scope, place.library)
            for place in self.search_paths("extensions")
            for path in extensions_in(place.path)
            if place.allows(path)
        ]
        return found + named

    def problems(self) -> Iterator[str]:
        """A warning for each package or path that the settings list but that is not there."""
        file = self.folder / "settings.json"
        for package in self.packages:
            if package.source.startswith("npm:"):
                yield f"The package {package.source} in {file} is Pi's, so it was skipped; see `inspan docs from-pi`."
            elif not self.root_of(package.source).is_dir():
                yield f"The package {package.source} in {file} is not installed; run `inspan update`."
        for path in (path for kind in get_args(Kind) for path in self._listed_paths(kind)):
            if not os.path.lexists(self.absolute(path)):
                yield f"{path} is listed in {file} but does not exist, so it was skipped."

    def _listed_paths(self, kind: Kind) -> list[str]:
        paths = [entry for entry in getattr(self.settings, kind) if not is_pattern(entry)]
        return [path for path in paths if kind != "extensions" or not (path in BUNDLED or path.startswith(BUILT_IN))]


def package_paths(root: Path, kind: Kind) -> list[SearchPath]:
    """Where a package has its resources: where `pi` in its package.json says, or else in the folder of that name."""
    try:
        manifest = None if kind == "extensions" else read_config(root / "package.json", JsonObject).get("pi")
    except InspanError:
        manifest = None
    if not isinstance(manifest, dict):
        return [SearchPath(root / kind)]
    listed = manifest.get(kind)
    entries = [entry for entry in listed if isinstance(entry, str)] if isinstance(listed, list) else []
    switches = ResourceFilter([entry for entry in entries if entry.startswith(SIGNS)], root)
    globs = [os.path.normpath(entry) for entry in entries if not entry.startswith(SIGNS) and "\0" not in entry]
    inside = [each for each in globs if not each.startswith(("/", ".."))]
    found = [path for each in inside for path in sorted(glob.glob(each, root_dir=root, recursive=True))]
    return [SearchPath(root / path, (switches,)) for path in found]


def is_switched_off(name: str, *settings: Settings) -> bool:
    """Whether the last of the settings to mention a bundled extension, as in `-builtin:mcp`, switches it off."""
    mentions = [entry for each in settings for entry in each.extensions if _mentions(entry, name)]
    return bool(mentions) and mentions[-1].startswith(("-", "!"))


def is_switched_on(name: str, settings: Settings, *, has_servers: bool) -> bool:
    """Whether these settings have a bundled extension on. Two need no mention once they have something to work with."""
    is_implied = (name == "approvals" and settings.approvals is not None) or (name == "mcp" and has_servers)
    return (is_implied or name in settings.extensions) and not is_switched_off(name, settings)


def with_switch(listed: Sequence[str], name: str, *, on: bool) -> list[str]:
    """The `extensions` setting, with a bundled extension on or off."""
    return [*(entry for entry in listed if not _mentions(entry, name)), name if on else f"-{BUILT_IN}{name}"]


def _mentions(entry: str, name: str) -> bool:
    return entry.lstrip("".join(SIGNS)).removeprefix(BUILT_IN) == name


def is_path(source: str) -> bool:
    return source.startswith((".", "/", "~"))


def extensions_in(place: Path) -> list[Path]:
    """`place` itself if it is an extension, else those directly in it."""
    if _is_extension(place):
        return [place]
    return [path for path in children(place) if _is_extension(path) and not path.name.startswith(("_", "test_"))]


def children(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if name[0] != "." and name.isprintable()]
    except OSError:
        return []


def _is_extension(path: Path) -> bool:
    return os.path.isfile(path if path.suffix == ".py" else path / "__init__.py")
