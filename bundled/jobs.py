"""Lets the model start long-running commands, read what they print, and stop them. It can also sleep."""

import asyncio
import os
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from inspan.extension import Context, Extension, InspanError, ToolError

ext = Extension()
ext.set_active_tools(["+sleep"])
_MAX_RUNNING = 32
_MAX_UNREAD = 30_000  # characters; the oldest go first
_LAST_OUTPUT = 4000  # characters, in the message that a job has ended
_FIRST_OUTPUT_SECONDS = 0.3


class BackgroundJob:
    """One background command, with the output that the model has not read yet."""

    task: "asyncio.Task[None]"

    def __init__(self, command: str) -> None:
        self.id = os.urandom(3).hex()
        self.command = command
        self.ending: str | None = None
        self.watched = 0  # by calls that will themselves tell the model how it ended
        self._unread = ""
        self._dropped = 0
        self._changed = asyncio.Event()
        self._awaited: list[str] = []  # looked for as output comes, since it may be dropped before anyone wakes

    def __str__(self) -> str:
        return f"Job {self.id} {self.ending or 'is running'}: {self.command[:200]}"

    def add_output(self, text: str) -> None:
        unread = self._unread + text
        self._awaited = [words for words in self._awaited if not (unread and words in unread)]
        self._unread = unread[-_MAX_UNREAD:]
        self._dropped += max(0, len(unread) - _MAX_UNREAD)
        self._changed.set()

    def last_output(self) -> str:
        """How the job stands, with the end of what is unread. That stays unread if there is more of it."""
        text = self._unread[-_LAST_OUTPUT:]
        if len(text) < len(self._unread):
            whole_lines = text.partition("\n")[2]  # what is left of a key that was cut in two could not be masked
            return f"{self}\n[job_read has the earlier output]\n{whole_lines}"
        self._unread = ""
        return f"{self}\n{text or 'No new output.'}"

    async def report(self, seconds: float, until: str | None = None) -> str:
        """What is new, once the job has ended, or printed `until`, or the time is up."""
        self.watched += 1
        if until is not None:
            self._awaited.append(until)
            self.add_output("")
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    while not (self.ending or (until is not None and until not in self._awaited)):
                        self._changed.clear()
                        await self._changed.wait()
        finally:
            self.watched -= 1
            if until is not None and until in self._awaited:
                self._awaited.remove(until)
        dropped = f"[{self._dropped:,} earlier characters were dropped]\n" if self._dropped else ""
        text = self._unread
        self._unread = ""
        self._dropped = 0
        return f"{self}\n{dropped}{text or 'No new output.'}"


_jobs: dict[str, BackgroundJob] = {}


@ext.tool(guidelines=["Start servers, watchers and other commands that do not end soon with job_start, not bash."])
async def job_start(
    command: str,
    ctx: Context,
    server: Annotated[bool, Meta(description="True if it does not end by itself, as a server or watcher")] = False,
) -> str:
    """Start a shell command in the background. You are told when it ends, which also wakes you from sleep."""
    if sum(not job.ending for job in _jobs.values()) >= _MAX_RUNNING:
        raise ToolError(f"{_MAX_RUNNING} jobs are running already; stop one first.")
    job = BackgroundJob(command)
    _jobs[job.id] = job
    job.task = ctx.spawn(_run(job, ctx, server=server))
    return await job.report(_FIRST_OUTPUT_SECONDS, "")


@ext.tool(read_only=True)
async def job_read(
    job: Annotated[str | None, Meta(description="Its id; leave it out to list the jobs")] = None,
    wait: Annotated[float, Meta(ge=0, le=300, description="Seconds to wait for it to end")] = 0,
    until: Annotated[str | None, Meta(description="Stop waiting once its output holds this text")] = None,
) -> str:
    """Get what a job has printed since you last read it, and whether it still runs."""
    return await _find(job).report(wait, until) if job else _listing()


@ext.tool
async def job_stop(job: str, ctx: Context) -> str:
    """Stop a job and everything that it started."""
    found = _find(job)
    await _stop(found, ctx)
    return await found.report(5)


@ext.command("jobs", argument_hint="[stop ID]")
async def jobs(words: str, ctx: Context) -> str:
    """List the background jobs, or stop one."""
    match words.split():
        case []:
            return _listing()
        case ["stop", job]:
            await _stop(_find(job), ctx)
            return f"Stopped job {job}."
    raise ToolError("Use /jobs, or /jobs stop ID.")


async def _run(job: BackgroundJob, ctx: Context, *, server: bool) -> None:
    ending = "was stopped"
    _show_count(ctx)
    try:
        if not server:
            await ctx.set_waiting(job.id, f"job {job.id} ({job.command[:200]})")
        ending = f"ended with status {(await ctx.shell(job.command, on_output=job.add_output)).exit_code}"
    except InspanError as error:
        ending = f"was lost ({error})"
    finally:
        job.ending = ending
        job.add_output("")
        _show_count(ctx)
    if not job.watched:
        await ctx.send_message(job.last_output(), kind="job", deliver="wake")
    await ctx.set_waiting(job.id, None)  # last, or the task would be ready for a moment


async def _stop(job: BackgroundJob, ctx: Context) -> None:
    job.task.cancel()
    await ctx.set_waiting(job.id, None)


def _find(job: str) -> BackgroundJob:
    if job not in _jobs:
        raise ToolError(f"There is no job {job}; jobs end when their session is closed or reloaded. {_listing()}")
    return _jobs[job]


def _listing() -> str:
    return "\n".join(map(str, _jobs.values())) or "There are no jobs."


def _show_count(ctx: Context) -> None:
    running = sum(not job.ending for job in _jobs.values())
    ctx.set_status("jobs", f"{running} job{'s' * (running > 1)}" if running else None)
