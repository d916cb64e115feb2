"""A whole wire API, which needs no server: `inspan -e echo_provider.py --model echo/parrot`."""

from collections.abc import AsyncIterator

from inspan.extension import Extension, ModelRequest, Usage, text_of

ext = Extension()
ext.provider("echo", {"api": "echo", "baseUrl": "http://localhost", "apiKey": "none", "models": [{"id": "parrot"}]})


@ext.api("echo")
async def stream(request: ModelRequest) -> AsyncIterator[str | Usage]:
    """A real one would post to `request.base_url` with `request.key`, and yield what comes back."""
    words = text_of(request.messages[-1].content).split()
    for word in words:
        yield f"{word} "
    yield Usage(input=len(words), output=len(words))
