"""Finds the files that have changed beside the model's edits. A language server expects its client to tell it."""

from inspan.extension import Context

CREATED = 1  # LSP's `FileChangeType`
CHANGED = 2
DELETED = 3
_KINDS = {"A": CREATED, "D": DELETED}
_GIT = "git --no-optional-locks -c core.quotePath=false"


class DiskChanges:
    """Compares the folder with the commit that was checked out when the server started."""

    def __init__(self, commit: str | None) -> None:
        self._commit = commit
        self._last: dict[str, int] = {}

    @classmethod
    async def start(cls, ctx: Context) -> "DiskChanges":
        head = await ctx.shell(f"{_GIT} rev-parse --verify HEAD 2>/dev/null")
        changes = cls(head.output.split()[-1] if head.exit_code == 0 else None)
        await changes.find(ctx)
        return changes

    async def find(self, ctx: Context) -> dict[str, int] | None:
        """Every file that may have changed since the last time, with how. None if git cannot tell."""
        if not self._commit:
            return None
        listed = await ctx.shell(
            f"{_GIT} diff --name-status --no-renames --relative {self._commit} -- 2>/dev/null && "
            f"{_GIT} ls-files --others --exclude-standard 2>/dev/null"
        )
        if listed.exit_code or listed.truncated:
            return None
        rows = (line.rpartition("\t") for line in listed.output.splitlines())
        now = {path: _KINDS.get(status or "A", CHANGED) for status, _, path in rows}
        undone = {CREATED: DELETED, CHANGED: CHANGED, DELETED: CREATED}
        changes = {path: undone[kind] for path, kind in self._last.items()}
        changes |= {path: CHANGED if kind == CREATED and path in self._last else kind for path, kind in now.items()}
        self._last = now
        return changes
