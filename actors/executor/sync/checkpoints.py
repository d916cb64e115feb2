"""A folder's files as a git commit: the bytes as on disk in its tree, and what git does not keep in its message.

Such a commit is never on a branch. One from version 0.1.0 has no manifest, and its files went through git's filters.
"""

import stat
from collections.abc import Iterable, Set
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import join, parents
from inspan.actors.executor.git.command import Git
from inspan.actors.executor.git.index import checked_path
from inspan.actors.executor.snapshots.objects import ObjectStore
from inspan.actors.executor.snapshots.scanner import Scanner
from inspan.actors.executor.snapshots.versions import Tree, Version
from inspan.actors.executor.sync import trees
from inspan.bus.model.snapshots import SnapshotSettings
from inspan.common.errors import InspanError

LIMITS = SnapshotSettings(max_files=500_000, max_megabytes=4096, max_file_megabytes=1024)
_MARK = b"\nInspan-Manifest: "
_ID_PREFIX = 12
_FORBIDDEN_NAMES = frozenset(b".Git .gIt .giT .GIt .GiT .gIT .GIT".split())  # git leaves these out without a word

# Another machine chooses these names, and they go into the input of `git update-ref`, where a separator would end one.
_RefName = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x20]+\Z")]


class IgnoredCommit(Struct, frozen=True):
    """The ignored files that the model has made, as a checkpoint of their own, which no diff, apply or branch reads."""

    commit: str
    paths: tuple[bytes, ...]  # the outermost


class CheckpointManifest(Struct, frozen=True, omit_defaults=True):
    """What a checkpoint records besides its git tree."""

    permissions: tuple[tuple[bytes, int], ...] = ()  # where they are not what the umask gives
    empty_folders: tuple[bytes, ...] = ()
    branch: _RefName | None = None  # the one that is checked out in the copy, if the model has switched
    refs: dict[_RefName, str] = {}  # the copy's others, as `heads/NAME`, `tags/NAME` and `stash/NUMBER`
    ignored: IgnoredCommit | None = None
    notes: tuple[str, ...] = ()  # what the copy has and this commit does not
    earlier: tuple[str, ...] = ()  # how the ids of the checkpoints before this one start, oldest first

    @property
    def ignored_commits(self) -> list[str]:
        return [self.ignored.commit] if self.ignored else []

    def following(self, commit: str) -> tuple[str, ...]:
        """`earlier` for the next checkpoint, if this one is `commit`."""
        return (*self.earlier, commit[:_ID_PREFIX])

    def position_of(self, commit: str) -> int | None:
        prefix = commit[:_ID_PREFIX]
        return self.earlier.index(prefix) if prefix in self.earlier else None


def read_manifest(git: Git, commit: str) -> CheckpointManifest:
    failed, text = git.attempt("cat-file", "commit", commit)
    if failed:
        cure = "fetch its refs/inspan from where it ran, or start a new session"
        raise InspanError(f"The session's commit {commit[:_ID_PREFIX]} is not in this repository; {cure}.")
    _, found, encoded = text.rpartition(_MARK)
    try:
        return msgspec.json.decode(encoded, type=CheckpointManifest) if found else CheckpointManifest()
    except msgspec.DecodeError as error:
        raise InspanError(f"The commit {commit[:_ID_PREFIX]} has a malformed manifest: {error}.") from error


def read_files(store: ObjectStore, commit: str, manifest: CheckpointManifest, umask: int) -> Tree:
    """The files, links and folders, with the modes that someone with this umask would have given them."""
    files = store.read_tree(commit, umask)
    empty = [checked_path(path) for path in manifest.empty_folders]
    folders = {*empty, *(folder for path in (*files, *empty) for folder in parents(path))}
    if not folders.isdisjoint(files):
        raise InspanError(f"The workspace has both a file and a folder at {trees.listed(folders & files.keys())}.")
    files |= dict.fromkeys(folders, usual_folder(umask))
    for path, bits in manifest.permissions:
        if path in files and not files[path].is_link:
            files[path] = replace(files[path], mode=stat.S_IFMT(files[path].mode) | bits & 0o777)
    return files


def scanned_files(scanner: Scanner) -> Tree:
    """The files, links and folders that the last scan saved, and that git can hold."""
    files = {path: entry.version for path, entry in scanner.index.entries.items() if not entry.version.skipped}
    if forbidden := _forbidden_paths(scanner):
        return {
            path: each for path, each in files.items() if not (path in forbidden or trees.is_within(path, forbidden))
        }
    return files


def _forbidden_paths(scanner: Scanner) -> set[bytes]:
    return {join(folder, name) for folder, names in scanner.index.children.items() for name in _FORBIDDEN_NAMES & names}


def without_if_empty(files: Tree, folders: Set[bytes]) -> Tree:
    """The files without those of `folders` that hold nothing else."""
    if not folders:
        return files
    occupied = {folder for path in files.keys() - folders for folder in parents(path)}
    return {path: version for path, version in files.items() if path in occupied or path not in folders or version.blob}


def unsaved_paths(scanner: Scanner) -> set[bytes]:
    """The paths that the last scan should have saved and could not."""
    return {path for path, reason in scanner.skipped().items() if reason != "ignored"} | _forbidden_paths(scanner)


def describe_unsaved(paths: set[bytes]) -> str:
    causes = f"unreadable, not a regular file, over {LIMITS.max_file_megabytes} MB or under a name that git forbids"
    return f"being {causes}: {trees.listed(paths)}."


def with_modes(manifest: CheckpointManifest, files: Tree, umask: int) -> CheckpointManifest:
    """The manifest of `files`. Permissions that it lists already stay listed, since another umask may read them."""
    listed = dict(manifest.permissions)
    permissions = tuple(
        (path, version.mode & 0o777)
        for path, version in sorted(files.items())
        if not version.is_link
        and (listed.get(path) == version.mode & 0o777 or (version.mode ^ _usual_mode(version.mode, umask)) & 0o777)
    )
    occupied = {path.rpartition(b"/")[0] for path in files}
    empty = tuple(sorted(path for path, version in files.items() if version.is_folder and path not in occupied))
    return replace(manifest, permissions=permissions, empty_folders=empty)


def write_commit(git: Git, tree: str, manifest: CheckpointManifest, named: Iterable[str | None], subject: str) -> str:
    """Writes a checkpoint. Every commit that it names is a parent, so that one ref and one pack cover them all."""
    options = (part for parent in dict.fromkeys(named) if parent for part in ("-p", parent))
    message = f"{subject}\n".encode() + _MARK + msgspec.json.encode(manifest) + b"\n"
    return git.line("commit-tree", *options, tree, feed=message)


def usual_folder(umask: int) -> Version:
    return Version(_usual_mode(stat.S_IFDIR, umask))


def _usual_mode(mode: int, umask: int) -> int:
    bits = 0o777 if stat.S_ISDIR(mode) or mode & stat.S_IXUSR else 0o666
    return stat.S_IFMT(mode) | bits & ~umask
