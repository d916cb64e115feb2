"""Print an answer as it is written, and each tool as it starts."""

import asyncio

from inspan.sdk import Agent, events


async def main() -> None:
    async with Agent(builtin_tools=["read", "grep", "find", "ls"]) as agent:
        async for event in agent.stream("Which file here is the entry point?"):
            match event:
                case events.MessageUpdate():
                    print(event.text, end="", flush=True)
                case events.ToolExecutionStart(tool_name=name, args=arguments):
                    print(f"[{name} {arguments}]")
    print()


asyncio.run(main())
