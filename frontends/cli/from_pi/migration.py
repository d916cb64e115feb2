"""One import from Pi: where from, where to, and what has come of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from inspan.common.agent_dir import AgentDir
from inspan.common.broken_links import broken_link
from inspan.common.config_file import read_config
from inspan.common.errors import InspanError
from inspan.common.json_values import JsonObject
from inspan.frontends.cli.from_pi.pi_folder import is_pi_folder, usual_pi_folder
from inspan.frontends.shared.formatting import short_path


@dataclass
class Report:
    """What an import has done."""

    brought: dict[str, int] = field(default_factory=dict)  # how many of each kind
    kept: list[str] = field(default_factory=list)  # what inspan has already, and differently
    left: list[str] = field(default_factory=list)  # a sentence for each thing that was not brought
    failed: bool = False  # a file could not be read or written, so another run may bring more

    def count(self, kind: str, number: int) -> None:
        if number:
            self.brought[kind] = self.brought.get(kind, 0) + number


@dataclass
class Migration:
    """An import of Pi's agent directory into ours, or of a project's `.pi` into its `.inspan`."""

    source: Path
    target: Path
    agent_dir: AgentDir
    project: Path | None = None
    report: Report = field(default_factory=Report)
    subscriptions: list[str] = field(default_factory=list)  # the providers whose login with a plan is left
    handled: set[str] = field(default_factory=set)  # the names in `source` that need no mention at the end

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Deals with one file or folder of Pi's. A failure is reported, and the import goes on."""
        self.handled.add(name.partition("/")[0])
        try:
            yield
        except (InspanError, OSError) as error:
            why = f"{error.strerror}: {error.filename}." if isinstance(error, OSError) else error
            self.report.left.append(f"{name}: {why}")
            self.report.failed = True

    def read(self, name: str) -> JsonObject:
        """The content of one of Pi's config files."""
        path = self.source / name
        if problem := broken_link(path):
            self.report.left.append(f"{name}: {problem}")
        self.require_readable(path)
        return read_config(path, JsonObject)

    def require_readable(self, path: Path) -> None:
        """A project may be a stranger's, so its links must not have the import read or write outside it."""
        if self.project and not Path(os.path.realpath(path)).is_relative_to(self.project):
            raise InspanError(f"{path} leads outside the project.")

    def require_writable(self, path: Path) -> None:
        self.require_readable(path)
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.source)):
            raise InspanError(f"{path} leads into Pi's folder, which is never changed.")


def plan_migration(given: Path | None, agent_dir: AgentDir) -> Migration:
    """The migration for a folder: Pi's agent directory, a `.pi`, or a folder that has one."""
    named = Path(os.path.abspath(given)) if given else usual_pi_folder()
    inner = [] if named == usual_pi_folder() else [named / ".pi/agent", named / ".pi", named / "agent"]
    source = next(filter(is_pi_folder, [*inner, named]), None)
    if not source:
        usage = "name it, as in `inspan import --from-pi ~/dotfiles/pi`"
        raise InspanError(f"{short_path(str(named))} has none of Pi's files. If Pi's folder is elsewhere, {usage}.")
    if source.resolve() == agent_dir.path:
        raise InspanError(f"{short_path(str(source))} is inspan's own folder; name Pi's, or set INSPAN_DIR to another.")
    if source.name == ".pi" and source != usual_pi_folder() and source.parent.resolve() != Path.home().resolve():
        project = source.parent.resolve()
        return Migration(project / ".pi", project / ".inspan", agent_dir, project)
    return Migration(source, agent_dir.path, agent_dir)
