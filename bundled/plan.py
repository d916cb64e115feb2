"""Enforces plan mode: the session only reads until the user has accepted a plan.

The model keeps its tools, and their calls are refused, because a change of tools would cost it the cached prefix. For
the same reason `submit_plan` is declared only with the first request in plan mode, and then stays.
"""

from inspan.bundled.shell.reading import only_reads
from inspan.extension import Block, Context, Extension, Mode, Span, Text, ToolError, ToolResult, ToolUse, events

ext = Extension()
ext.flag("plan", True)
ACCEPT = "Accept"
REVISE = "Keep planning"
_ACCEPT_IN: dict[str, Mode] = {"Accept, and ask before each change": "ask", "Accept, and allow edits": "accept-edits"}
_READING = "plain commands that only read, such as git log, rg, ls or sed -n, with no $, redirection or leading *"
_SECTION = (
    f"You are planning, so nothing can be changed. You can read files and run {_READING}. Study the project, then call "
    "submit_plan with the steps, the files that each touches, and how you will check the result."
)
_BLOCKED = f"Nothing can be changed until the user accepts a plan; call submit_plan. You can run {_READING}."


class _Branch:
    endings = 0  # how often planning has ended on it
    is_restored = False  # until then, a session with no mode may be one that is to plan


@ext.on("session_start")
async def start(ctx: Context) -> None:
    """Begins to plan, unless a mode has been chosen or planning is over."""
    logged = await ctx.entries("planning")
    _Branch.endings = logged.count(False)
    at_first = bool(ctx.flag("plan")) and ctx.settings.get("startInPlanMode", True) is not False
    if await _mode(ctx) is None and [at_first, *logged][-1]:
        await ctx.set_mode("plan")
    _Branch.is_restored = True
    await tell_model(ctx)


@ext.on("session_tree")
async def plan_again_on_going_back(ctx: Context) -> None:
    """Going back to before a plan was accepted goes back to planning."""
    before = _Branch.endings
    _Branch.endings = (await ctx.entries("planning")).count(False)
    if _Branch.endings < before:
        await ctx.set_mode("plan")


@ext.on("flag_given")
async def plan_again(given: events.FlagGiven, ctx: Context) -> None:
    if (given.name, given.value) == ("plan", True):
        await ctx.set_mode("plan")


@ext.on("before_agent_start")
@ext.on("turn_end")
async def tell_model(ctx: Context) -> None:
    """Runs just before a request, so that a mode which the user only passes through leaves no trace."""
    now = await ctx.snapshot()
    is_planning = now.state.config.mode == "plan"
    ext.section("plan", _SECTION if is_planning else None)
    searching = [] if any(tool.name == "bash" for tool in now.tools) else ["+grep", "+find", "+ls"]
    ext.set_active_tools(["+submit_plan", *searching] if is_planning or "submit_plan" in now.declared_tools else None)


@ext.on("tool_call")
async def guard(call: ToolUse, ctx: Context) -> Block | None:
    is_planning = call.mode == "plan" or (call.mode is None and not _Branch.is_restored)
    return None if not is_planning or await only_reads(call, ctx) else Block(_BLOCKED)


@ext.tool(read_only=True, sequential=True, active=False)
async def submit_plan(plan: str, ctx: Context) -> str | ToolResult:
    """While you are planning, show the user your plan, in Markdown, and wait for their decision."""
    config = (await ctx.snapshot()).state.config
    if config.mode != "plan":
        raise ToolError("You are not planning, so there is no plan to accept. Do the work.")
    before = config.previous_mode
    answer = await ctx.ask(
        "select",
        f"Accept this plan, and go back to {before.replace('-', ' ')} mode?" if before else "Accept this plan?",
        message=plan,
        format="markdown",
        options=(ACCEPT, REVISE, *(label for label, mode in _ACCEPT_IN.items() if mode != before)),
        text="Or type what should change",
        free_text=True,
        yes=ACCEPT,
        no=REVISE,
    )
    if answer.unheard:
        ctx.notify("Nobody could be asked about the plan. To carry it out: inspan -c -p '/plan accept'")
        return "Nobody is there to accept it now. Give the whole plan as your answer, and stop."
    if answer.value == ACCEPT or answer.value in _ACCEPT_IN:
        await _end_planning(ctx, _ACCEPT_IN.get(str(answer.value)))
        return "The plan is accepted, and you can change things again. Carry it out."
    if answer.value == REVISE:
        answer = await ctx.ask("input", "What should change?", free_text=True)
    if not answer.value:
        return ToolResult((Text("Not accepted. The user will say why."),), terminate=True)
    return f"Not accepted. The user says: {answer.value}"


@ext.command("plan", argument_hint="[on|off|accept]")
async def switch(words: str, ctx: Context) -> None:
    """Switch plan mode on or off, accept the plan, or plan a task."""
    is_task = len(words.split()) > 1
    is_planning = await _mode(ctx) == "plan"
    word = "on" if is_task else words.lower() or ("off" if is_planning else "on")
    if word not in ("on", "off", "accept"):
        raise ToolError("Use /plan, /plan on, /plan off, /plan accept, or /plan with a task.")
    if word == "accept" and not is_planning:
        raise ToolError("The session is not in plan mode, so there is no plan to accept.")
    if word != "on":
        await _end_planning(ctx)
    elif not is_planning:
        await ctx.set_mode("plan")
        await ctx.append_entry("planning", True, view=[Span("Planning: nothing can be changed.", "accent")])
    if is_task or word == "accept":
        await ctx.send_user_message(words if is_task else "I accept the plan. Carry it out.")


async def _end_planning(ctx: Context, mode: Mode | None = None) -> None:
    """Goes on in the given mode, or else in the one from before the planning."""
    config = (await ctx.snapshot()).state.config
    if config.mode == "plan":
        await ctx.append_entry("planning", False, view=[Span("Planning is over.", "accent")])
        _Branch.endings += 1
    if mode or config.mode == "plan":
        await ctx.set_mode(mode or config.previous_mode)
    await tell_model(ctx)


async def _mode(ctx: Context) -> Mode | None:
    return (await ctx.snapshot()).state.config.mode
