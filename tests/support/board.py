"""A checkout for tasks, a model that plays a part for each, and the keys that a person uses on the board."""

from inspan.frontends.testing.scripted_model import call, say
from support.fleet import bash
from support.machines import git, make_checkout

ASKS = """
from inspan.extension import Context, Extension
ext = Extension()

@ext.tool(read_only=True)
async def ask(title: str, ctx: Context, options: list[str] = []) -> str:
    "Ask the user."
    return str(await (ctx.select(title, options) if options else ctx.input(title)))
"""


def checkout(harness, **files):
    make_checkout(harness.project, **files)
    git(harness.project, "config", "user.name", "Ada")
    git(harness.project, "config", "user.email", "ada@localhost")


def with_questions(harness, **settings):
    """Gives the model the tool `ask`."""
    (extension := harness.root / "asks.py").write_text(ASKS)
    harness.configure(extensions=[str(extension)], **settings)


def playing(parts, prompt_tokens=10):
    """A model that takes a session's steps in turn, by its first prompt. It does so again if a request is repeated.

    A step is an answer, a list with a command, a tool call, or a function from the request to one of those.
    """

    def reply(request):
        steps = parts[request.texts("user")[0]]
        step = steps[min(len(request.texts("assistant")), len(steps) - 1)]
        step = step(request) if callable(step) else step
        if isinstance(step, str):
            return say(step, prompt_tokens=prompt_tokens)
        return call(bash(*step) if isinstance(step, list) else step, prompt_tokens=prompt_tokens)

    return reply


def row_at_cursor(me):
    return next((line for line in me.screen.split("\n") if line.startswith("▸ ")), "")


async def start(me, text):
    """Starts a task from the board."""
    me.press("n")
    await me.see("New task in")
    me.press("ctrl+u")
    me.send(text)
    await me.see("Started ", without=["New task in"])
    me.press("end")
    await me.see(without=["Started "])


async def select(me, title, *texts):
    """Puts the cursor on a task by filtering for it, and waits until its row or details have the texts."""
    me.press("/")
    await me.see("─ Filter")
    me.press("ctrl+u", *title, "enter")
    await me.see(f"with {title!r}", *texts, without=["─ Filter"])
    await me.until(lambda: title in row_at_cursor(me))
