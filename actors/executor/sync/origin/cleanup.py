"""Removes the branch and the refs of a task that was applied, discarded or deleted.

refs/inspan/NAME/closed/TIME  when all of this checkpoint had been applied, in Unix seconds. The refs expire from then
refs/inspan/NAME/removed/ID   a base with uncommitted work of the user's that `apply` removed. It is never deleted
"""

import time
from contextlib import suppress

from inspan.actors.executor.sync.origin.repository import Repository
from inspan.bus.model.placement import SyncedCopy
from inspan.common.errors import InspanError

KEEP_DAYS = 30


def closing_refs(own: str, place: SyncedCopy, old: dict[str, str]) -> dict[str, str | None]:
    """The changes to a task's refs that start the time after which they expire."""
    earlier: dict[str, str | None] = {name: None for name in old if name.startswith(f"{own}/closed/")}
    return earlier | {f"{own}/closed/{int(time.time())}": place.latest.commit}


def delete_branch(repository: Repository, name: str) -> list[str]:
    """Deletes a task's branch, unless the user has made it theirs. Returns a note if so."""
    branch = f"inspan/{name}"
    refs = repository.read_refs(f"refs/heads/{branch}", f"refs/{branch}/tip")
    commit = refs.get(f"refs/heads/{branch}")
    if not commit or (commit == refs.get(f"refs/{branch}/tip") and repository.delete_branch(branch)):
        return []
    return [f"The branch {branch} is checked out or was moved, so it stays."]


def delete_task(repository: Repository, name: str) -> list[str]:
    """Deletes a task's branch and refs. Returns notes on what stays."""
    notes = delete_branch(repository, name)
    _delete_refs(repository, f"refs/inspan/{name}")
    return notes


def keep_files(repository: Repository, name: str, commit: str) -> None:
    """Gives a fork that has not run yet a ref of its own, as so far only its source's kept its files."""
    ref = f"refs/inspan/{name}/files"
    if not repository.refs.resolve(ref) and repository.git.resolve(f"{commit}^{{commit}}"):
        repository.update_refs({ref: commit})


def _delete_refs(repository: Repository, own: str) -> None:
    """Leaves a task's files to `git gc`, which by default keeps them for another two weeks."""
    repository.update_refs({name: None for name in repository.read_refs(own) if not name.startswith(f"{own}/removed/")})


def delete_expired_refs(repository: Repository) -> None:
    """A ref that is locked is left for the next time, as this is done in passing."""
    for name, commit in repository.read_refs("refs/inspan/*/closed/*").items():
        own, _, seconds = name.rpartition("/closed/")
        if not seconds.isdecimal() or int(seconds) >= time.time() - KEEP_DAYS * 86_400:
            continue
        with suppress(InspanError):
            if repository.refs.resolve(f"{own}/files") in (commit, None):
                _delete_refs(repository, own)
            else:  # the task has gone on
                repository.update_refs({name: None})
