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
from typing import Literal

from inspan.actors.executor.git import Git, split
from inspan.actors.executor.snapshots.restoring import shortened
from inspan.actors.executor.travel.parcels import Parcels
from inspan.bus.errors import InspanError
from inspan.bus.places import Checkpoint, Travelling
from inspan.bus.rewinding import FileChange, Restoration
from inspan.bus.text import well_formed
from inspan.bus.travel import Depart, Land, Outbound, PackOut, TakeOutcome

_ACTIONS: dict[bytes, Literal["modify", "create", "delete"]] = {b"A": "create", b"D": "delete"}


def depart(request: Depart) -> Travelling:
    failed, top = Git.of_user(request.cwd, request.caller.variables).attempt("rev-parse", "--show-toplevel")
    if failed:
        raise InspanError(
            f"{request.cwd} is in no git checkout, and only a checkout can travel; "
            "run `git init`, or name a folder with --on HOST:/path."
        )
    git = Git.of_user(origin := os.fsdecode(top).removesuffix("\n"), request.caller.variables)
    with _index_of_files(git) as scratch:
        tree = scratch.line("write-tree")
    head = git.resolve("HEAD")
    base = Checkpoint(commit_of(git, tree, head, "Uncommitted changes"), head)
    return Travelling(request.label, origin, os.path.relpath(os.path.realpath(request.cwd), origin), base, base)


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


def take_outcome(request: TakeOutcome) -> Restoration:
    git = Git.of_user(request.place.origin, request.caller.variables)
    base, tip = request.place.base.commit, request.place.latest.commit
    if not request.apply:
        diff = git.run("-c", "core.quotePath=false", "diff-tree", "-p", "-M", base, tip)
        return Restoration(_changes(git, base, tip), diff=shortened(diff))
    with _index_of_files(git) as scratch:
        now, merging = scratch.line("write-tree"), scratch.using(GIT_INDEX_FILE=f"{_index_path(scratch)}.merged")
        shutil.copy2(_index_path(scratch), _index_path(merging))
        # The trivial merges, then line by line in the index: the files are touched only once all of it has worked.
        merging.run("read-tree", "-i", "-m", "--aggressive", base, now, tip)
        if conflicts := _merge_lines(merging):
            return Restoration(conflicts=conflicts, notes=(f"Commit yours, and `git merge inspan/{request.name}`.",))
        changes = _changes(git, now, merged := merging.line("write-tree"))
        created = (change.path for change in changes if change.action == "create")
        if ignored := tuple(path for path in created if _is_in_the_way(Path(git.cwd, path))):
            return Restoration(conflicts=ignored, notes=("Git ignores yours; move it out of the way.",))
        scratch.run("read-tree", "-m", "-u", now, merged)
    return Restoration(changes)


def is_id(commit: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit))


def _merge_lines(git: Git) -> tuple[str, ...]:
    """Resolves the index's unmerged files, and returns those that it cannot."""
    stages: dict[bytes, dict[bytes, tuple[bytes, str]]] = {}
    for line in split(git.run("ls-files", "--unmerged", "-z")):
        about, _, path = line.partition(b"\t")
        mode, blob, stage = about.split()
        stages.setdefault(path, {})[stage] = mode, blob.decode()
    conflicts = []
    for path, sides in stages.items():
        merged = None
        if len(sides) == 3 and all(mode.startswith(b"100") for mode, _ in sides.values()):
            base, ours, theirs = (sides[stage] for stage in (b"1", b"2", b"3"))
            merged = git.merge(*(git.run("cat-file", "blob", blob) for _, blob in (ours, base, theirs)))
        if merged is None:
            conflicts.append(well_formed(os.fsdecode(path)))
        else:
            blob, mode = git.run("hash-object", "-w", "--stdin", feed=merged).strip(), ours[0]
            line = b"%b %b\t%b\0" % (mode if base[0] == theirs[0] else theirs[0], blob, path)
            git.run("update-index", "-z", "--index-info", feed=line)
    return tuple(conflicts)


def _is_in_the_way(path: Path) -> bool:
    """An ignored file, which git would overwrite without a word."""
    return path.is_symlink() or path.is_file()


def _changes(git: Git, old: str, new: str) -> tuple[FileChange, ...]:
    fields = split(git.run("diff-tree", "-r", "-z", "--name-status", "--no-renames", old, new))
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return tuple(FileChange(well_formed(os.fsdecode(path)), _ACTIONS.get(how, "modify")) for how, path in pairs)


def _keep(git: Git, name: str, place: Travelling) -> list[str]:
    refs = {f"refs/inspan/{name}/base": place.base.commit, f"refs/inspan/{name}/tip": place.latest.commit}
    git.run("update-ref", "--stdin", feed="".join(f"update {ref} {at}\n" for ref, at in refs.items()).encode())
    return list(refs)


def _index_path(git: Git) -> str:
    return git.environment["GIT_INDEX_FILE"]


@contextmanager
def _index_of_files(git: Git) -> Iterator[Git]:
    """A scratch index that has the files as they are. It starts as the user's, so only what has changed is read."""
    with tempfile.TemporaryDirectory(prefix="inspan-index-") as folder:
        with suppress(FileNotFoundError):
            shutil.copy2(Path(git.cwd, git.line("rev-parse", "--git-path", "index")), f"{folder}/index")
        scratch = git.using(GIT_INDEX_FILE=f"{folder}/index")
        scratch.run("-c", "core.safecrlf=false", "add", "--all", "--no-warn-embedded-repo")
        yield scratch
