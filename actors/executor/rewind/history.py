"""One folder's snapshots and journals, in a private git directory. Everything here blocks.

The folder is scanned just before and just after each command. A scan's changes go to the commands that were running
since the scan before, so what people save while the model thinks goes to nobody. All state is on disk, under one lock,
because several executors may serve a folder and any of them may be killed.

    objects/        content
    entries         the scanner's index
    turns/TURN      a journal
    running/CALL    a command's journal's name; locked for as long as its executor lives
    sessions/HASH   the names of a session's journals
    limits          the project's own limits, if it has any
    losses          files with no snapshot that were seen to be deleted
"""

import hashlib
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from inspan.actors.executor.fs.no_follow import parents, status_of
from inspan.actors.executor.git.command import Git
from inspan.actors.executor.git.layout import checkout_top
from inspan.actors.executor.rewind import journal
from inspan.actors.executor.rewind.folder_limits import save_limits
from inspan.actors.executor.rewind.index_file import IndexFile
from inspan.actors.executor.rewind.journal import CallEnded, Doubt, Record, Step, Unrecorded, Writing, journal_name
from inspan.actors.executor.snapshots.objects import ObjectStore, locked
from inspan.actors.executor.snapshots.reading import read_version
from inspan.actors.executor.snapshots.scanner import Scanner
from inspan.actors.executor.snapshots.versions import Change, Version, skipped_version
from inspan.actors.executor.snapshots.walk import TooLarge, clock_slack_ns
from inspan.actors.executor.workspace import explain, path_outside
from inspan.bus.model.snapshots import SnapshotRequest, SnapshotSettings
from inspan.common.errors import InspanError
from inspan.common.file_lock import lock
from inspan.common.text import well_formed

LONG_COMMAND_SECONDS = 2
_SLOW_SCAN_SECONDS = 0.5
_LOSSES_PER_SCAN = 100  # one is enough to make a rewind careful, and `rm -r build` has thousands
_TOO_LARGE_SECONDS = 600  # how long a folder that was too large is left alone

T = TypeVar("T")


class RecordedCommand(Struct):
    """A running command whose changes are being recorded."""

    call: str
    recording: SnapshotRequest
    marker: int  # holds the lock on its file in `running/`
    began: float


