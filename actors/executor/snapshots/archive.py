"""One folder's private git directory. Files are kept byte for byte, whatever the project's attributes say.

objects/, index   git's own
denied            permissions that git does not keep
changes/TURN      the steps of one turn, a line of JSON each
"""

import hashlib
import os
import stat
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from inspan.actors.executor.git import Git, create_directory, split
from inspan.actors.executor.snapshots.permissions import note_modes
from inspan.actors.executor.snapshots.scanning import TooLarge, scan
from inspan.bus.home import lock
from inspan.bus.rewinding import SnapshotSettings, Turn
from inspan.bus.wire import decoder, encode

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120000
_LISTING_SECONDS = 3
_TOO_LARGE_SECONDS = 6 * 3600  # how long a folder is taken at its word
_COARSEST_CLOCK_NS = 2 * 10**9  # of a disk
_NEVER_WANTED = "node_modules/\n.venv/\n__pycache__/\n"


class Version(Struct, frozen=True, array_like=True):
    mode: int
    blob: str


class Step(Struct, frozen=True, array_like=True):
    path: bytes  # absolute, with no link on the way
    before: Version | None
    after: Version | None

    def reversed(self) -> "Step":
        return Step(self.path, self.after, self.before)


class Snapshot(Struct, frozen=True):
    tree: str
    skipped: set[bytes]
    taken_ns: int


