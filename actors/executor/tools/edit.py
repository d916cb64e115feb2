"""Replaces pieces of a file: all of them, or none."""

from inspan.actors.executor.call import PATH, Builtin, CallContext, ToolOutcome, declare, object_of, parameter
from inspan.actors.executor.fs import edit_match, files
from inspan.actors.executor.fs.diffs import describe
from inspan.actors.executor.fs.file_kinds import wide_encoding
from inspan.actors.executor.fs.path_hints import require_existing
from inspan.actors.executor.truncation import size_in_words
from inspan.actors.executor.workspace import existing
from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import Text
from inspan.bus.model.tools import Tool, ToolResult
from inspan.common.errors import InspanError
from inspan.common.text import pluralise

_MAX_FILE_BYTES = 64 << 20


class Arguments(JsonStruct, frozen=True):
    """The arguments of `edit`."""

    path: str
    edits: tuple[edit_match.Edit, ...]


def _run(arguments: Arguments, call: CallContext) -> ToolOutcome:
    path = existing(arguments.path, call.workspace)
    return call.change_file(path, lambda: _edit(arguments, call))


def _edit(arguments: Arguments, call: CallContext) -> ToolResult:
    call.stop_if_cancelled()
    write_locks = call.shared.write_locks
    session = call.workspace.session
    path = require_existing(arguments.path, call.workspace)
    with files.open_regular(path, writable=True) as file:
        if files.size_of(file) > _MAX_FILE_BYTES:
            raise InspanError(f"{path} is over {size_in_words(_MAX_FILE_BYTES)}; change it with a shell command.")
        changed_unseen = write_locks.changed_unseen(session, call.seen, files.stamp(path, file))
        before = file.read()
        if encoding := wide_encoding(before):
            raise InspanError(f"{arguments.path} is {encoding}, which edit cannot change; use a shell command.")
        try:
            splices = edit_match.plan(before, arguments.edits)
        except InspanError as error:
            raise InspanError(f"{arguments.path} was not changed: {error}") from error
        if (after := edit_match.apply(before, splices)) == before:
            raise InspanError(f"{arguments.path} was not changed: the new text is the same as the old.")
        details = describe(arguments.path, before, after, splices)
    saved = files.save(path, after, call.workspace.caller.umask)
    # An edit shows the model nothing of what someone else changed, so a later write must still be refused.
    stamp = None if changed_unseen else write_locks.record(session, saved)
    summary = f"Made {pluralise(len(splices), 'replacement')} in {arguments.path}."
    return ToolResult((Text(summary),), details=details, file_stamp=stamp)


_EDIT = object_of(
    {"oldText": parameter("string", "Exact text, just long enough to occur once"), "newText": {"type": "string"}}
)
EDIT = Builtin(
    Tool(
        declare(
            "edit",
            "Replace text in a file. Every oldText is matched against the file as it was before the call, "
            "and none may overlap. If one fails, nothing changes.",
            {"path": PATH, "edits": {"type": "array", "items": _EDIT}},
        ),
        guidelines=("Read a file before you edit it, and put all changes to it in one edit call",),
        checks_stamps=True,
    ),
    Arguments,
    _run,
)
