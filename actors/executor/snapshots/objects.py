"""A private git directory that stores content byte for byte. Git never sees the folder that the content came from."""

import os
import stat
import tempfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from inspan.actors.executor.git.command import Git, create_directory, output_of
from inspan.actors.executor.git.index import add_to_index, list_tree
from inspan.actors.executor.snapshots.versions import LINK_MODE, Change, Tree, Version, blob_id
from inspan.common.file_lock import holding_lock

MAX_DIFF_BYTES = 2 << 20
_GITLINK_MODE = 0o160000


class ObjectStore:
    """Content-addressed storage for file versions, in git's object format."""

    def __init__(self, directory: Path, variables: Mapping[str, str], object_format: str = "sha1") -> None:
        self.directory = directory
        self.object_format = object_format
        self.git = Git.private(directory, None, variables)

    def create(self) -> None:
        if not os.path.exists(f"{self.directory}/HEAD"):
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
            create_directory(self.directory, self.object_format)

    def put(self, data: bytes) -> str:
        """Stores content and returns its id. It writes the loose object itself, as starting git is ten times slower."""
        blob = blob_id(data, self.object_format)
        path = self._loose_path(blob)
        if not os.path.exists(path):
            self.create()
            folder = os.path.dirname(path)
            os.makedirs(folder, 0o700, exist_ok=True)
            draft = f"{folder}/tmp_obj_{os.urandom(6).hex()}"
            with open(draft, "xb") as file:
                file.write(zlib.compress(b"blob %d\0%b" % (len(data), data), 1))
            os.replace(draft, path)
        return blob

    @contextmanager
    def put_many(self) -> Iterator[Callable[[bytes], str]]:
        """A `put` that streams into one pack, which can be read once the block has ended."""
        self.create()
        importing = self.git.start("-c", "core.compression=1", "fast-import", "--quiet", "--depth=0")
        stream = importing.stdin
        assert stream

        def put(data: bytes) -> str:
            with suppress(BrokenPipeError):  # git's own words for the failure follow below
                stream.write(b"blob\ndata %d\n%b\n" % (len(data), data))
            return blob_id(data, self.object_format)

        try:
            yield put
        finally:
            output_of(importing)

    def get(self, blobs: Iterable[str]) -> dict[str, bytes]:
        """The content of each blob. Those that are missing or damaged are left out."""
        found: dict[str, bytes] = {}
        packed = []
        for blob in set(blobs):
            try:
                with open(self._loose_path(blob), "rb") as file:
                    found[blob] = zlib.decompress(file.read()).partition(b"\0")[2]
            except FileNotFoundError:
                packed.append(blob)
            except zlib.error:
                continue
        if packed and os.path.exists(f"{self.directory}/HEAD"):
            found |= _parse_batch(self.git.attempt("cat-file", "--batch", feed=_lines(packed))[1])
        return {blob: data for blob, data in found.items() if blob_id(data, self.object_format) == blob}

    def write_tree(self, tree: Tree) -> str:
        """The id of a git tree. Git keeps only files and links, and of their modes only the executable bit."""
        self.create()
        with tempfile.TemporaryDirectory(prefix="tmp_index_", dir=self.directory) as folder:
            git = self.git.using(GIT_INDEX_FILE=f"{folder}/index")
            add_to_index(git, ((path, git_mode(each), each.blob) for path, each in tree.items() if each.blob))
            return git.line("write-tree")

    def read_tree(self, treeish: str, umask: int) -> Tree:
        """The files and links of a git tree or commit, with the modes that `umask` gives new files."""
        tree = {}
        for path, mode, blob in list_tree(self.git, treeish):
            if stat.S_ISLNK(mode):
                tree[path] = Version(LINK_MODE, blob)
            elif mode != _GITLINK_MODE:
                permissions = 0o777 if mode & stat.S_IXUSR else 0o666
                tree[path] = Version(stat.S_IFREG | permissions & ~umask, blob)
        return tree

    def diff_text(self, changes: Collection[Change]) -> bytes:
        """A unified diff."""
        if not changes:
            return b""
        old = self.write_tree({change.path: change.before for change in changes if change.before})
        new = self.write_tree({change.path: change.after for change in changes if change.after})
        return self.git.run("-c", "core.quotePath=false", "diff-tree", "-p", old, new)

    def keep_only(self, blobs: Collection[str]) -> None:
        """Packs `blobs` and deletes every other object from disk. Nobody may write meanwhile."""
        objects = self.directory / "objects"
        old = [path for path in objects.glob("*/*") if path.parent.name != "info"]
        listed = self.git.line("cat-file", "--batch-check", feed=_lines(blobs)).splitlines()
        present = [line.split()[0] for line in listed if " blob " in line]
        pack = ""
        if present:
            (objects / "pack").mkdir(exist_ok=True)
            pack = self.git.line("pack-objects", "--quiet", "--threads=1", f"{objects}/pack/pack", feed=_lines(present))
        for path in old:
            if path.stem != f"pack-{pack}":
                path.unlink(missing_ok=True)

    def _loose_path(self, blob: str) -> str:
        return f"{self.directory}/objects/{blob[:2]}/{blob[2:]}"


def locked(directory: Path) -> AbstractContextManager[int]:
    """Holds a directory's lock, against other threads and this machine's other executors."""
    return holding_lock(f"{directory}/lock")


def shortened(diff: bytes) -> str:
    text = diff[:MAX_DIFF_BYTES].decode(errors="replace")
    return text if len(diff) <= MAX_DIFF_BYTES else f"{text}\n[The rest of the diff is left out.]\n"


def git_mode(version: Version) -> int:
    if version.is_link:
        return stat.S_IFLNK
    return 0o100755 if version.mode & stat.S_IXUSR else 0o100644


def _lines(blobs: Iterable[str]) -> bytes:
    return "".join(f"{blob}\n" for blob in blobs).encode()


def _parse_batch(output: bytes) -> dict[str, bytes]:
    """The output of `git cat-file --batch`."""
    found = {}
    start = 0
    while (end := output.find(b"\n", start)) >= 0:
        blob, _, *size = output[start:end].split()
        start = end + 1
        if size:
            found[blob.decode()] = output[start : start + int(size[0])]
            start += int(size[0]) + 1
    return found
