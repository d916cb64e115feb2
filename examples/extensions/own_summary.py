"""Writes compaction's summary with instructions of its own, and keeps old tool output out of each request."""

from msgspec.structs import replace

from inspan.extension import Context, Extension, Text, ToolResultMessage, events, text_of

ext = Extension()
RECENT = 6


@ext.on("session_before_compact")
async def summarise(event: events.BeforeCompact, ctx: Context) -> str:
    said = [f"{type(each).__name__}: {text_of(getattr(each, 'content', ''))}" for each in event.messages]
    story = "\n".join([event.previous_summary or "", *said])
    return await ctx.complete(story, system="List the decisions that were made, and what is left to do.")


@ext.on("context")
def trim(event: events.ModelContext) -> None:
    for place, message in enumerate(event.messages[:-RECENT]):
        if isinstance(message, ToolResultMessage):
            event.messages[place] = replace(message, content=(Text("(left out)"),))
