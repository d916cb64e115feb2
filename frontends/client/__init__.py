"""The core that every frontend is built on. It awaits only the bus's own futures, so it runs with or without asyncio.

connect      opens a `connection` to the local fleet, or a `remote_connection`
locate       finds or creates the session that is meant
session      an attached session: its state, its commands, and waiting for the `outcome` of one
actions      what takes more than one command; `rewind` also restores the files
follower     a session's records and live progress, in order, from any point
events       the events of JSON mode, RPC and the SDK, which `projector` derives from those
extensions   their commands, questions and displays, and project trust
tasks/       lists, starts, steers and reviews tasks, without attaching to them
batch        many prompts, each in a session of its own
transfer     imports a session file, and reads a whole session
"""
