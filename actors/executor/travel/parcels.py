"""Git bundles on their way in or out. Each is a file until its last piece is read, or it is opened."""

import os
from pathlib import Path

from inspan.actors.executor.git import Git
from inspan.bus.errors import InspanError
from inspan.bus.travel import MAX_PARCEL_BYTES, PIECE_BYTES, Parcel, ReadParcel, WriteParcel


class Parcels:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def pack(self, git: Git, refs: list[str], held: list[str]) -> Parcel | None:
        """What `refs` reach and `held` do not, or None if that is nothing."""
        wanted = "".join([*(f"{ref}\n" for ref in refs), *(f"^{commit}\n" for commit in held)]).encode()
        if not git.run("rev-list", "-n1", "--stdin", feed=wanted):
            return None
        path = self._path(name := os.urandom(8).hex(), "out")
        git.run("bundle", "create", "--quiet", str(path), "--stdin", feed=wanted)
        if (size := path.stat().st_size) > MAX_PARCEL_BYTES:
            path.unlink()
            raise InspanError(f"The checkout's history is over {MAX_PARCEL_BYTES >> 30} GiB; use a shallow clone.")
        return Parcel(name, size, self.read(ReadParcel(name, 0)))

    def open(self, git: Git, parcel: Parcel | None) -> None:
        if parcel:
            self.write(WriteParcel(parcel.id, 0, parcel.start))
            try:
                git.run("bundle", "unbundle", str(self._path(parcel.id, "in")))
            finally:
                self._path(parcel.id, "in").unlink()

    def read(self, request: ReadParcel) -> bytes:
        with (path := self._path(request.id, "out")).open("rb") as file:
            piece = os.pread(file.fileno(), PIECE_BYTES, request.offset)
            if request.offset + len(piece) >= os.fstat(file.fileno()).st_size:
                path.unlink()
        return piece

    def write(self, request: WriteParcel) -> None:
        (path := self._path(request.id, "in")).touch(0o600)
        with path.open("r+b") as file:
            file.seek(request.offset)
            file.write(request.data)

    def _path(self, name: str, way: str) -> Path:
        if not name.isalnum():  # another machine chose it
            raise InspanError("A parcel has a malformed name.")
        return self._folder / f"{name}.{way}"
