"""A session's branch, when the log goes on while it is being projected."""

import asyncio

from inspan.bus.messages.store import ReadState
from inspan.frontends.client.connect import open_connection
from inspan.frontends.client.session import Session


def test_a_branch_has_what_was_logged_while_a_thread_projected_it(harness, monkeypatch):
    async def story():
        async def slow_thread(work, *arguments):
            await to_thread(harness.run, "--session", "long", "-p", "second")
            await session.reached((await connection.store.ask(ReadState("long"))).seq)
            return await to_thread(work, *arguments)

        connection = await open_connection(asyncio.get_running_loop(), harness.agent_dir)
        try:
            session = await Session.read(connection, "long")
            session.follow(live=False)
            monkeypatch.setattr(asyncio, "to_thread", slow_thread)
            branch = await session.branch(in_thread=True)
            assert branch.entries[-1].id == session.state.leaf != session.opened.state.leaf
            assert await session.branch() is branch
        finally:
            connection.close()

    to_thread = asyncio.to_thread
    harness.run("--session-id", "long", "-p", "first")
    asyncio.run(story())
