"""What a session has changed in its files: as a diff to review, and as it reaches the user's checkout."""

from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.model.snapshots import FileChange

FileAction = Literal["modify", "create", "delete", "rename"]
STILL_AT_WORK = "The session is still at work; wait for it, or end its run with `inspan stop`."
NOTHING_NEW = "All of it was applied before. If you have undone that, use `inspan apply --again`."


class ChangeSize(JsonStruct, frozen=True, omit_defaults=False):
    """How many files a change touches, and how many lines it adds and removes."""

    files: int = 0
    added: int = 0
    removed: int = 0


class DiffLine(JsonStruct, frozen=True):
    """One line of a hunk, with its number on each side that has it."""

    kind: Literal["context", "added", "removed"]
    text: str  # without its line feed. It may hold any control character
    old: int | None = None
    new: int | None = None
    no_newline: bool = False  # the file ends here without a line feed


class Hunk(JsonStruct, frozen=True):
    """Changed lines that lie close together, with the lines around them."""

    header: str  # as in `@@ -3,7 +3,8 @@ def main():`
    lines: tuple[DiffLine, ...]


class FileDiff(JsonStruct, frozen=True):
    """The change to one file or link. The path of an empty folder ends in a slash."""

    path: str
    action: FileAction
    old_path: str | None = None  # of a file that was renamed
    added: int = 0
    removed: int = 0
    hunks: tuple[Hunk, ...] = ()
    binary: bool = False
    too_large: bool = False  # so its hunks are left out
    beyond_git: bool = False  # an empty folder or a permission that git does not keep, so the diff's text lacks it
    modes: tuple[str, str] | None = None  # the old and the new one as git writes them, if they differ


class Diff(JsonStruct, frozen=True):
    """A session's changes, by file and as text."""

    files: tuple[FileDiff, ...] = ()
    notes: tuple[str, ...] = ()  # what the diff does not show
    diff: str = ""  # in git's unified format, without the files that are too large

    @property
    def size(self) -> ChangeSize:
        added = sum(file.added for file in self.files)
        return ChangeSize(len(self.files), added, sum(file.removed for file in self.files))


class Commit(JsonStruct, frozen=True):
    """A commit that `apply` made in the user's checkout."""

    id: str
    subject: str
    branch: str | None = None  # None: HEAD is detached


class Applied(JsonStruct, frozen=True, tag="applied"):
    """The outcome of an `apply` that succeeded."""

    files: tuple[FileChange, ...] = ()  # none if all of it was there already
    commit: Commit | None = None
    notes: tuple[str, ...] = ()


class MergeConflict(JsonStruct, frozen=True, tag="conflict"):
    """The outcome of an `apply` that changed nothing, because these paths cannot be merged."""

    paths: tuple[str, ...]
    markers: bool = False  # they would merge, but the session has left conflict markers in them


class Landing(JsonStruct, frozen=True):
    """What has become of the work in a session's synced copy. A new run makes it `open` again."""

    status: Literal["open", "conflict", "applied", "discarded"] = "open"
    unapplied: ChangeSize | None = None  # None until something is synced back, and in a log of version 0.1.0
    conflicts: tuple[str, ...] = ()  # the paths that stopped the last `apply`
    commit: Commit | None = None  # the last that an `apply` made
    next_prompt: str = ""  # the start of the first prompt after that, for the next commit's message
    setup_failure: str | None = None  # why the last run could not begin

    @property
    def is_closed(self) -> bool:
        return self.status in ("applied", "discarded")
