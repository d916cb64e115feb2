"""The text of a question's message and of its choices, as a frontend draws them."""

import msgspec

from inspan.bus.model.questions import Question

YES = "Yes"
NO = "No"


def shown_message(question: Question, folder: str) -> str:
    """The message. A diff of a file in `folder` goes by its path from there."""
    return question.message.removeprefix(f"{folder}/") if question.format == "diff" else question.message


def indented_json(message: str) -> str:
    """The message on several lines, if it is JSON. Its escapes stay as they are."""
    try:
        return msgspec.json.format(message)
    except msgspec.DecodeError:
        return message


def choice_labels(question: Question) -> tuple[str, ...]:
    """What the user chooses among. A question that wants text has nothing."""
    return (YES, NO) if question.method == "confirm" else question.options


def chosen_value(question: Question, label: str) -> str | bool:
    """The answer that one of `choice_labels` stands for."""
    return label == YES if question.method == "confirm" else label
