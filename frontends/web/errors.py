"""What the user is told of a failure, and what is logged of it."""

import asyncio
import logging
from typing import Any

from inspan.common.errors import InspanError


def log_if_bug(task: asyncio.Future[Any]) -> None:
    """Takes the outcome of background work."""
    if not task.cancelled() and (error := task.exception()):
        explain(error)


def explain(error: BaseException) -> str:
    """What the user is told of an error. A bug is logged, and named only by its type, as it may quote a secret."""
    if isinstance(error, InspanError):
        return str(error)
    logging.getLogger("inspan.web").error("Internal error", exc_info=error)
    return f"Internal error ({type(error).__name__}); the output of `inspan web` has the details."
