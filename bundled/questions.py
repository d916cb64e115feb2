"""Lets the model ask the user a question with choices."""

from typing import Annotated

from msgspec import Meta

from inspan.extension import Context, Extension, Text, ToolError, ToolResult

ext = Extension()
OTHER = "Something else"
_GUIDELINE = "Use ask_user only for a choice that is the user's to make, and that the project does not settle"
Choice = Annotated[str, Meta(min_length=1, max_length=200)]


@ext.tool(read_only=True, sequential=True, guidelines=[_GUIDELINE])
async def ask_user(
    question: Annotated[str, Meta(min_length=1, max_length=500)],
    choices: Annotated[list[Choice], Meta(min_length=2, max_length=8, description="The one that you advise first")],
    ctx: Context,
    context: Annotated[str, Meta(description="What the user needs to know to choose, in Markdown")] = "",
) -> ToolResult:
    """Ask the user a question, and wait for the answer. They can also answer in their own words."""
    labels = list(dict.fromkeys(filter(None, (" ".join(choice.split()) for choice in choices))))
    if len(labels) < 2:
        raise ToolError("Give at least two different choices.")
    answer = await ctx.ask(
        "select",
        question,
        message=context,
        format="markdown",
        options=labels if OTHER in labels else [*labels, OTHER],
        text="Or type your own answer",
        free_text=True,
    )
    if answer.unheard:
        return ToolResult.text("Nobody is there to answer. Choose for yourself, and say what you chose.")
    if answer.value == OTHER:
        answer = await ctx.ask("input", question, free_text=True)
    if not answer.value:
        return ToolResult((Text("The user closed the question without an answer."),), terminate=True)
    text = f"The user {'chose' if answer.value in labels else 'answered'}: {answer.value}"
    return ToolResult((Text(text),), quotes_user=True)


@ext.command("questions")
def questions() -> str:
    """Let the model ask you questions with choices."""
    return "The model can ask you questions with choices in this session."