class FolderHistory:
    """The record of what sessions have changed in one folder."""

    def __init__(self, agent_dir: Path, root: str, variables: Mapping[str, str], *, watch: bool = True) -> None:
        self.agent_dir = agent_dir
        self.root = root
        self.prefix = os.fsencode(root).rstrip(b"/") + b"/"  # of every path within it
        self.directory = directory_of(agent_dir, root)
        self._running = f"{self.directory}/running"  # a string, as joining a `Path` costs more than the system call
        self._variables = variables
        variables = self._without_own_programs(variables)
        self.objects = ObjectStore(self.directory, variables)
        self.scanner = Scanner(root, self.objects, variables, excluded=[str(agent_dir)], watch=watch)
        self._covered: set[bytes] = set()  # ignored files that a sandbox's file tools have written
        self._index_file = IndexFile(self.directory)
        self._saved_limits: SnapshotSettings | None = None

    def use(self, variables: Mapping[str, str]) -> None:
        """Has later scans take this caller's git and global ignore file."""
        if variables != self._variables:
            self._variables = variables
            self.scanner.variables = self._without_own_programs(variables)
            self.objects.git = Git.private(self.directory, None, self.scanner.variables)

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not os.path.exists(f"{self.directory}/lock"):
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
        with locked(self.directory):
            if not os.path.exists(f"{self.directory}/turns"):
                self._saved_limits = None
                for folder in ("running", "sessions", "turns"):
                    (self.directory / folder).mkdir(exist_ok=True)
            yield

    def prewarm(self, session: str, limits: SnapshotSettings) -> None:
        """Takes a snapshot ahead of time, so that the scan before the next command has little to read."""
        with self.locked():
            self.register(session, "")
            self.scan(limits)

    def begin_command(self, session: str, recording: SnapshotRequest, written: str | None = None) -> RecordedCommand:
        """Takes the snapshot before a command. Raises OSError or InspanError if it cannot, and journals that.

        `written` is a file that it is known to change.
        """
        with self.locked():
            name = self._open_journal(session, recording)
            began = time.monotonic()
            with self._noting_failure(name):
                self._scan_unless_too_large(recording.limits)
                if written:
                    self._cover(written, recording.limits)
                if time.monotonic() - began > _SLOW_SCAN_SECONDS:  # what was saved meanwhile is not the command's
                    self.scan(recording.limits)
            call = os.urandom(8).hex()
            marker = lock(f"{self._running}/{call}")
            assert marker is not None
            try:
                os.write(marker, name.encode())
            except OSError:
                os.close(marker)
                raise
            return RecordedCommand(call, recording, marker, time.monotonic())

    def end_command(self, command: RecordedCommand, *, overlapped: bool = False) -> None:
        """Takes the snapshot after a command, and journals its changes.

        `overlapped` says that another session ran a command which this history has not seen.
        """
        name = journal_name(command.recording.turn)
        try:
            with self.locked():
                doubt: Doubt | None = "other session" if overlapped else None
                if time.monotonic() - command.began > LONG_COMMAND_SECONDS:
                    doubt = "long command"
                marker = f"{self._running}/{command.call}"
                if not os.path.exists(marker):
                    self.append(name, [Unrecorded("the snapshots were deleted while a command ran")])
                    return
                try:
                    with self._noting_failure(name):
                        self._scan_unless_too_large(command.recording.limits)
                finally:
                    self.append(name, [CallEnded(command.call, doubt)])
                    os.unlink(marker)
        finally:
            os.close(command.marker)

    def record_write(self, session: str, recording: SnapshotRequest, path: str, write: Callable[[], T]) -> T:
        """Runs `write`, which changes that one file, wherever it is. A failure to record does not stop it."""
        limits = recording.limits
        real = os.fsencode(os.path.realpath(path))
        new_folders = [folder for folder in parents(real) if not os.path.lexists(folder)]
        call = os.urandom(8).hex()

        def note_outcome() -> None:
            with suppress(OSError):
                changes = [Change(each, None, self._save(each, limits)) for each in reversed(new_folders)]
                after = self._save(real, limits)
                changes += [Change(name, before, after, is_hard_linked) for name in names]
                now = time.time_ns()
                steps = [Step(each, "file tool", now, call) for each in changes if each.before != each.after]
                self.append(turn, [*steps, CallEnded(call)])

        with ExitStack() as stack:
            with suppress(OSError):
                stack.enter_context(self.locked())
                turn = self._open_journal(session, recording)
                is_hard_linked = os.path.isfile(real) and os.lstat(real).st_nlink > 1
                names = [real, *(self._other_names(real, limits) if is_hard_linked else ())]
                stack.enter_context(self.own_changes(limits, [*names, *new_folders]))
                before = self._save(real, limits)
                self.append(turn, [Writing(call, name, before, time.time_ns(), new_folders) for name in names])
                stack.callback(note_outcome)
            return write()

    def verify(self, recording: SnapshotRequest, since_ns: int, until_ns: int) -> None:
        """Scans everything, for what commands changed unseen by the watcher, as through a short-lived hard link."""
        with self.locked():
            if not self.has_index:
                return
            changes = self.scan(recording.limits, full=True)
            entries = self.scanner.index.entries
            earliest_ns = since_ns - clock_slack_ns(since_ns)
            missed = [
                Step(self._absolute(change), "command", until_ns, doubt="unwatched")
                for change in changes
                if change.before and change.after and earliest_ns <= entries[change.path].changed_ns <= until_ns
            ]
            name = journal_name(recording.turn)
            if missed and os.path.exists(f"{self.directory}/turns/{name}"):
                self.append(name, missed)

    @contextmanager
    def own_changes(self, limits: SnapshotSettings, paths: Collection[bytes]) -> Iterator[None]:
        """Keeps what the block does to `paths` from being taken for the work of a command that is running."""
        has_commands = bool(os.listdir(self._running))
        if has_commands:
            with suppress(OSError, InspanError):  # the commands' own scans will say so
                self.scan(limits)
        try:
            yield
        finally:
            if has_commands:
                with suppress(OSError, InspanError):
                    self.scan(limits, own=set(paths))

    def scan(self, limits: SnapshotSettings, *, own: Collection[bytes] = (), full: bool = False) -> list[Change]:
        """Brings the snapshot up to date, and records the changes for the commands that are or were running."""
        if (index := self._index_file.load_if_changed()) is not None:
            self.scanner.start_from(index)
        had_snapshot = bool(self.scanner.index.scanned_ns)
        changes = self.scanner.scan(limits, also=self._covered, full=full)
        try:
            absolute = [change for change in map(self._absolute, changes) if change.path not in own] * had_snapshot
            self._attribute(absolute, had_snapshot)
            self._note_losses(absolute)
            self._index_file.save(self.scanner.index, self.scanner.updates)
        except BaseException:
            self._index_file.forget()
            raise
        return changes

    @property
    def has_index(self) -> bool:
        return os.path.exists(self._index_file.path)

    def append(self, name: str, records: Iterable[Record]) -> None:
        journal.append(f"{self.directory}/turns/{name}", records)

    def register(self, session: str, name: str) -> None:
        """Notes whose a journal is, so that it can be deleted with the session."""
        with open(f"{self.directory}/sessions/{session_key(session)}", "a") as owned:
            owned.write(f"\n{name}")

    def close(self) -> None:
        with suppress(FileNotFoundError), locked(self.directory):  # a scan may be using the watcher
            self.scanner.close()

    def _without_own_programs(self, variables: Mapping[str, str]) -> Mapping[str, str]:
        """The variables with a PATH outside the project, where a sandboxed command could put a `git`."""
        return {**variables, "PATH": path_outside(self.root, variables)}

    def _open_journal(self, session: str, recording: SnapshotRequest) -> str:
        """Creates the turn's journal if need be, and returns its name. Even an empty one shows that it was recorded."""
        name = journal_name(recording.turn)
        if not os.path.exists(f"{self.directory}/turns/{name}"):
            self.register(session, "" if recording.for_parent else name)
            self.append(name, [])
        if recording.limits != self._saved_limits:
            with suppress(InspanError):  # while the settings cannot be read, nothing expires by them
                save_limits(self.agent_dir, self.directory, recording.limits)
                self._saved_limits = recording.limits
        return name

    def _cover(self, path: str, limits: SnapshotSettings) -> None:
        """Takes an ignored file into the snapshots, from now on."""
        within = os.fsencode(os.path.realpath(path)).removeprefix(self.prefix)
        entry = self.scanner.index.entries.get(within)
        if entry and entry.version.is_file and entry.version.skipped == "ignored":
            self._covered.add(within)
            self.scan(limits)

    def _attribute(self, changes: list[Change], had_snapshot: bool) -> None:
        calls = sorted(os.listdir(self._running))
        if changes or not had_snapshot:
            self._journal_for(calls, changes, had_snapshot)
        for call in calls:
            if (orphan := lock(f"{self._running}/{call}")) is not None:
                os.unlink(f"{self._running}/{call}")
                os.close(orphan)

    def _journal_for(self, calls: list[str], changes: list[Change], had_snapshot: bool) -> None:
        by_journal = {Path(self._running, call).read_text(): call for call in calls}
        by_journal.pop("", None)  # killed before its command began
        doubt: Doubt | None = "other session" if len(by_journal) > 1 else None
        now = time.time_ns()
        for name, call in by_journal.items():
            if had_snapshot:
                self.append(name, [Step(change, "command", now, call, doubt) for change in changes])
            else:
                self.append(name, [Unrecorded("the snapshot from before a command is missing")])

    def _note_losses(self, changes: list[Change]) -> None:
        now = time.time_ns()
        lost = [change for change in changes if change.before and change.before.stamp and not change.after]
        if lost:
            steps = [Step(change, "command", now) for change in lost[:_LOSSES_PER_SCAN]]
            journal.append(f"{self.directory}/losses", steps)

    def _scan_unless_too_large(self, limits: SnapshotSettings) -> None:
        verdict = f"{self.directory}/too-large"
        is_known = os.path.exists(verdict)
        if is_known:
            known_limits, _, reason = Path(verdict).read_text().partition("\n")
            if known_limits == repr(limits) and 0 <= time.time() - os.path.getmtime(verdict) < _TOO_LARGE_SECONDS:
                raise StillTooLarge(reason)
        try:
            self.scan(limits)
        except TooLarge as error:
            Path(verdict).write_text(f"{limits!r}\n{error}")
            if is_known:
                raise StillTooLarge(str(error)) from error
            raise
        if is_known:
            os.unlink(verdict)

    @contextmanager
    def _noting_failure(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, InspanError) as error:
            self.append(name, [Unrecorded(describe_failure(self.root, error))])
            raise

    def _other_names(self, path: bytes, limits: SnapshotSettings) -> list[bytes]:
        """A file's hard links within the folder, which a write changes too."""
        try:
            self._scan_unless_too_large(limits)
        except (OSError, InspanError):
            return []
        return [self.prefix + name for name in self.scanner.index.other_names(path.removeprefix(self.prefix))]

    def _save(self, path: bytes, limits: SnapshotSettings) -> Version | None:
        try:
            found = read_version(b"/", path, max_bytes=limits.max_file_megabytes << 20)
        except OSError:
            status = status_of(b"/", path)
            if not status:
                return None
            is_large = status.st_size > limits.max_file_megabytes << 20
            return skipped_version(status, "too large" if is_large else "unreadable")
        if found and found[0].blob:
            self.objects.put(found[1])
        return found[0] if found else None

    def _absolute(self, change: Change) -> Change:
        return replace(change, path=self.prefix + change.path)


