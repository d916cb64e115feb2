"""What a session's extensions are asked at the gates of a run. Those on tool calls are in `tools`."""

from inspan.bus.conversation import CustomMessage, ModelMessage, Shape, UserMessage
from inspan.bus.records import Job, Summary
from inspan.bus.summaries import Material
from inspan.bus.tools import Consultation
from inspan.bus.wire import Request


class Screened(Shape, frozen=True):
    message: UserMessage | None  # None: an extension has dealt with it


class ScreenInput(Request[Screened], Consultation, frozen=True):
    message: UserMessage
    busy: bool


class ScreenShell(Request[str], Consultation, frozen=True):
    """A user's `!` command, which is answered with the one to run. A failure refuses it."""

    command: str


class DecideTrust(Request[bool | None], Consultation, frozen=True):
    guarded: tuple[str, ...]


class Addition(Shape, frozen=True):
    messages: tuple[CustomMessage, ...] = ()
    resume: bool = False  # the model is to answer them


class BeforeRun(Request[Addition], Consultation, frozen=True):
    prompt: str


class AfterTurn(Request[Addition], Consultation, frozen=True):
    messages: tuple[ModelMessage, ...]  # the reply, and the results of its calls


class BeforeSettling(Request[Addition], Consultation, frozen=True):
    answer: str


class ShapeContext(Request[tuple[ModelMessage, ...] | None], Consultation, frozen=True):
    """Answered with what to send in this one request, or None for no change."""

    messages: tuple[ModelMessage, ...]


class Ruling(Shape, frozen=True):
    cancel: bool = False
    summary: Summary | None = None  # used in place of the compactor's


class BeforeCompaction(Request[Ruling], Consultation, frozen=True):
    job: Job
    material: Material
    tokens: int


class BeforeMove(Request[Ruling], Consultation, frozen=True):
    job: Job
    old_leaf: str | None
