"""Brings a session's work up to date with the checkout, so that its agent can resolve merge conflicts in its own copy.

The checkout as it is now becomes the copy's base, and the changes that were not applied yet are merged onto that. The
user's files are only read.
"""

import os
import stat

from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.snapshots.versions import Tree, Version
from inspan.actors.executor.sync import checkpoints, trees
from inspan.actors.executor.sync.origin.merging import FolderMerge
from inspan.actors.executor.sync.origin.pending import CONFLICT_SUFFIX, PendingChanges
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.bus.model.placement import Checkpoint, SyncedCopy

_DELETED = b"The task deleted the path that this file is named after, and the user has changed it.\n"


def merge_onto(repository: Repository, pending: PendingChanges, base: Checkpoint) -> SyncedCopy:
    """The synced copy on a new base. Its latest checkpoint is only in the repository's temporary directory."""
    umask = repository.caller.umask
    manifest = checkpoints.read_manifest(repository.git, base.commit)
    files = checkpoints.read_files(repository.store, base.commit, manifest, umask)
    ancestor, theirs = pending.sides()
    merge = FolderMerge(os.fsencode(repository.top), repository.store, pending.merger, ancestor, theirs, mark=True)
    conflicts = {_outermost_file(path, files, theirs) for path in merge.conflicts}
    for change in merge.changes():
        if change.path in conflicts or trees.is_within(change.path, conflicts):
            continue
        is_ignored = change.before and change.path not in files  # so its content must stay on this machine
        if version := theirs.get(change.path) if is_ignored else change.after:
            files[change.path] = version
        else:
            files.pop(change.path, None)
    for path in conflicts:
        deleted = Version(stat.S_IFREG | 0o666 & ~umask, repository.store.put(_DELETED))
        files |= _set_aside(path, theirs) or {path + CONFLICT_SUFFIX: deleted}
    for folder in {folder for path in files for folder in parents(path)} - files.keys():
        files[folder] = checkpoints.usual_folder(umask)
    # The model's other branches as they were cleaned of the user's work, which the new base may no longer show
    refs = {
        name: pending.refs[ref]
        for name in pending.manifest.refs
        if (ref := f"{pending.own}/copy/{name}") in pending.refs
    }
    manifest = replace(checkpoints.with_modes(manifest, files, umask), refs=refs, ignored=pending.manifest.ignored)
    named = [base.commit, *refs.values(), *manifest.ignored_commits]
    tree = repository.store.write_tree(files)
    commit = checkpoints.write_commit(repository.git, tree, manifest, named, "The files, merged with the checkout")
    return replace(pending.place, base=base, latest=Checkpoint(commit, base.head), closed=None)


def _outermost_file(path: bytes, *sides: Tree) -> bytes:
    """The path, or the folder above it that one side has replaced with a file."""
    above = reversed(list(parents(path)))
    return next((each for each in above if any(each in side and not side[each].is_folder for side in sides)), path)


def _set_aside(top: bytes, files: Tree) -> Tree:
    """All that is at or within `top`, under the name that marks it as one side of a conflict."""
    within = (path for path in files if path == top or path.startswith(top + b"/"))
    return {top + CONFLICT_SUFFIX + path.removeprefix(top): files[path] for path in within}
