"""Imports an extension's source, and finds the `Extension` objects in it."""

import importlib
import importlib.util
import os
import re
import site
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from inspan.actors.extension_host.api.extension import Extension
from inspan.bus.model.bundled import BUNDLED
from inspan.bus.model.resources import ExtensionSource
from inspan.common.agent_dir import AgentDir
from inspan.common.cached_folders import touch_and_expire
from inspan.common.errors import InspanError

_TOOL_HOOK = r"""["']tool_(call|result)["']"""


def local_path(source: ExtensionSource, agent_dir: AgentDir) -> str:
    """Where a source's code is on this machine. That of a remote workspace is copied here."""
    if source.scope == "bundled":
        return f"{Path(__file__).parents[2]}/bundled/{source.path}"
    if all(_text_of(Path(file)) == text for file, text in source.files.items()):
        return source.path
    root = f"{agent_dir.run}/code/{zlib.crc32(repr(source.files).encode()):08x}"
    for file, text in source.files.items():
        copy = Path(root + os.path.normpath(f"/{file}"))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text, "utf-8")
    touch_and_expire(Path(root))
    return root + source.path


def load(source: ExtensionSource, path: str) -> list[Extension]:
    if source.library and os.path.isdir(source.library) and source.library not in sys.path:
        sys.path.insert(0, source.library)  # what the host has already imported stays as it is
        site.addsitedir(source.library)
    bundled = source.scope == "bundled"
    module = importlib.import_module(f"inspan.bundled.{source.path}") if bundled else _imported(Path(path))
    found = list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, Extension)))
    if not found:
        raise InspanError("it makes no `Extension()`; see docs/extensions.md")
    for extension in found:
        extension.path = source.path
        extension.scope = source.scope
        if bundled:  # `--name` switches it on
            extension.flags.setdefault(source.path, False)
    return found


def may_check_tool_calls(source: ExtensionSource, path: str, had_tool_hook: bool) -> bool:
    """Whether an extension that did not load may be there to check tool calls.

    If its text cannot be read, all that is known is whether the session had such a hook before.
    """
    if source.scope == "bundled":
        return source.path in BUNDLED and BUNDLED[source.path].is_gate
    texts = [_text_of(file) for file in (Path(path).rglob("*.py") if os.path.isdir(path) else [Path(path)])]
    return any(re.search(_TOOL_HOOK, text) for text in texts if text) or (had_tool_hook and not (texts and all(texts)))


def _imported(path: Path) -> ModuleType:
    file = path / "__init__.py" if path.is_dir() else path
    if not os.path.isfile(file) or file.suffix != ".py":
        raise InspanError("there is no such Python file; restore it, or drop it from the session with --no-extensions")
    name = f"inspan_extension_{zlib.crc32(os.fsencode(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    exec(compile(file.read_bytes(), str(file), "exec"), vars(module))  # never cached bytecode, which may be stale
    return module


def _text_of(file: Path) -> str | None:
    with suppress(OSError):
        return file.read_text("utf-8-sig", "replace")
    return None
