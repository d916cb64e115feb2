"""What a call acts on, as the rules see it. Paths are resolved where the tools run."""

import asyncio
import os

from msgspec import Struct

from inspan.extension import Context, ToolError, ToolUse

WEB_TOOLS = ("web_fetch", "web_search")  # they change nothing here, but what they are given leaves the machine
_EDITING_TOOLS = ("edit", "write")


class Subject(Struct, frozen=True):
    """A call's tool, and its command, path or host."""

    tool: str
    read_only: bool
    root: str  # the project, with links followed
    command: str | None = None
    path: str | None = None  # where it really leads
    given_path: str = ""  # absolute, as it was written
    harmless: frozenset[int] = frozenset()  # which of its simple commands only read, and nothing that is protected
    reads: tuple["Subject", ...] = ()  # the files that its commands name, each as a call of `read`
    host: str | None = None  # of a URL, in lower case and ASCII
    is_ordinary_edit: bool = False  # so accept edits mode allows it

    def names(self, *, to_allow: bool) -> tuple[str, ...]:
        """The tool names whose rules apply. Any call with a command is limited as bash is, but only a job is allowed as
        it is.
        """
        like_bash = self.tool == "job_start" if to_allow else self.command is not None
        return (self.tool.lower(), "bash") if like_bash else (self.tool.lower(),)


async def subject_of(call: ToolUse, ctx: Context) -> Subject:
    if call.name in WEB_TOOLS:
        host = _host_of(call.arguments.get("url")) if call.name == "web_fetch" else None
        return Subject(call.name, False, ctx.cwd, host=host)
    command, path = (
        value if isinstance(value, str) else None for value in map(call.arguments.get, ("command", "path"))
    )
    if command is None and path is None:
        return Subject(call.name, call.read_only, ctx.cwd)
    # The root is asked for each time, as a session's tools can move to another folder.
    if path is None:
        return Subject(call.name, call.read_only, await ctx.real_path("."), command)
    root, real = await asyncio.gather(ctx.real_path("."), ctx.real_path(path, existing=call.name != "write"))
    given = os.path.normpath(os.path.join(root, path))
    is_edit = call.name in _EDITING_TOOLS and command is None
    is_ordinary = is_edit and await _is_ordinary_file(real, given, root, ctx)
    return Subject(call.name, call.read_only, root, command, real, given, is_ordinary_edit=is_ordinary)


def is_within(path: str, folder: str) -> bool:
    return os.path.commonpath((path, folder)) == folder


async def _is_ordinary_file(real: str, given: str, root: str, ctx: Context) -> bool:
    """Whether it is a file of the project that does not configure git or inspan, nor is hidden as such files are.

    A file called HEAD could make a folder a repository, with a config of its own.
    """
    if not is_within(real, root) or os.path.basename(real).upper() == "HEAD":
        return False
    if any(is_within(path, root) and "/." in path.removeprefix(root.rstrip("/")) for path in (real, given)):
        return False
    # Behind a link, or by the user's choice, these can have any name. A task's copy is itself in the last one.
    folders = await asyncio.gather(*map(ctx.real_path, (".git", ".inspan", str(ctx.agent_dir))))
    return not any(is_within(folder, root) and is_within(real.lower(), folder.lower()) for folder in folders)


def _host_of(url: object) -> str | None:
    """The host as `web_fetch` reads it, since two parsers may disagree about an odd URL."""
    from inspan.bundled.webtools.download import parse_url

    try:
        return parse_url(str(url)).raw_host.decode().lower().rstrip(".")
    except ToolError:
        return None
