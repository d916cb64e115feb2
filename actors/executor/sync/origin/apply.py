"""Merges what a session has changed in its synced copy into the user's files, all or none, and may commit it."""

import os

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.snapshots.versions import Change
from inspan.actors.executor.sync import trees
from inspan.actors.executor.sync.origin import cleanup
from inspan.actors.executor.sync.origin.commit import CommitBuilder, PreparedCommit
from inspan.actors.executor.sync.origin.merging import FolderMerge
from inspan.actors.executor.sync.origin.pending import PendingChanges
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.origin.transaction import ApplyTransaction
from inspan.bus.messages.workspace_sync import ApplyOutcome, ApplyToOrigin
from inspan.bus.model.changes import NOTHING_NEW, Applied, MergeConflict
from inspan.bus.model.snapshots import FileChange
from inspan.common.errors import InspanError

_CHECKING_HOOKS = ("pre-commit", "commit-msg")


def apply_changes(request: ApplyToOrigin, repository: Repository, opened: ApplyTransaction) -> ApplyOutcome:
    place = request.copy
    pending = PendingChanges(repository, request.name, place, everything=request.again)
    if not request.allow_markers and (unresolved := pending.unresolved()):
        return ApplyOutcome(MergeConflict(trees.all_shown(unresolved), markers=True))
    merge = FolderMerge(os.fsencode(repository.top), opened.store, pending.merger, *pending.sides())
    if merge.conflicts:
        return ApplyOutcome(MergeConflict(trees.all_shown(merge.conflicts)))
    changes = merge.changes()
    builder = CommitBuilder(repository, pending)
    prepared = builder.prepare(request.commit) if request.commit else None
    committed = trees.read_entries(repository.git, place.base.head)
    removed = _removed_work(pending, changes, committed)
    refs = _refs_after(pending, is_committed=bool(request.commit))
    commit = prepared.commit if prepared else None
    if request.commit:
        commit = commit or builder.earlier_commit()
        refs[f"{pending.own}/commit"] = commit.id if commit else None
    rescue_ref = f"{pending.own}/removed/{place.base.commit[:12]}"
    if removed:
        refs[rescue_ref] = place.base.commit
    if failed := opened.commit(changes, refs, pending.refs, prepared):
        path, reason = min(failed.items())
        raise InspanError(f"Nothing was applied, as {trees.listed([path])} cannot be written: {reason}.")
    branch_notes = cleanup.delete_branch(repository, request.name)
    cleanup.delete_expired_refs(repository)
    left_behind = [*builder.notes(), *_describe_submodules(repository, pending, committed)]
    has_more = bool(left_behind) or pending.has_unappliable_work
    notes = [*pending.notes, *left_behind, *branch_notes, *_describe_checkout(repository, pending, prepared)]
    if has_more:
        notes.append(f"The refs under {pending.own} are kept for {cleanup.KEEP_DAYS} days.")
    if removed:
        notes.append(
            f"The session removed your uncommitted version of {trees.listed(removed)}. "
            f"`git restore --source {rescue_ref} -- PATH` brings one back."
        )
    is_news = commit is not None and not place.closed  # also if it was made before, and a kill swallowed the answer
    if pending.applied and not (changes or prepared or is_news) and pending.base != pending.latest:
        notes.append(NOTHING_NEW)
    applied = Applied(_shown(changes), commit, tuple(notes))
    return ApplyOutcome(applied, is_complete=bool(request.commit) and not has_more)


def _refs_after(pending: PendingChanges, *, is_committed: bool) -> dict[str, str | None]:
    own = pending.own
    latest = pending.place.latest.commit
    refs = cleanup.closing_refs(own, pending.place, pending.refs)
    refs |= {f"{own}/applied": latest, f"{own}/merged": pending.merged}
    if is_committed:
        refs |= {name: None for name in pending.refs if name.startswith(f"{own}/uncommitted/")}
    return refs | {f"{own}/committed": latest if is_committed else pending.committed}


def _removed_work(pending: PendingChanges, changes: list[Change], committed: trees.TreeEntries) -> list[bytes]:
    """The user's uncommitted work that the session has thrown away, as `git stash` or `git clean` does."""
    removed = []
    kept = {version.blob for version in pending.latest.values()}  # perhaps under another name
    for change in changes:
        own = pending.base.get(change.path)
        in_git = committed[change.path].id if change.path in committed else None
        theirs = pending.latest.get(change.path)
        if (
            own
            and own.blob
            and own.blob != in_git
            and own.blob not in kept
            and (theirs.blob if theirs else "") in ("", in_git)
        ):
            removed.append(change.path)
    return removed


def _describe_submodules(repository: Repository, pending: PendingChanges, committed: trees.TreeEntries) -> list[str]:
    notes = []
    place = pending.place
    if filled := pending.absent_submodules & {path.rpartition(b"/")[0] for path in pending.latest}:
        where = f"The session's files are in {pending.own}/files"
        notes.append(f"Not applied to submodules that you had not checked out: {trees.listed(filled)}. {where}.")
    if place.latest.head != place.base.head:
        theirs = trees.read_entries(repository.git, place.latest.head)
        paths = trees.submodules(committed) | trees.submodules(theirs)
        if moved := [path for path in paths if committed.get(path) != theirs.get(path)]:
            notes.append(
                f"Only {pending.own}/tip adds, removes or moves to another commit the submodules {trees.listed(moved)}."
            )
    return notes


def _describe_checkout(repository: Repository, pending: PendingChanges, prepared: PreparedCommit | None) -> list[str]:
    """Notes on what the user may not expect of their own repository."""
    notes = []
    start = pending.place.base.head
    if start and repository.refs.attempt("merge-base", "--is-ancestor", start, "HEAD")[0]:
        notes.append(
            f"The checkout has moved to another branch or history since the task began at {start[:10]}. "
            "Only the task's own changes were merged."
        )
    if prepared and repository.is_set_to("commit.gpgsign", True):
        notes.append("The commit is not signed, as inspan runs no program that git's settings name.")
    if prepared and (hooks := list(filter(repository.has_hook, _CHECKING_HOOKS))):
        notes.append(f"The commit was made without your {' and '.join(hooks)} hook{'s' * (len(hooks) > 1)}.")
    return notes


def _shown(changes: list[Change]) -> tuple[FileChange, ...]:
    """The changes as they are shown. A folder is listed only if nothing in it is."""
    implied = {folder for change in changes for folder in parents(change.path)}
    shown = []
    for change in changes:
        before = change.before if change.before and not change.before.is_folder else None
        after = change.after if change.after and not change.after.is_folder else None
        path = trees.shown(change.path)
        if not (before or after):
            if change.path in implied and not (change.before and change.after):
                continue
            before = change.before
            after = change.after
            path += "/"
        shown.append(FileChange(path, "modify" if before and after else "create" if after else "delete"))
    return tuple(shown)
