"""Lets the model hand tasks to child sessions, which work side by side."""

import asyncio
from typing import Annotated

from msgspec import Meta

from inspan.extension import Context, Extension, InspanError, Text, ToolError, ToolResult

ext = Extension()
_ROLE = "You are doing one task for another agent, which sees only your last message. Put all that it needs there."
_FLAGS: dict[str, str | bool] = {"plan": False}  # a parent that is still planning cannot start a child
_slots = asyncio.Semaphore(8)
_working: dict[str, str] = {}  # a child's id, to what it is doing


@ext.tool(
    parallel=True, guidelines=["Give independent tasks to subagents in one reply, so that they run side by side."]
)
async def subagent(
    task: Annotated[str, Meta(description="All that it needs to know: it sees nothing of this conversation")],
    ctx: Context,
    tools: Annotated[list[str] | None, Meta(description="Some of your own; all of them if left out")] = None,
    model: str | None = None,
) -> ToolResult:
    """Hand a task to another agent with a fresh context, in the same project, and get its answer."""
    own = [tool.name for tool in (await ctx.snapshot()).tools if tool.name != "subagent"]
    if unknown := set(tools or ()) - set(own):
        raise ToolError(f"A subagent cannot have {', '.join(sorted(unknown))}. It can have: {', '.join(own)}.")
    mine: set[str] = set()

    def show(child: str, doing: str) -> None:
        mine.add(child)
        _working[child] = doing
        ctx.progress(f"{doing}\ninspan attach {child[-8:]}")
        _draw(ctx)

    try:
        async with _slots:
            chosen = own if tools is None else tools
            child = await ctx.child(task, model=model, tools=chosen, instructions=_ROLE, flags=_FLAGS, on_news=show)
    except InspanError as error:
        raise ToolError(str(error)) from error
    finally:
        for each in mine:
            del _working[each]
        _draw(ctx)
    text = f"The subagent did not finish. {child.problem}\n\n{child.text}".strip() if child.problem else child.text
    details = {"session": child.session_id, "cost": child.usage.cost.total}
    return ToolResult((Text(text or "It gave no answer."),), is_error=bool(child.problem), details=details)


@ext.command("subagents")
def subagents() -> str:
    """List the subagents that are at work."""
    return "\n".join(_lines()) or "No subagent is at work. The model can start them in this session."


def _draw(ctx: Context) -> None:
    ctx.set_widget("subagents", _lines())


def _lines() -> list[str]:
    return [f"subagent {child[-8:]}: {doing}" for child, doing in _working.items()]
