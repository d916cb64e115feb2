"""The text of a question's message, as a frontend draws it."""

import msgspec

from inspan.bus.model.questions import Question


def shown_message(question: Question, folder: str) -> str:
    """The message. A diff of a file in `folder` goes by its path from there."""
    return question.message.removeprefix(f"{folder}/") if question.format == "diff" else question.message


def indented_json(message: str) -> str:
    """The message on several lines, if it is JSON. Its escapes stay as they are."""
    try:
        return msgspec.json.format(message)
    except msgspec.DecodeError:
        return message
