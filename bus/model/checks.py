"""`--check`: the command that says whether a run's work is done. These are part of the log."""

from inspan.bus.codec import JsonStruct

DEFAULT_ROUNDS = 3


class Check(JsonStruct, frozen=True):
    """A command that has to succeed before a run counts as done."""

    command: str
    rounds: int = DEFAULT_ROUNDS  # how many times a failure goes back to the model


class CheckResult(JsonStruct, frozen=True, omit_defaults=False):
    """How one attempt at a check ended."""

    command: str
    attempt: int  # counts from 1 within the run
    passed: bool
    ending: str  # as in "exited with status 1"
    output: str  # only its end

    @property
    def problem(self) -> str | None:
        return None if self.passed else f"The check failed: `{self.command}` {self.ending}."
