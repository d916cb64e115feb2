"""The user's checkout, as the two ends of a journey. Its index, stash and own branches are never touched.

refs/inspan/NAME/base   the files as they left
refs/inspan/NAME/tip    as they last came back
refs/heads/inspan/NAME  follows the tip, until the user checks it out or moves it
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inspan.actors.executor.git import Git
from inspan.actors.executor.travel.parcels import Parcels
from inspan.bus.errors import InspanError
from inspan.bus.places import Checkpoint, Travelling
from inspan.bus.travel import Depart, Land, Outbound, PackOut


def depart(request: Depart, agent_directory: Path) -> Travelling:
    failed, top = Git.of_user(request.cwd, request.caller.variables).attempt("rev-parse", "--show-toplevel")
    if failed:
        raise InspanError(
            f"{request.cwd} is in no git checkout, and only a checkout can travel; "
            "run `git init`, or name a folder with --on HOST:/path."
        )
    git = Git.of_user(origin := os.fsdecode(top).removesuffix("\n"), request.caller.variables)
    _refuse_private_files(git, request.caller.variables.get("HOME"), agent_directory)
    with index_of_files(git) as scratch:
        tree = scratch.line("write-tree")
    head = git.resolve("HEAD")
    base = Checkpoint(commit_of(git, tree, head, "Uncommitted changes"), head)
    return Travelling(request.label, origin, os.path.relpath(os.path.realpath(request.cwd), origin), base, base)


def _refuse_private_files(git: Git, home: str | None, agent_directory: Path) -> None:
    """Untracked files travel too. In a repository of dot files, those would be the user's keys."""
    if home and Path(home).resolve().is_relative_to(git.cwd):
        raise InspanError(
            f"The git checkout at {git.cwd} holds your home folder, which must not travel; "
            "run `git init` in the project's own folder."
        )
    own = agent_directory.resolve()
    if own.is_relative_to(git.cwd) and git.run("ls-files", "-o", "--exclude-standard", f":(literal){own}"):
        raise InspanError(
            f"The agent directory {own} would travel with the checkout, keys and all; have git ignore it."
        )


def commit_of(git: Git, tree: str, parent: str | None, message: str) -> str:
    """The parent itself, if it has that tree."""
    if parent and git.resolve(f"{parent}^{{tree}}") == tree:
        return parent
    return git.line("commit-tree", "--no-gpg-sign", "-m", message, *(("-p", parent) if parent else ()), tree)


def pack(request: PackOut, parcels: Parcels) -> Outbound:
    git = Git.of_user(request.place.origin, request.caller.variables)
    refs = _keep(git, request.name, request.place)
    paths = git.line("rev-parse", "--git-path", "shallow", "--git-path", "objects").split("\n")
    ends, objects = (Path(git.cwd, path) for path in paths)
    shallow = ends.read_text() if ends.exists() else ""
    if request.held is None:
        return Outbound(None, shallow, str(objects.resolve()))
    asked = "".join(f"{commit}\n" for commit in request.held if is_id(commit)).encode()
    found = git.line("cat-file", "--batch-check", feed=asked).split("\n")
    return Outbound(parcels.pack(git, refs, [line.split()[0] for line in found if " commit " in line]), shallow)


def land(request: Land, parcels: Parcels) -> str | None:
    git, latest = Git.of_user(request.place.origin, request.caller.variables), request.place.latest
    if not all(is_id(commit) for commit in (latest.commit, latest.head or latest.commit)):
        raise InspanError("The executor sent back a malformed commit id.")
    parcels.open(git, request.parcel)
    git.run("rev-list", "--quiet", "--objects", f"{latest.commit}^{{commit}}", f"^{request.previous}")  # all of it came
    branch = f"inspan/{request.name}"
    ours = git.resolve(f"refs/heads/{branch}") in (None, request.previous, git.resolve(f"refs/{branch}/tip"))
    _keep(git, request.name, request.place)
    if ours and not git.attempt("branch", "--force", "--no-track", branch, latest.commit)[0]:
        return None
    return f"The branch {branch} is checked out or was moved, so it stays; the outcome is refs/{branch}/tip."


def is_id(commit: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit))


def _keep(git: Git, name: str, place: Travelling) -> list[str]:
    refs = {f"refs/inspan/{name}/base": place.base.commit, f"refs/inspan/{name}/tip": place.latest.commit}
    git.run("update-ref", "--stdin", feed="".join(f"update {ref} {at}\n" for ref, at in refs.items()).encode())
    return list(refs)


@contextmanager
def index_of_files(git: Git) -> Iterator[Git]:
    """A scratch index that has the files as they are. It starts as the user's, so only what has changed is read."""
    with tempfile.TemporaryDirectory(prefix="inspan-index-") as folder:
        with suppress(FileNotFoundError):
            shutil.copy2(Path(git.cwd, git.line("rev-parse", "--git-path", "index")), f"{folder}/index")
        scratch = git.using(GIT_INDEX_FILE=f"{folder}/index")
        scratch.run("-c", "core.safecrlf=false", "add", "--all", "--no-warn-embedded-repo")
        yield scratch
