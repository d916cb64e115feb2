"""Copies the objects that git makes in a sandbox to a repository which lies outside the workspace.

That repository's own objects are read-only inside, so that no command can delete or falsify history. Each new one is
stored under the hash of its content, whatever name it was given.
"""

import hashlib
import re
import zlib

from inspan.actors.executor.git.config import object_format_of
from inspan.actors.executor.git.index import temporary_git
from inspan.actors.executor.sandbox.git_protection.folder import FileData, NoFollowFolder, Stamp

_FOLDERS = re.compile(r"objects(/([0-9a-f]{2}|pack))?")
_LOOSE = re.compile(r"objects/[0-9a-f]{2}/[0-9a-f]+")
_MAX_OBJECT_BYTES = 1 << 30


class NewObjects:
    """The objects in the private copy of one git directory."""

    def __init__(self, inside: NoFollowFolder, search_path: str) -> None:
        self._inside = inside
        self._search_path = search_path
        self._copied: dict[str, Stamp] = {}

    def copy_to(self, outside: NoFollowFolder) -> None:
        """Copies those that are new. Raises OSError or InspanError."""
        stamps = self._inside.stamps(_FOLDERS.fullmatch)
        new = {name: stamp for name, stamp in stamps.items() if self._copied.get(name) != stamp}
        object_format = object_format_of(outside.content("config"))
        for name, stamp in new.items():
            if _LOOSE.fullmatch(name):
                _copy_loose(self._inside.content(name), outside, object_format)
            elif re.fullmatch(r"objects/pack/pack-\w+\.pack", name) and (pack := self._inside.content(name)):
                with temporary_git({"PATH": self._search_path}, object_format) as git:
                    storing = git.using(GIT_OBJECT_DIRECTORY=str(outside.path / "objects"))
                    storing.run("index-pack", "--stdin", feed=pack)
            self._copied[name] = stamp


def _copy_loose(compressed: bytes, outside: NoFollowFolder, object_format: str) -> None:
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(compressed, _MAX_OBJECT_BYTES)
    except zlib.error:
        return
    digest = hashlib.new(object_format, content, usedforsecurity=False).hexdigest()
    name = f"objects/{digest[:2]}/{digest[2:]}"
    if inflater.eof and not inflater.unused_data and not outside.status(name):
        outside.write(name, FileData(compressed, 0o444))