class Archive:
    def __init__(self, directory: Path, root: str, variables: Mapping[str, str], hidden: str) -> None:
        """`hidden` is a folder to leave out, should it lie within `root`."""
        self.directory, self.root, self._hidden = directory, root, hidden
        self.git = Git.private(directory, root, variables)

    @property
    def is_too_large(self) -> bool:
        return (self.directory / "too-large").exists()

    @property
    def has_first_copy(self) -> bool:
        return (self.directory / "index").exists()

    def keep(self, data: bytes) -> str:
        """Writes git's format itself: starting git would take ten times as long as an edit does."""
        whole = b"blob %d\0%b" % (len(data), data)
        blob = hashlib.sha1(whole, usedforsecurity=False).hexdigest()
        path = self.directory / "objects" / blob[:2] / blob[2:]
        try:
            os.utime(path)  # or it could be pruned before a step names it
        except FileNotFoundError:
            self._prepare()
            path.parent.mkdir(exist_ok=True)
            draft = path.with_name(f"tmp_obj_{os.urandom(6).hex()}")
            draft.write_bytes(zlib.compress(whole, 0))
            draft.replace(path)
        return blob

    def contents(self, blobs: Iterable[str]) -> dict[str, bytes]:
        """Those that are missing are left out."""
        output = self.git.run("cat-file", "--batch", feed="".join(f"{blob}\n" for blob in set(blobs)).encode())
        found, place = {}, 0
        while place < len(output):
            end = output.index(b"\n", place)
            blob, _, *size = output[place:end].split()
            place = end + 1
            if size:
                found[blob.decode()] = output[place : place + int(size[0])]
                place += int(size[0]) + 1
        return found

    def file(self, turn: Turn, steps: Iterable[Step]) -> None:
        if lines := b"".join(b"\n" + encode(step) for step in steps if step.before != step.after):
            self._prepare()
            with self._change(turn).open("ab") as change:
                change.write(lines)

    def steps(self, turn: Turn) -> list[Step]:
        return read_steps(self._change(turn))

    def snapshot(self, limits: SnapshotSettings) -> Snapshot | None:
        """Raises `TooLarge` the first time that the folder is found so, and after that returns None."""
        self._prepare()
        verdict, latest = self.directory / "too-large", self.directory / "refs" / "latest"
        with suppress(FileNotFoundError):
            if verdict.stat().st_mtime > time.time() - _TOO_LARGE_SECONDS and verdict.read_text() == repr(limits):
                return None
        with locked(self.directory):
            began = time.time_ns()
            (self.directory / "index.lock").unlink(missing_ok=True)  # left by a git that was killed
            tree = latest.read_text().strip() if latest.exists() else ""
            latest.unlink(missing_ok=True)  # it is there only while it agrees with the index
            try:
                changed, skipped, modes = scan(self.git, limits, _LISTING_SECONDS, *self._excludes())
            except TooLarge:
                is_news = not verdict.exists()
                verdict.write_text(repr(limits))
                if is_news:
                    raise
                return None
            verdict.unlink(missing_ok=True)
            if modes:
                note_modes(self.directory, os.fsencode(self.root), modes)
            tree = self.git.line("write-tree") if changed or not tree else tree
            latest.write_text(f"{tree}\n")
        return Snapshot(tree, skipped, began)

    def compare(self, before: Snapshot, after: Snapshot) -> list[Step]:
        if before.tree == after.tree:
            return []
        fields = split(self.git.run("diff-tree", "-r", "-z", "--no-renames", before.tree, after.tree))
        root, unseen = os.fsencode(self.root).rstrip(b"/"), before.skipped | after.skipped
        steps = []
        for line, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = line[1:].decode().split()
            if path not in unseen:
                steps.append(Step(root + b"/" + path, _version(old_mode, old), _version(new_mode, new)))
        return _without_uncovered(steps, before.taken_ns)

    def unseen(self, paths: Iterable[bytes]) -> set[bytes]:
        """Those of `paths` that no snapshot holds."""
        root, held = os.fsencode(self.root).rstrip(b"/") + b"/", set(split(self.git.run("ls-files", "-z")))
        outside = {path for path in paths if not path.startswith(root) or path[len(root) :] not in held}
        return set(filter(os.path.lexists, outside))

    def _excludes(self) -> Iterator[str]:
        if os.path.isfile(own := f"{self.root}/.git/info/exclude"):
            yield f"--exclude-from={own}"
        if Path(self._hidden).is_relative_to(self.root):
            relative = os.path.relpath(self._hidden, self.root)
            yield "--exclude=/" + "".join(each if each == "/" else f"\\{each}" for each in relative)

    def _change(self, turn: Turn) -> Path:
        return self.directory / "changes" / f"{turn.at}-{zlib.crc32(turn.entry.encode()):08x}"

    def _prepare(self) -> None:
        if not (self.directory / "HEAD").exists():
            for folder in ("changes", "info"):
                (self.directory / folder).mkdir(0o700, parents=True, exist_ok=True)
            (self.directory / "info/attributes").write_text("* -text -eol -filter -ident -working-tree-encoding\n")
            (self.directory / "info/exclude").write_text(_NEVER_WANTED)
            create_directory(self.directory)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Against other threads, and other executors of this machine."""
    held = lock(directory / "lock", wait=True)
    assert held is not None
    try:
        yield
    finally:
        os.close(held)


def read_steps(change: Path) -> list[Step]:
    steps = []
    with suppress(FileNotFoundError):
        for line in change.read_bytes().split(b"\n"):
            with suppress(msgspec.DecodeError):  # blank, or cut short by a crash
                steps.append(decoder(Step).decode(line))
    return steps


def read_file(path: bytes, max_bytes: int) -> tuple[int, bytes] | None:
    """The mode, as git has it, and the content. None if there is no file. Raises OSError for one that is unfit."""
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return None
    if stat.S_ISLNK(found.st_mode):
        return LINK, os.readlink(path)
    if not stat.S_ISREG(found.st_mode) or found.st_size > max_bytes:
        raise OSError("not a regular file, or too big")
    with open(path, "rb") as file:
        return PROGRAM if found.st_mode & stat.S_IXUSR else FILE, file.read()


def _version(mode: str, blob: str) -> Version | None:
    return Version(int(mode, 8), blob) if int(mode, 8) else None


def _without_uncovered(steps: list[Step], began_ns: int) -> list[Step]:
    """A file that is no longer ignored only looks new, and taking that back would delete it.

    Its time gives it away. The files of a folder that was moved keep their times too, but are missed where they were.
    """
    rules_changed = any(step.path.endswith(b"/.gitignore") for step in steps)  # not every rule is in a snapshot
    old_ns = began_ns if rules_changed else began_ns - _COARSEST_CLOCK_NS
    moved = {step.before for step in steps if step.before}
    return [step for step in steps if step.before or step.after in moved or not _predates(step.path, old_ns)]


def _predates(path: bytes, moment_ns: int) -> bool:
    try:
        return os.lstat(path).st_ctime_ns < moment_ns
    except OSError:
        return False
