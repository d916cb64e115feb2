"""The Python SDK. Users import its names from `inspan.sdk`.

agent      a session, with asyncio
lending    a program's own functions as that session's tools and gates
direct     one model request, with no session
blocking   the same for programs without asyncio
"""
