"""What the shell can report to the core. Each event comes with a `World`."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from inspan.actors.coordinator.core.effects import Effect
from inspan.actors.coordinator.core.run_context import RunContext
from inspan.bus.messages.commands import Action, Receipt
from inspan.bus.model.config import Config
from inspan.bus.model.conversation import ThinkingLevel
from inspan.bus.model.models import Model
from inspan.bus.model.placement import Checkpoint, ExecutorStatus
from inspan.bus.model.questions import Question
from inspan.bus.model.records import JobRetried, LandingFact, Registered, SummarySpent, WorkspaceLeased

AbortScope = Literal["retry", "shell"] | None  # as in `Abort.only`


class World(Struct, frozen=True):
    """What the shell sees as it reports an event. The core only reads it."""

    now: int
    executor: str | None = None  # the incarnation that can take a call to the workspace
    attended: bool = True  # a frontend is attached
    scripted: bool = False  # frontends are attached, and none of them can put a question to anyone
    extension_host: str = ""  # the incarnation that is running, or the next to start
    loading_extensions: bool = False  # the session stands still meanwhile, as its hooks are not known
    lease_status: ExecutorStatus = "here"  # of the executor that has the session's synced copy, or its parent's


class WorldChanged(Struct, frozen=True):
    """Time has passed, or a worker or frontend has come or gone."""


class LandingFinished(Struct, frozen=True):
    """The executor has done its part of applying, merging or discarding the session's changes."""

    fact: LandingFact
    checkpoint: Checkpoint | None  # the synced copy's latest when that began


class CommandReceived(Struct, frozen=True):
    """A command from a frontend or an extension, ready to be applied."""

    id: str
    action: Action
    overtaken_by: frozenset[AbortScope] = frozenset()  # aborts that were sent after it and applied before it


class EffectFinished(Struct, frozen=True):
    """The answer to an effect, or `Failed`. It is ignored if the effect is no longer wanted."""

    effect: Effect[Any]
    answer: object


class SummaryProgressed(Struct, frozen=True):
    """The compactor is repeating a request that failed, or has spent more."""

    work: str
    fact: JobRetried | SummarySpent


class QuestionAsked(Struct, frozen=True):
    """An extension has a question for the user."""

    question: Question


class ExtensionHostCrashed(Struct, frozen=True):
    """The extension host ended without being asked to."""

    message: str
    extension: str | None  # the path of the one that was running


class FrontendsLeft(Struct, frozen=True):
    """A frontend has detached or is gone for good. If none is left, work that was not detached is aborted."""


class SetupEvent(Struct, frozen=True):
    """A change that prepares for another event. It is applied, but the session does not advance until that one.

    So a run never sees half of a change, such as a new model without the new extensions' hooks.
    """


class ContextLoaded(SetupEvent, frozen=True):
    """The run context has been loaded, for the first time or again."""

    run_context: RunContext


class ModelResolved(SetupEvent, frozen=True):
    """An extension has chosen another model. The rest of the run context stays."""

    model: Model
    thinking: ThinkingLevel
    secrets: tuple[str, ...]


class SecretsAdded(SetupEvent, frozen=True):
    """The gateway has renewed a token, which is to be masked like the keys that the run began with."""

    secrets: tuple[str, ...]


class ConfigChosen(SetupEvent, frozen=True):
    """A frontend has opened the session with this configuration, which may be the one that it had."""

    config: Config
    names_model: bool = False  # it also asked for a model or a thinking level


class RegistrationChanged(SetupEvent, frozen=True):
    """The tools and hooks that a frontend or the extension host now has. An empty registration withdraws them."""

    registered: Registered


class ParentAttached(SetupEvent, frozen=True):
    """The session now works for its parent, which may have a synced copy."""

    lease: WorkspaceLeased | None  # the parent's


class CommandsRecalled(SetupEvent, frozen=True):
    """The ids of commands that the log shows as accepted before the session was loaded."""

    ids: tuple[str, ...]


Event = (
    WorldChanged
    | CommandReceived
    | LandingFinished
    | EffectFinished
    | SummaryProgressed
    | QuestionAsked
    | ExtensionHostCrashed
    | FrontendsLeft
    | ContextLoaded
    | ModelResolved
    | SecretsAdded
    | ConfigChosen
    | RegistrationChanged
    | ParentAttached
    | CommandsRecalled
)
AwaitedEvent = CommandReceived | LandingFinished  # a frontend waits to hear that it is in the log
Report = Callable[[Event], Receipt | None]  # how a part of the shell reports one; it raises if the event is refused
