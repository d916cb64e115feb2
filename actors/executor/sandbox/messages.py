"""What only the process inside a sandbox is asked."""

from pathlib import Path

from inspan.bus.transport.wire import Request

JOURNALS_INSIDE = Path("/tmp/home/.inspan/overwrites")  # outlives the sandbox, for the next one in its folder


class Ready(Request[None], frozen=True):
    """Asks whether the process inside has started. It answers as soon as it runs."""