class StillTooLarge(TooLarge):
    """A folder is too large, as it was before, so the user has been told already."""


def root_of(cwd: str, variables: Mapping[str, str]) -> str:
    """The folder to take snapshots of: the whole checkout, whose ignore files apply and which a command can reach."""
    cwd = os.path.realpath(cwd)
    top = checkout_top(cwd)
    if top is None or top == "/" or top == os.path.realpath(variables.get("HOME") or "/"):
        return cwd
    return top


def directory_of(agent_dir: Path, root: str) -> Path:
    name = hashlib.sha256(os.fsencode(root)).hexdigest()[:24]
    copies = os.path.realpath(agent_dir / "workspaces")
    within = Path(root).relative_to(copies).parts if Path(root).is_relative_to(copies) else ()
    if len(within) > 2:  # a workspace copy's snapshots lie beside it, and go when it does
        return Path(copies, *within[:2], "snapshots", name)
    return agent_dir / "snapshots" / name


def session_key(session: str) -> str:
    return hashlib.sha256(session.encode()).hexdigest()[:24]


def describe_failure(root: str, error: Exception) -> str:
    if isinstance(error, TooLarge):
        return well_formed(f"{root} is too large for snapshots ({error})")
    reason = explain(error) if isinstance(error, OSError) else str(error).removesuffix(".")
    return well_formed(f"no snapshot of {root} could be taken ({reason})")
