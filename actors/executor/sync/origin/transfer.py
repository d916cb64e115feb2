"""The user's checkout: where a workspace starts from, and where its work comes back. Only these refs are changed.

refs/inspan/NAME/base     the files as they were copied, uncommitted ones included
refs/inspan/NAME/files    the files as they were last synced back
refs/inspan/NAME/tip      the session's work alone, as commits to merge
refs/inspan/NAME/copy/*   the other branches, tags and stashes that the model made
refs/inspan/NAME/ignored  the ignored files that the model made
refs/heads/inspan/NAME    follows the tip, until the user checks it out or moves it
"""

import os
from collections.abc import Iterable
from pathlib import Path

from inspan.actors.executor.fs.no_follow import parents
from inspan.actors.executor.git.command import split
from inspan.actors.executor.git.layout import checkout_top, is_object_id
from inspan.actors.executor.snapshots.objects import git_mode
from inspan.actors.executor.snapshots.versions import Tree
from inspan.actors.executor.sync import checkpoints, trees
from inspan.actors.executor.sync.checkpoints import CheckpointManifest
from inspan.actors.executor.sync.origin.attributes import Attributes
from inspan.actors.executor.sync.origin.branch import BranchBuilder
from inspan.actors.executor.sync.origin.repository import Repository
from inspan.actors.executor.sync.origin.scanning import CheckoutScans
from inspan.actors.executor.sync.packs import PackFiles
from inspan.bus.messages.workspace_sync import ExportedOrigin, ExportOrigin
from inspan.bus.model.placement import Checkpoint, SyncedCopy
from inspan.common.errors import InspanError
from inspan.common.text import one_line

_LARGE_INDEX_BYTES = 150_000  # about 2,000 files
_COPIED_SETTINGS = ("core.autocrlf", "core.eol", "core.filemode", "core.symlinks", "user.name", "user.email")


def find_checkout(cwd: str) -> str:
    if not (top := checkout_top(os.path.realpath(cwd))):
        raise InspanError(
            f"{cwd} is in no git checkout, and only a checkout can be copied; "
            "run `git init`, or name a folder with --on MACHINE:/path."
        )
    return top


def snapshot_origin(repository: Repository, scans: CheckoutScans, agent_dir: Path) -> Checkpoint:
    """Takes a snapshot of the checkout, and keeps it in the repository."""
    _refuse_home_folder(repository)
    head = repository.refs.resolve("HEAD^{commit}")
    committed = trees.read_entries(repository.git, head)
    with scans.scan(repository, committed) as scanner:
        files = _without_folders_of_ignored_files(checkpoints.scanned_files(scanner), scanner.skipped())
        unsaved = checkpoints.unsaved_paths(scanner)
    own = agent_dir.resolve()
    if own.is_relative_to(repository.top):
        inside = {os.fsencode(own.relative_to(repository.top))}
        if inside == {b"."} or any(version.blob and trees.is_within(path, inside) for path, version in files.items()):
            raise InspanError(
                f"The agent directory {own} would be copied with the checkout, keys and all; have git ignore it."
            )
    notes = (f"Not copied to the workspace, {checkpoints.describe_unsaved(unsaved)}",) if unsaved else ()
    manifest = checkpoints.with_modes(CheckpointManifest(notes=notes), files, repository.caller.umask)
    is_clean = head and committed == {path: (git_mode(each), each.blob) for path, each in files.items() if each.blob}
    tree = f"{head}^{{tree}}" if is_clean else repository.store.write_tree(files)
    commit = checkpoints.write_commit(repository.git, tree, manifest, [head], "The files as they left")
    repository.keep([commit], filter(None, [head]))
    return Checkpoint(commit, head)


def export_origin(request: ExportOrigin, repository: Repository, packs: PackFiles) -> ExportedOrigin:
    """Packs what an executor needs to make a copy."""
    place = request.copy
    git = repository.git
    if request.sandboxed:
        _refuse_foreign_repository(repository)
    manifest = checkpoints.read_manifest(git, place.latest.commit)  # says so if the commit is gone
    old = repository.read_refs(f"refs/inspan/{request.name}")
    repository.update_refs(_checkpoint_refs(request.name, place, manifest, old))
    hidden, settings = _view_of_files(repository, place)
    if request.known_commits is None:
        return ExportedOrigin(
            shallow=repository.shallow,
            objects=str(repository.object_directory),
            hidden=hidden,
            settings=settings,
            is_large=_is_large(repository),
        )
    asked = "".join(f"{commit}\n" for commit in request.known_commits if is_object_id(commit)).encode()
    found = git.line("cat-file", "--batch-check", feed=asked).split("\n")
    held = [line.split()[0] for line in found if " commit " in line]
    try:
        history = packs.pack(git, [place.base.commit], held)
    except InspanError as error:
        if repository.is_partial:
            cure = "use --worktree, or a clone with --filter=blob:none"
            raise InspanError(f"This partial clone lacks history that another machine needs; {cure}.") from error
        raise
    changes = None if place.latest == place.base else packs.pack(git, [place.latest.commit], [place.base.commit])
    return ExportedOrigin(history, changes, shallow=repository.shallow, hidden=hidden, settings=settings)


