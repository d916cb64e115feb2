"""Finds a project's root, and keeps the files that a project supplies from leading outside it."""

import os
from pathlib import Path

from inspan.actors.executor.git.layout import checkout_top
from inspan.common.errors import InspanError


def project_root(folder: Path, user_home: str) -> Path:
    """The top of the checkout that `folder` is in, or else `folder`. A checkout that is a home folder is no project."""
    folder = Path(os.path.realpath(folder))
    top = checkout_top(folder)
    if top and not Path(os.path.realpath(user_home or "/")).is_relative_to(top):
        return Path(top)
    return folder


def require_inside(path: Path | str, folder: Path, user_home: str, agent_dir: Path) -> None:
    """Refuses `path`, which is in `folder`, if links lead it out of the project or to the project's secrets."""
    real = Path(os.path.realpath(path))
    real_folder = Path(os.path.realpath(folder))
    if real == real_folder / Path(path).relative_to(folder):
        return
    if is_home(real_folder, user_home):  # no project, but the user's own
        return
    if problem := why_out_of_bounds(real, project_root(folder, user_home), agent_dir):
        raise InspanError(f"It is a symbolic link that leads {problem}.")


def is_home(folder: Path, user_home: str) -> bool:
    return bool(user_home) and os.path.realpath(folder) == os.path.realpath(user_home)


def why_out_of_bounds(real: Path, root: Path, agent_dir: Path) -> str | None:
    """Where a resolved path leads, in words, if the project at `root` has no right to have it read."""
    if not real.is_relative_to(root) or (real.is_relative_to(agent_dir) and not root.is_relative_to(agent_dir)):
        return f"outside the project {root}"
    names = [name.lower() for name in real.relative_to(root).parts]
    if any(name in (".git", ".env", ".envrc") or name.startswith(".env.") for name in names):
        return "to a file that may hold secrets"
    return None
