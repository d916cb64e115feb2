"""Git packs on their way in or out. Each is a file until its last piece is read, or it is opened."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from inspan.actors.executor.git.command import Git, output_of
from inspan.bus.messages.workspace_sync import CHUNK_BYTES, MAX_PACK_BYTES, Pack, ReadPack, WritePack
from inspan.common.errors import InspanError

# A smaller pack is taken apart, as `git fetch` does, so that a repository does not fill with tiny ones.
_LOOSE_OBJECTS = 100
_LOOSE_BYTES = 64 << 10


class PackFiles:
    """The packs that this executor is sending or receiving, a chunk at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def pack(self, git: Git, commits: Iterable[str], held: Iterable[str]) -> Pack | None:
        """What `commits` reach and `held` do not, or None if that is nothing."""
        return self.offer(lambda path: write_pack(git, path, commits, held))

    def offer(self, write: Callable[[Path], object]) -> Pack | None:
        """Whatever file `write` makes at the path that it is given, to be sent like a pack. None if it makes none."""
        name = os.urandom(8).hex()
        path = self._path(name, "out")
        try:
            write(path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        if not path.exists():
            return None
        if (size := path.stat().st_size) > MAX_PACK_BYTES:
            path.unlink()
            limit = f"{MAX_PACK_BYTES >> 30} GiB"
            raise InspanError(f"The files and history to send are over {limit}; use a shallow clone, or ignore some.")
        return Pack(name, size, self.read(ReadPack(name, 0)))

    def open(self, pack: Pack | None, *targets: Git) -> None:
        if pack:
            with self.received(pack) as path:
                for git in targets:
                    read_pack(git, path)

    @contextmanager
    def received(self, pack: Pack) -> Iterator[Path]:
        """The file that has come in, which is removed afterwards."""
        self.write(WritePack(pack.id, 0, pack.start))
        path = self._path(pack.id, "in")
        try:
            yield path
        finally:
            path.unlink()

    def read(self, request: ReadPack) -> bytes:
        path = self._path(request.id, "out")
        with path.open("rb") as file:
            piece = os.pread(file.fileno(), CHUNK_BYTES, request.offset)
            if request.offset + len(piece) >= os.fstat(file.fileno()).st_size:
                path.unlink()
        return piece

    def write(self, request: WritePack) -> None:
        path = self._path(request.id, "in")
        path.touch(0o600)
        with path.open("r+b") as file:
            file.seek(request.offset)
            file.write(request.data)

    def _path(self, name: str, way: str) -> Path:
        if not name.isalnum():  # another machine chose it
            raise InspanError("A pack has a malformed name.")
        return self._folder / f"{name}.{way}"


def write_pack(git: Git, path: Path, commits: Iterable[str], held: Iterable[str], *options: str) -> bool:
    """Writes a pack file, unless it would be empty, and says whether. What a partial clone lacks is left out."""
    wanted = "".join([*(f"{commit}\n" for commit in commits), *(f"^{commit}\n" for commit in held)])
    packing = ("pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset", "--missing=allow-any", *options)
    has_objects = False
    try:
        with path.open("wb") as file:
            output_of(git.start(*packing, stdout=file), wanted.encode())
        has_objects = _count(path) > 0
    finally:
        if not has_objects:
            path.unlink(missing_ok=True)
    return has_objects


def read_pack(git: Git, path: Path) -> None:
    is_small = _count(path) < _LOOSE_OBJECTS and path.stat().st_size < _LOOSE_BYTES
    command = ("unpack-objects", "-q") if is_small else ("index-pack", "--stdin")
    with path.open("rb") as file:
        output_of(git.start(*command, stdin=file))


def _count(pack: Path) -> int:
    """The number of objects, which follows the signature and the version."""
    with pack.open("rb") as file:
        return int.from_bytes(file.read(12)[8:], "big")
