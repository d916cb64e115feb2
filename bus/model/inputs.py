"""What is queued for the model. It is part of the log, so a released field keeps its name and meaning."""

from typing import Literal

from inspan.bus.codec import JsonStruct
from inspan.bus.model.conversation import CustomMessage, UserMessage

# A prompt opens a run; steering enters between turns; a follow-up waits until the model is done;
# an aside enters like steering but asks for no turn of its own.
Lane = Literal["prompt", "steer", "followUp", "aside"]


class Input(JsonStruct, frozen=True):
    """A message that is queued for the model."""

    id: str
    lane: Lane
    message: UserMessage | CustomMessage
    detach: bool = False  # the run that takes it goes on without a frontend
    is_news: bool = False  # from the background, so a reply to it still answers the prompt before
