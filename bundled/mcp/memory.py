"""What earlier sessions learned of a server, so that the first prompt need not wait for it.

A server's tools are remembered for the folder that it ran in, since they may depend on the project. That it was slow is
remembered for all folders. Both are only a cache: a file that cannot be read or written counts as absent.
"""

import hashlib
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, json

from inspan.mcp_config import ServerConfig

_KEEP_SECONDS = 30 * 86_400


class ListedTool(Struct, frozen=True):
    """A tool, as its server lists it."""

    name: str
    description: str | None
    input_schema: dict[str, Any]


class Offering(Struct, frozen=True):
    """What a server adds to a request."""

    tools: list[ListedTool] = []  # without the hidden ones
    instructions: str = ""
    has_resources: bool = False


class ServerMemory:
    """The files about one server. Another configuration, or another value of a variable in it, is another server."""

    def __init__(self, agent_dir: Path, name: str, config: ServerConfig, cwd: str) -> None:
        written = json.encode(config).decode()
        variables = [os.environ.get(variable) for variable in re.findall(r"\$\{(\w+)", written)]
        server = _digest(name, written, variables)
        self._folder = agent_dir / "mcp-cache"
        self._offering = self._folder / f"{server}-{_digest(cwd if config.url is None else '')}.json"
        self._slow = self._folder / f"{server}.slow"

    @property
    def was_slow(self) -> bool:
        return os.path.exists(self._slow)

    def recall(self) -> Offering | None:
        try:
            return json.decode(self._offering.read_bytes(), type=Offering)
        except (OSError, DecodeError):
            return None

    def remember(self, offering: Offering | None, *, is_slow: bool) -> None:
        with suppress(OSError):
            self._folder.mkdir(0o700, exist_ok=True)
            _write_or_remove(self._slow, b"" if is_slow else None)
            _write_or_remove(self._offering, json.encode(offering) if offering else None)
            for file in self._folder.iterdir():
                if file.stat().st_mtime < time.time() - _KEEP_SECONDS:
                    file.unlink()


def _write_or_remove(file: Path, content: bytes | None) -> None:
    if content is None:
        file.unlink(missing_ok=True)
    else:
        file.write_bytes(content)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
