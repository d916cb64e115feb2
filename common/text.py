"""Text from outside, made safe to encode or to show, and small helpers for writing text."""

import io
import re

from inspan.common.errors import InspanError

# The three kinds of terminal escape sequence, each without its ending
_CSI = r"\x1b\[[0-?]*[ -/]*"  # colours and cursor movement
_STRING = r"\x1b[\]PX^_][^\x07\x1b\n]*"  # OSC and its like: titles, links, the clipboard
_SHORT = r"\x1b[ -/]*"

_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_ESCAPE_OR_CONTROL = rf"{_CSI}[@-~]|{_STRING}(?:\x07|\x1b\\)|{_SHORT}[0-~]|{_CONTROL}"
UNFINISHED_ESCAPE = rf"(?:{_CSI}|{_STRING}\x1b?|{_SHORT})\Z"  # one that the end of the text cuts off
COLOUR_ESCAPE = r"\x1b\[[0-9;]*m"
LINE_START_ESCAPE = r"\x1b\[[01]?G"  # moves the cursor as a carriage return does


def well_formed(text: str) -> str:
    """Replaces lone surrogates, which UTF-8 cannot hold and msgspec refuses."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def saved_text(data: bytes, name: str, *, errors: str = "strict") -> str:
    """Decodes a file that a person saved as UTF-8. Any BOM is dropped, and all line ends become line feeds."""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors).read()
    except UnicodeDecodeError as error:
        raise InspanError(f"{name} is not UTF-8 text (byte {error.start}); save it as UTF-8.") from error
    if "\0" in text[:2]:  # UTF-16 without a mark
        raise InspanError(f"{name} is not UTF-8 text; save it as UTF-8.")
    return text


def printable(text: str) -> str:
    """Removes escape sequences and every control character but tab and line feed."""
    if text.isprintable() or not re.search(_CONTROL, text):  # each is several times as quick as the next
        return text
    return re.sub(_ESCAPE_OR_CONTROL, "", text)


def one_line(text: str, width: int) -> str:
    """The printable text on one line, cut to `width` characters with an ellipsis."""
    line = " ".join(printable(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def quoted_path(path: str) -> str:
    """A path for a list with one on each line. It is quoted, with escapes, if it has a line feed or the like."""
    return path if path.isprintable() else repr(path)


def fenced(text: str, language: str = "") -> str:
    """The text as a Markdown code block, with a fence that nothing in it can close."""
    fence = "`" + max(re.findall("```+", text), key=len, default="``")
    return f"{fence}{language}\n{text}\n{fence}"


def count_lines(text: str) -> int:
    """The number of lines. Only a line feed ends one, which is not how `str.splitlines` counts."""
    return text.count("\n") + (not text.endswith("\n")) if text else 0


def pluralise(number: int, noun: str) -> str:
    """A number with its noun, as in `1 file` and `1,200 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
