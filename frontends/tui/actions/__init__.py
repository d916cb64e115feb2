"""What slash commands and keys do: a class for each feature, which holds only the parts of the app that it uses.

`command_handlers` says which method each command and key calls, and imports a feature when it is first used.
"""

from collections.abc import Callable
from typing import Protocol


class ActionRunner(Protocol):
    """Runs actions by the names that users know them by. One that has to wait goes on in a task."""

    def run_command(self, name: str, argument: str = "") -> None: ...
    def handles_key_action(self, action: str) -> bool: ...
    def run_key_action(self, action: str) -> None: ...
    def run_shortcut(self, key: str) -> None: ...
    def run(self, handler: Callable[[], object]) -> None: ...
