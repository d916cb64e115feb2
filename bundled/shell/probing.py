"""Asks the shell about the files, where the tools run."""

from inspan.extension import Context


async def output_of(script: str, ctx: Context, seconds: float = 10) -> str | None:
    """All that a script prints, or None if it fails, takes too long or prints too much."""
    result = await ctx.shell(script, timeout=seconds)
    return result.output if result.exit_code == 0 and not result.truncated else None
