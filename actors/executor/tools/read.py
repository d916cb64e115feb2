"""Reads a stretch of a text file, or an image. Time and memory follow the stretch, not the file."""

import io
import os
import shlex
from typing import BinaryIO

from msgspec.structs import replace

from inspan.actors.executor.call import PATH, Builtin, CallContext, ToolOutcome, clamp_count, declare, parameter
from inspan.actors.executor.fs import file_kinds, files, images
from inspan.actors.executor.fs.path_hints import require_existing
from inspan.actors.executor.truncation import (
    MAX_BYTES,
    MAX_LINES,
    MAX_SIZE,
    WINDOW_BYTES,
    count_lines,
    keep_head,
    size_in_words,
    with_notices,
)
from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import Text, text_of
from inspan.bus.model.tools import Tool, ToolResult
from inspan.common.errors import InspanError
from inspan.common.media import SNIFF_BYTES, sniff_image
from inspan.common.text import pluralise, well_formed

_LOOKAHEAD_BYTES = 16 << 20  # how far lines are counted for the sake of a total
_SKIP_BYTES = 1 << 20


class Arguments(JsonStruct, frozen=True):
    """The arguments of `read`."""

    path: str
    offset: float | None = None
    limit: float | None = None


def _run(arguments: Arguments, call: CallContext) -> ToolOutcome:
    path = require_existing(arguments.path, call.workspace)
    with files.open_regular(path) as file:
        size = files.size_of(file)
        head = os.pread(file.fileno(), file_kinds.HEAD_BYTES, 0)
        stamp = files.stamp(path, file)  # before the content, so that a save in between counts as unseen
        if mime_type := sniff_image(head[:SNIFF_BYTES]):
            result = _read_image(file, size, f"{arguments.path} ({mime_type})", call)
        elif encoding := file_kinds.wide_encoding(head):
            result = _read_wide_text(file, size, encoding, path, arguments, call)
        elif size and file_kinds.is_binary(head):
            result = _describe_binary(head, size, arguments.path)
        else:
            result = _read_text(file, size, path, arguments, call)
    return replace(result, file_stamp=stamp)


def _read_image(file: BinaryIO, size: int, label: str, call: CallContext) -> ToolResult:
    if size > images.MAX_FILE_BYTES:
        content = images.left_out(f"the file is {size_in_words(size)}")
    else:
        content = images.fit_image(file.read(), call.workspace.image_limits)
    return ToolResult((Text(f"Image file {label}"), *content))


def _describe_binary(head: bytes, size: int, name: str) -> ToolResult:
    facts = ", ".join(filter(None, (file_kinds.binary_kind(head), size_in_words(size))))
    return ToolResult.text(f"[{name} is a binary file ({facts}), so it is not shown. Use a command that can read it.]")


def _read_wide_text(
    file: BinaryIO, size: int, encoding: str, path: str, arguments: Arguments, call: CallContext
) -> ToolResult:
    if size > _LOOKAHEAD_BYTES:
        advice = f"Read parts of it through `iconv -f {encoding} -t UTF-8`."
        return ToolResult.text(f"[{arguments.path} is {size_in_words(size)} of {encoding} text. {advice}]")
    data = file.read().decode(encoding, "replace").encode()
    result = _read_text(io.BytesIO(data), len(data), path, arguments, call)
    notice = f"This file is {encoding}. edit cannot change it, and write would save it as UTF-8."
    text = text_of(result.content)
    details = result.details or {"lines": count_lines(text.encode())}
    return replace(result, content=(Text(with_notices(text, notice)),), details=details)


def _read_text(file: BinaryIO, size: int, path: str, arguments: Arguments, call: CallContext) -> ToolResult:
    first = clamp_count(arguments.offset, 1)
    _seek_line(file, first, call)
    data = file.read(min(size, _LOOKAHEAD_BYTES)) if size else _read_unsized(file)
    total = first + data.count(b"\n") if len(data) < _LOOKAHEAD_BYTES else None
    selected = data if arguments.limit is None else _first_lines(data, clamp_count(arguments.limit, 1))
    kept = keep_head(selected[:WINDOW_BYTES].decode(errors="replace"))
    if not kept.truncated and len(selected) == len(data):
        return ToolResult.text(kept.content)
    if kept.first_line_exceeds_limit:
        notice = _long_line_notice(path, first, data)
    else:
        last = first + kept.content.count("\n")
        extent = f"{total}, with {total - last} more" if total else f"a file of {size_in_words(size)}"
        notice = f"Lines {first}-{last} of {extent}. Read on with offset={last + 1}."
    details = {"lines": count_lines(kept.content.encode())}  # without the notice
    result = ToolResult((Text(with_notices(kept.content, notice)),), details=details)
    if not kept.truncated:
        return result
    kept = replace(kept, total_lines=count_lines(selected), total_bytes=len(selected))
    return replace(result, details={**details, "truncation": kept})


def _first_lines(data: bytes, count: int) -> bytes:
    """The first `count` lines, without the last one's line feed unless that ends the data."""
    end = -1
    for _ in range(count):
        end = data.find(b"\n", end + 1)
        if end in (-1, len(data) - 1):
            return data
    return data[:end]


def _read_unsized(file: BinaryIO) -> bytes:
    """Reads a file that reports no size, as those in /proc do, which come a page at a time."""
    data = bytearray()
    while len(data) < _LOOKAHEAD_BYTES and (chunk := file.read(WINDOW_BYTES)):
        data += chunk
    return bytes(data)


def _seek_line(file: BinaryIO, wanted: int, call: CallContext) -> None:
    line = 1
    while line < wanted:
        call.stop_if_cancelled()
        if not (chunk := file.read(_SKIP_BYTES)):
            raise InspanError(f"offset {wanted} is past the end of the file, which has {pluralise(line, 'line')}.")
        line_feeds = chunk.count(b"\n")
        if line + line_feeds >= wanted:
            file.seek(-len(chunk.split(b"\n", wanted - line)[-1]), os.SEEK_CUR)
        line += line_feeds


def _long_line_notice(path: str, number: int, data: bytes) -> str:
    length = len(data.partition(b"\n")[0])
    size = f"{'at least ' if length >= _LOOKAHEAD_BYTES else ''}{size_in_words(length)}"
    command = f"sed -n '{number}{{p;q;}}' {shlex.quote(well_formed(path))} | head -c {MAX_BYTES}"
    return f"Line {number} is {size}, too long for the limit of {MAX_SIZE}. See its start with: {command}"


READ = Builtin(
    Tool(
        declare(
            "read",
            f"Read a text file or view an image. Text stops at {MAX_LINES} lines or {MAX_SIZE}; go on with offset.",
            {"path": PATH},
            {"offset": parameter("number", "First line, from 1"), "limit": parameter("number", "Number of lines")},
        ),
        guidelines=("Look at files with read, not cat or sed",),
        read_only=True,
    ),
    Arguments,
    _run,
)
