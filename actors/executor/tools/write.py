"""Writes a whole file, unless that would wipe out a change that the model has not seen."""

import codecs
import os
from contextlib import suppress
from typing import BinaryIO

from inspan.actors.executor.call import PATH, Builtin, CallContext, ToolOutcome, declare
from inspan.actors.executor.fs import files
from inspan.actors.executor.workspace import absolute, existing
from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import Text
from inspan.bus.model.tools import Tool, ToolResult
from inspan.common.errors import InspanError


class Arguments(JsonStruct, frozen=True):
    """The arguments of `write`."""

    path: str
    content: str


def _run(arguments: Arguments, call: CallContext) -> ToolOutcome:
    path = absolute(arguments.path, call.workspace)
    if path.endswith("/"):
        raise InspanError(f"{path} names a directory; give the path of a file.")
    return call.change_file(path, lambda: _write(path, arguments, call))


def _write(path: str, arguments: Arguments, call: CallContext) -> ToolResult:
    call.stop_if_cancelled()
    workspace = call.workspace
    data = arguments.content.encode()
    if os.path.exists(path):
        _check_overwrite(path, arguments, call)
    had_folder = os.path.isdir(workspace.cwd)
    stamp = call.shared.write_locks.record(workspace.session, files.save(path, data, workspace.caller.umask))
    summary = f"Wrote {len(data)} bytes to {arguments.path}."
    if not had_folder and os.path.isdir(workspace.cwd):
        summary += " The working directory had been removed; it was made again, and holds nothing else."
    return ToolResult((Text(summary),), file_stamp=stamp)


def _check_overwrite(path: str, arguments: Arguments, call: CallContext) -> None:
    with files.open_regular(path, writable=True) as file:
        write_locks = call.shared.write_locks
        session = call.workspace.session
        stamp = files.stamp(path, file)
        is_unknown = files.size_of(file) and not write_locks.known_versions(session, call.seen, stamp.path)
        if is_unknown and _is_being_read(path, call):
            raise InspanError(
                f"{arguments.path} was not written: you read it in this same reply, so you had not seen what it holds. "
                "Look at that result, and write it again if that is still right."
            )
        if write_locks.changed_unseen(session, call.seen, stamp):
            raise InspanError(f"{arguments.path} has changed since you last saw it. Read it again before writing it.")
        if "\ufffd" in arguments.content and not _is_utf8(file):
            raise InspanError(
                f"{arguments.path} is not UTF-8, and U+FFFD would replace the bytes it stands for. Use edit instead."
            )


def _is_being_read(path: str, call: CallContext) -> bool:
    for other in call.being_read:
        with suppress(OSError, InspanError):  # that read has failed
            if os.path.samefile(path, existing(other, call.workspace)):
                return True
    return False


def _is_utf8(file: BinaryIO) -> bool:
    try:
        for _ in codecs.iterdecode(iter(lambda: file.read(files.SMALL_BYTES), b""), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


WRITE = Builtin(
    Tool(
        declare(
            "write",
            "Create a file, with any missing folders, or replace all of its content.",
            {"path": PATH, "content": {"type": "string"}},
        ),
        guidelines=("Keep write for new files and full rewrites",),
        checks_stamps=True,
    ),
    Arguments,
    _run,
)
