"""The one expected failure. Anything else that is raised is a bug."""

from typing import Literal

Code = Literal[
    "",
    "gone",  # the connection ended before the answer came
    "missing",  # no such session
    "stale",  # the sender's idea of a session is out of date
    "no_model",  # nothing was asked for and no provider has credentials
    "unsaved",  # the database could not be written
    "unknown_option",  # a flag that no extension declares
    "flag_clash",  # a built-in flag that an extension declares too
]


class InspanError(Exception):
    """An expected failure, with a one-line message for a person: the cause, then the cure. It crosses the bus."""

    def __init__(self, message: str, code: Code = "") -> None:
        super().__init__(message)
        self.code: Code = code


def internal_error_message(error: BaseException | None) -> str:
    """What a user is told of a bug. It names only the type, as the error's text may hold a secret."""
    return f"Internal error ({type(error).__name__}); `inspan logs` has the details."
