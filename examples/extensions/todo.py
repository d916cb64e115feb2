"""State that follows the session's branch, shown in a widget, with a command and a shortcut."""

from inspan.extension import Context, Extension, Span

ext = Extension()


@ext.tool(read_only=True, render=lambda result: [Span("Updated the list.", "muted")])
async def set_todos(todo: list[str], done: list[str], ctx: Context) -> None:
    """Replace the list of steps that the user sees."""
    await ctx.append_entry("todos", {"todo": todo, "done": done})
    await draw(ctx)


@ext.on("session_start")
@ext.on("session_tree")
async def draw(ctx: Context) -> None:
    steps = [{"todo": [], "done": []}, *await ctx.entries("todos")][-1]
    done = [Span(f"✓ {step}", "success") for step in steps["done"]]
    ctx.set_widget("todos", done + [Span(f"· {step}") for step in steps["todo"]])


@ext.command("clear-todos")
@ext.shortcut("ctrl+alt+t")
async def clear(ctx: Context) -> None:
    """Clear the list of steps."""
    await set_todos([], [], ctx)
