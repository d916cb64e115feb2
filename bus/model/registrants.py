"""What a frontend or the extension host can register for, and how the log names that host."""

from typing import Literal

Hook = Literal[
    "project_trust",
    "input",
    "user_bash",
    "before_agent_start",
    "context",
    "before_provider_request",
    "after_provider_response",
    "tool_call",
    "tool_result",
    "turn_end",
    "agent_before_settle",
    "session_before_compact",
    "session_before_tree",
]


EXTENSION_HOST = "extensions"  # the registrant that stands for whichever process is the session's extension host


def extension_host_incarnation(unique: str) -> str:
    """The id of one extension host process."""
    return f"{EXTENSION_HOST}/{unique}"


def is_extension_host(worker: str) -> bool:
    """Whether a registrant or an incarnation is the extension host's."""
    return worker.partition("/")[0] == EXTENSION_HOST
