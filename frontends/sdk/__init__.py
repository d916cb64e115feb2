"""The Python SDK. Users import its names from `inspan.sdk`.

agent         a session, with asyncio
tasks         many sessions, each in a workspace of its own
options       the keyword arguments that both take
tool_server   a program's own functions as that session's tools and tool-call hook
completion    one model request, with no session
blocking      the same for programs without asyncio
"""
