"""One agent starts a task; a second attaches to the same session, steers it and adds a follow-up."""

import asyncio

from inspan.sdk import Agent


async def main() -> None:
    async with Agent() as first, Agent(first.id) as second:
        await first.start("List the TODO comments in this project.")
        await second.steer("Leave out the tests folder.")
        await second.follow_up("Which of them is the most urgent?")
        print(await second.wait())


asyncio.run(main())
