"""`inspan batch`: its flags, its progress display and its table."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Sequence

import click

from inspan.bus.messages.commands import ConfigChange, ModelSelector, PlacementOptions
from inspan.bus.model.conversation import THINKING_LEVELS, ThinkingLevel
from inspan.bus.model.placement import Sandbox
from inspan.bus.transport.loop import ignore_result, sleep
from inspan.common.json_values import JsonObject
from inspan.common.text import one_line
from inspan.frontends.cli.completers import complete_path
from inspan.frontends.cli.flags import check_flag, check_rounds_flag, output_schema_flag
from inspan.frontends.cli.lookup import current_folder
from inspan.frontends.cli.tables import json_flag, show_json, show_table
from inspan.frontends.client.batch import Batch, TaskStatus, parse_tasks
from inspan.frontends.client.connection import Connection
from inspan.frontends.shared.blocking import connected, show, warn
from inspan.frontends.shared.prompt_input import read_text

_BAR_WIDTH = 20
_LOCAL_JOBS = 4
_REMOTE_JOBS = 128


@click.command()
@click.argument("tasks", shell_complete=complete_path)
@click.option("--on", "label", metavar="LABEL", help="Executors with this label, or `any`. Without it, worktrees here.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Tasks at once: 4 locally, or as many as the executors take.",
)
@click.option("--name", default="", metavar="NAME", help="Use a new name to run the same tasks again.")
@click.option("--model", metavar="[PROVIDER/]NAME[:LEVEL]", help="The model, by exact or fuzzy name.")
@click.option("--thinking", type=click.Choice(THINKING_LEVELS, False), metavar="LEVEL", help="The thinking level.")
@click.option("--sandbox", is_flag=True, help="Run the tools under bubblewrap.")
@click.option("--allow-network", is_flag=True, help="Use a sandbox, with network access.")
@click.option("--max-turns", type=click.IntRange(0, 10**9), metavar="N", help="The turn limit of each task.")
@click.option("--max-cost", type=click.FloatRange(0, 10**9), metavar="USD", help="The cost limit of each task.")
@check_flag
@output_schema_flag
@check_rounds_flag
@json_flag
def batch(
    tasks: str,
    label: str | None,
    jobs: int | None,
    name: str,
    model: str | None,
    thinking: ThinkingLevel | None,
    sandbox: bool,
    allow_network: bool,
    max_turns: int | None,
    max_cost: float | None,
    check_command: str | None,
    output_schema: JsonObject | None,
    check_rounds: int | None,
    as_json: bool,
) -> int:
    """Run each line of the file TASKS as a prompt, in its own copy of this checkout. Run it again to resume.

    \b
      inspan batch tasks.txt --on any --check "make test"
      inspan diff task-1f0c9a77b2; inspan apply task-1f0c9a77b2
    """

    async def work(connection: Connection) -> list[TaskStatus]:
        if connection.is_remote:
            raise click.UsageError("A batch starts from a checkout on the fleet's machine; run it there.")
        running = Batch(connection, parsed, f"{os.path.realpath(tasks)} {name}", current_folder())
        progress = _Progress(running)
        connection.on_close = running.abort  # Ctrl+C stops the spending; a killed command leaves them running
        ignore_result(connection.loop.create_task(progress.watch(connection)))
        try:
            with running.exclusive():
                await running.run(label, change, ModelSelector(model, None, thinking), at_once, progress.show)
        finally:
            progress.clear()
        return list(running.rows.values())

    parsed = parse_tasks(read_text(tasks), tasks)
    at_once = jobs or (_REMOTE_JOBS if label else _LOCAL_JOBS)
    placement = PlacementOptions(sandbox=Sandbox.from_flags(sandbox, allow_network))
    change = ConfigChange(
        max_turns=max_turns,
        max_cost=max_cost,
        placement=placement,
        check=check_command,
        check_rounds=check_rounds,
        output_schema=output_schema,
    )
    rows = connected(work)
    if as_json:
        show_json(rows)
    else:
        _show_outcomes(rows)
    return int(any(row.state != "done" for row in rows))


class _Progress:
    """A bar in a terminal. Elsewhere, a line for each task as it ends."""

    def __init__(self, running: Batch) -> None:
        self._batch = running
        self._ended = set[str]()
        self._waiting = ""

    async def watch(self, connection: Connection) -> None:
        while True:
            await sleep(connection.loop, 2)
            if (waiting := await self._batch.waiting() or "") not in ("", self._waiting):
                self.clear()
                warn(waiting)
            self._waiting = waiting

    def show(self) -> None:
        rows = self._batch.rows.values()
        if os.isatty(2):
            filled = _BAR_WIDTH * sum(row.state in ("done", "failed") for row in rows) // len(rows)
            line = f"{'█' * filled}{'░' * (_BAR_WIDTH - filled)} {_totals(list(rows))}"
            print(f"\r\x1b[K{line[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
            return
        for row in rows:
            if row.state in ("done", "failed") and row.session not in self._ended:
                self._ended.add(row.session)
                warn(f"[{len(self._ended)}/{len(rows)}] {row.state}: {one_line(row.task, 60)}")

    def clear(self) -> None:
        if os.isatty(2):
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _totals(rows: Sequence[TaskStatus]) -> str:
    counts = Counter(row.state for row in rows)
    states = (f"{counts[state]} {state}" for state in ("done", "failed", "working", "queued") if counts[state])
    return f"{', '.join(states)}; ${sum(row.cost for row in rows):.2f}"


def _show_outcomes(rows: Sequence[TaskStatus]) -> None:
    cells = [
        (
            row.session,
            row.state,
            row.host or "-",
            f"${row.cost:.2f}",
            row.branch or "-",
            one_line(row.task, 30),
            row.result,
        )
        for row in rows
    ]
    show_table(("SESSION", "STATE", "MACHINE", "COST", "BRANCH", "TASK", "RESULT"), cells, right=("COST",))
    show(_totals(rows))
