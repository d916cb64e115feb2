"""Keeps the model working until a command passes: `inspan -e until_green.py --until='make test'`.

The built-in `--check` does this too. This shows how an extension sends the model back to work.
"""

from inspan.extension import Context, Continue, Extension

ext = Extension()
ext.flag("until", "pytest -q")
MAX_ROUNDS = 3
failures: list[str] = []


@ext.on("before_agent_start")
def start_afresh() -> None:
    failures.clear()


@ext.on("agent_before_settle")
async def check(ctx: Context) -> Continue | None:
    command = str(ctx.flag("until"))
    ran = await ctx.shell(command, timeout=600)
    ctx.set_status("check", "green" if ran.exit_code == 0 else "red")
    if ran.exit_code == 0 or len(failures) == MAX_ROUNDS:
        return None
    failures.append(ran.output)
    return Continue(f"`{command}` fails. Fix that.\n\n{ran.output[-4000:]}")
