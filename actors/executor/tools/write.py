"""Writes a whole file, unless that would wipe out a change that the model has not seen."""

import codecs
import os
from typing import BinaryIO

from inspan.actors.executor import files
from inspan.actors.executor.call import PATH, Builtin, Call, Outcome, declare
from inspan.actors.executor.workspace import absolute, require_folder
from inspan.bus.conversation import Shape, Text
from inspan.bus.errors import InspanError
from inspan.bus.tools import Tool, ToolResult


class Arguments(Shape, frozen=True):
    path: str
    content: str


def _run(arguments: Arguments, call: Call) -> Outcome:
    require_folder(call.workspace.cwd)  # or its parents would quietly be made again
    path = absolute(arguments.path, call.workspace)
    if path.endswith("/"):
        raise InspanError(f"{path} names a directory; give the path of a file.")
    return call.change_file(path, len(arguments.content), lambda: _write(path, arguments, call))


def _write(path: str, arguments: Arguments, call: Call) -> ToolResult:
    call.stop_if_cancelled()
    mutations, session, data = call.machine.mutations, call.workspace.session, arguments.content.encode()
    is_new = not os.path.exists(path)
    umask = call.workspace.caller.umask
    with files.create(os.path.realpath(path), umask) if is_new else files.open_regular(path, writable=True) as file:
        if not is_new and mutations.changed_unseen(session, call.seen, files.stamp(path, file)):
            raise InspanError(f"{arguments.path} has changed since you last saw it. Read it again before writing it.")
        if "\ufffd" in arguments.content and not _is_utf8(file):
            raise InspanError(
                f"{arguments.path} is not UTF-8, and U+FFFD would replace the bytes it stands for. Use edit instead."
            )
        files.rewrite(file, data)
        stamp = mutations.record(session, files.stamp(path, file))
    return ToolResult((Text(f"Wrote {len(data)} bytes to {arguments.path}."),), file_stamp=stamp)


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
        snippet="Create or overwrite a file",
        guidelines=("Keep write for new files and full rewrites.",),
        checks_stamps=True,
    ),
    Arguments,
    _run,
)
