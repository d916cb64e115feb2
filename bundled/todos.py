"""Lets the model keep a to-do list, which the user sees beside the editor."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from inspan.extension import Context, Extension, Span, Text, ToolError, ToolResult

ext = Extension()
_MARKS = {"pending": ("[ ]", ""), "in_progress": ("[>]", "accent"), "completed": ("[x]", "muted")}
_GUIDELINE = "For work of several steps, keep a list with todo, and update it as you start and finish each"


class Item(Struct, frozen=True):
    text: Annotated[str, Meta(min_length=1, max_length=300)]
    status: Literal["pending", "in_progress", "completed"] = "pending"


@ext.on("session_start")
@ext.on("session_tree")
async def restore(ctx: Context) -> None:
    _show(await _current(ctx), ctx)


@ext.tool(read_only=True, sequential=True, guidelines=[_GUIDELINE])
async def todo(items: Annotated[list[Item], Meta(max_length=50)], ctx: Context) -> ToolResult:
    """Replace your to-do list, which the user sees. Give every item each time, with at most one in progress."""
    await _save(items, ctx)
    view = tuple((line,) for line in _drawn(items)) or None
    return ToolResult((Text(_as_text(items)),), details={"todos": msgspec.to_builtins(items)}, view=view, pinned=True)


@ext.command("todos", argument_hint="[clear]")
async def todos(word: str, ctx: Context) -> str:
    """Show the model's to-do list, or clear it."""
    if word not in ("", "clear"):
        raise ToolError("Use /todos or /todos clear.")
    items = await _current(ctx)
    if word and items:
        await _save([], ctx)
        await ctx.send_message("The user has cleared your to-do list.", display=False)
        return "The to-do list is cleared."
    return _as_text(items) if items else "The to-do list is empty. The model can keep one in this session."


async def _current(ctx: Context) -> list[Item]:
    return msgspec.convert([[], *await ctx.entries("todos")][-1], list[Item])


async def _save(items: Sequence[Item], ctx: Context) -> None:
    await ctx.append_entry("todos", items)
    _show(items, ctx)


def _show(items: Sequence[Item], ctx: Context) -> None:
    """Shows what is left to do. A widget has little room, so what is finished is only counted."""
    left = [item for item in items if item.status != "completed"]
    heading = Span(f"To do: {len(items) - len(left)} of {len(items)} done", "muted")
    ctx.set_widget("todos", [heading, *_drawn(left)] if left else None)


def _drawn(items: Sequence[Item]) -> list[Span]:
    return [Span(f"{_MARKS[item.status][0]} {' '.join(item.text.split())}", _MARKS[item.status][1]) for item in items]


def _as_text(items: Sequence[Item]) -> str:
    return "\n".join(line.text for line in _drawn(items)) or "The to-do list is empty."