def import_changes(repository: Repository, name: str, place: SyncedCopy, previous: str) -> tuple[str, ...]:
    """Keeps a copy's new checkpoint, and moves the session's refs and branch. Returns notes for the user."""
    git = repository.git
    _check_ids([place.latest.commit, place.latest.head or place.latest.commit])
    manifest = checkpoints.read_manifest(git, place.latest.commit)
    _check_ids([*manifest.refs.values(), *manifest.ignored_commits])
    own = f"refs/inspan/{name}"
    branch = f"inspan/{name}"
    old = repository.read_refs(own, f"refs/heads/{branch}")
    builder = BranchBuilder(repository, place)
    # A stash is no part of a push, and means nothing without the changes that were uncommitted.
    others = {
        f"{own}/copy/{ref}": commit if ref.startswith("stash/") else builder.rewritten(commit)
        for ref, commit in manifest.refs.items()
    }
    old_tip = old.get(f"{own}/tip")
    tip = builder.tip(_taken(repository, old_tip) if old_tip and old.get(f"{own}/base") == place.base.commit else ())
    repository.keep([place.latest.commit, tip, *others.values()], [place.base.commit])
    notes = [*(one_line(note, 2000) for note in manifest.notes), *builder.notes(), *describe_refs(own, manifest)]
    is_ours = old.get(f"refs/heads/{branch}") in (None, previous, old_tip, tip)
    if not (is_ours and repository.move_branch(branch, tip)):
        notes.append(
            f"The branch {branch} is checked out or was moved, so it stays; the session's work is in {own}/tip."
        )
    repository.update_refs({ref: None for ref in old if ref.startswith(f"{own}/copy/") and ref not in others})
    repository.update_refs(_checkpoint_refs(name, place, manifest, old) | {f"{own}/tip": tip} | others)
    return tuple(notes)


def describe_refs(own: str, manifest: CheckpointManifest) -> list[str]:
    notes = []
    if names := trees.listed(os.fsencode(f"{own}/copy/{name}") for name in manifest.refs):
        notes.append(f"The session's other branches, tags and stashes are kept as {names}.")
    if manifest.ignored:
        notes.append(
            f"Kept, but not applied or on the branch, as git ignores them: {trees.listed(manifest.ignored.paths)}. "
            f"`git restore --overlay --source {own}/ignored -- PATH` brings one."
        )
    return notes


def _refuse_home_folder(repository: Repository) -> None:
    """Refuses a checkout that holds the home folder. Untracked files are copied too, and there they include keys."""
    user_home = repository.caller.variables.get("HOME")
    if user_home and Path(user_home).resolve().is_relative_to(repository.top):
        raise InspanError(
            f"The git checkout at {repository.top} holds your home folder, which must not be copied; "
            "run `git init` in the project's own folder."
        )


def _refuse_foreign_repository(repository: Repository) -> None:
    if not repository.is_the_checkouts_own():
        raise InspanError(
            f"{repository.top}/.git leads to a repository elsewhere, whose history the sandbox would show; "
            f"if it is this project's, run `git config core.worktree {repository.top}`."
        )


def _without_folders_of_ignored_files(files: Tree, skipped: Iterable[bytes]) -> Tree:
    """The files without the folders in which everything is ignored, as git takes those for ignored too."""
    return checkpoints.without_if_empty(files, {folder for path in skipped for folder in parents(path)})


def _checkpoint_refs(
    name: str, place: SyncedCopy, manifest: CheckpointManifest, old: dict[str, str]
) -> dict[str, str | None]:
    own = f"refs/inspan/{name}"
    refs: dict[str, str | None] = {f"{own}/base": place.base.commit, f"{own}/files": place.latest.commit}
    refs[f"{own}/ignored"] = manifest.ignored.commit if manifest.ignored else None
    if old.get(f"{own}/base") not in (None, place.base.commit):  # the session had another workspace before this one
        earlier = old.get(f"{own}/files") or old.get(f"{own}/tip") or old[f"{own}/base"]
        refs[f"{own}/earlier/{earlier[:12]}"] = earlier
    return refs


def _view_of_files(repository: Repository, place: SyncedCopy) -> tuple[tuple[bytes, ...], dict[str, str]]:
    """The files that git is to overlook in the copy, and its settings there, so that its status is the origin's."""
    settings = {name: repository.settings[name] for name in _COPIED_SETTINGS if name in repository.settings}
    if repository.is_partial:
        settings["remote.origin.promisor"] = "true"  # or git would not commit while files are missing
    if place.base.head and not repository.git.attempt("diff-tree", "--quiet", place.base.head, place.base.commit)[0]:
        return (), settings
    committed = trees.read_entries(repository.git, place.base.head)
    base = trees.read_similar(repository.git, place.base.commit, place.base.head, committed)
    different = [path for path in committed if committed[path] != base.get(path)]
    absent = {path for path in different if path not in base} - trees.submodules(committed)
    hidden = absent & repository.skipped_by_sparse_checkout() if absent else set()
    hidden |= Attributes(repository, base).filtered([path for path in different if path in base])
    if b".gitmodules" in base:  # their files are in the copy already, where `git submodule update` would fail
        listing = ("config", "--null", "--no-includes", "--blob", base[b".gitmodules"].id, "--get-regexp", r"\.path$")
        for name, _, path in (item.partition(b"\n") for item in split(repository.git.attempt(*listing)[1])):
            if any(each.startswith(path + b"/") for each in base):
                settings[trees.shown(name).removesuffix("path") + "update"] = "none"
    return tuple(sorted(hidden)), settings


def _is_large(repository: Repository) -> bool:
    index = repository.directory / "index"
    return index.exists() and index.stat().st_size > _LARGE_INDEX_BYTES


def _taken(repository: Repository, tip: str) -> list[str]:
    """The latest commits of the branch that the user has in a ref of their own, as after a merge or a push."""
    users = ("--exclude=inspan/*", "--branches", "--remotes", "--tags", "HEAD")
    listed = repository.refs.line("rev-list", "--ignore-missing", "--boundary", tip, "--not", *users, "--").split()
    return [line[1:] for line in listed if line.startswith("-")] if listed else [tip]


def _check_ids(commits: list[str]) -> None:
    if not all(map(is_object_id, commits)):
        raise InspanError("The executor sent back a malformed commit id.")
