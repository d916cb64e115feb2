"""A tool in ten lines."""

from inspan.extension import Context, Extension

ext = Extension()


@ext.tool(read_only=True)
async def word_count(path: str, ctx: Context) -> int:
    """Count the words in a file."""
    return len((await ctx.read_file(path) or "").split())
