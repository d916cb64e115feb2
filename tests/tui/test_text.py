"""The pure parts: wrapping, Markdown, cutting a reply into pieces, keys, and what a terminal sends."""

import random

import pytest
from textual import events

from inspan.bus.model.conversation import Text, ToolResultMessage
from inspan.common.fuzzy import best_first
from inspan.frontends.shared.formatting import count
from inspan.frontends.shared.transcript import blocks
from inspan.frontends.shared.transcript.entries import StreamedText
from inspan.frontends.tui.input.keymap import Keymap
from inspan.frontends.tui.render.lines import fit, width_of, wrap
from inspan.frontends.tui.render.theme import THEMES, Theme
from inspan.frontends.tui.terminal.driver import BackgroundColour, InputParser
from inspan.frontends.tui.transcript.drawing import draw
from inspan.frontends.tui.transcript.markdown import render
from inspan.frontends.tui.transcript.options import DrawOptions

BLOCKS = [
    "# Title",
    "Some **bold** and `code`, 漢字 and a [link](https://example.com) in a line that has to wrap at least once.",
    "1. one\n1. two\n\n1. three\n\n   more of three",
    "- a\n  - b\n\n  ```sh\n  ls\n\n  pwd\n  ```",
    "```python\ndef f():\n    pass\n\n\nx = 1\n```",
    "````\n```\n\nnested\n```\n````",
    "| a | b |\n|---|--:|\n| 1 | 2 |",
    "> quoted\n> twice",
    "---",
]
NOISE = [
    *("\x1b[2J", "\x1b]52;c;aGk=\x07", "\x1b", "\x9b31m", "\r", "\x07", "\x00", "\u2028", "&#27;", "&#13;", "\t"),
    *(
        "[/x]",
        "[b",
        "\n",
        "\n\n",
        "```",
        "```py\n",
        "| a ",
        "|---",
        "> ",
        "- ",
        "1. ",
        "**",
        "漢",
        "👩‍💻",
        "é",
        " ",
        "word",
    ),
    *("\n+1 ", "\n-1 ", "![", "](", "x" * 90),
]


def lines_of(passage, width=60):
    return [line.text.rstrip() for block in passage.blocks() for line in draw(block, DrawOptions(width, True))]


@pytest.mark.parametrize("seed", range(20))
def test_a_reply_looks_the_same_however_it_arrives(seed):
    dice = random.Random(seed)
    text = "\n\n".join(dice.sample(BLOCKS, 6))
    streamed = StreamedText("text")
    at = 0
    while at < len(text):
        size = dice.randint(1, 9)
        streamed.add(text[at : at + size])
        at += size
        streamed.blocks()
    whole = ["", *(f"  {line.text}".rstrip() for line in render(text, 57))]
    assert lines_of(streamed) == lines_of(StreamedText("text", text)) == whole


@pytest.mark.parametrize(
    ("start", "part"),
    [("```python\n", "x = {}\n"), ("", "- item {}\n"), ("", "word{} "), ("| a |\n|-|\n", "| {} |\n"), ("", "x{}")],
)
def test_a_huge_block_is_drawn_in_small_pieces_and_nothing_is_lost(start, part):
    passage = StreamedText("text", start + "".join(map(part.format, range(4000))))
    assert max(len(block.text) for block in passage.blocks()) < 10_000
    assert "".join(filter(str.isdigit, "".join(lines_of(passage)))) == "".join(map(str, range(4000)))
    assert "```" not in "".join(lines_of(passage))


def test_a_listing_is_not_cut_inside_a_string():
    text = "```python\n" + 'def f():\n    """Words.\n\nflush\n    """\n\n' * 300
    assert all(block.text.count('"""') % 2 == 0 for block in StreamedText("text", text).blocks())


@pytest.mark.parametrize("seed", range(150))
def test_no_text_reaches_the_terminal_as_a_code_or_breaks_the_layout(seed):
    dice = random.Random(seed)
    text, width = "".join(dice.choices(NOISE, k=40)), dice.choice((1, 5, 20, 80))
    result = ToolResultMessage("c", "t", (Text(text),), seed % 2 == 0, {"diff": text}, timestamp=0)
    made = [kind(text) for kind in (blocks.Prompt, blocks.Prose, blocks.Thought, blocks.Note)]
    made += [blocks.Collapsible(text, text), blocks.ShellBlock(text, text)]
    for name in (text, "bash", "edit", "read", "write"):
        made.append(
            blocks.ToolCallBlock("", name, {dice.choice(("path", "command", "other")): text, "content": text}, result)
        )
    lines = [line for block in made for line in draw(block, DrawOptions(width, seed % 3 == 0))]
    theme = Theme(dice.choice([*THEMES]), dice.choice((None, "#ffffff")), tints=seed % 2)
    for line in [*lines, fit([(text, "")], width, [(text, "")])]:
        strip = theme.paint(line, width)
        assert strip.cell_length == width and not any(
            c < " " or "\x7f" <= c <= "\x9f" or c == "\u2028" for c in strip.text
        )


@pytest.mark.parametrize("seed", range(30))
def test_wrapping_keeps_every_character_and_fits(seed):
    dice = random.Random(seed)
    spans = [("".join(dice.choices(["a", "bcd", " ", "漢", "x" * 30], k=8)), "bold") for _ in range(5)]
    lines = wrap(spans, width := dice.randint(2, 40))
    assert "".join(line.text for line in lines) == "".join(text for text, _ in spans)
    assert all(width_of([(line.text.rstrip(), "")]) <= width or not line.text.strip() for line in lines)


def read(*chunks):
    reader = InputParser()
    found = [message for chunk in chunks for message in reader.feed(chunk)] + list(reader.flush())
    kinds = {events.Key: "key", events.Paste: "text", BackgroundColour: "colour"}
    return [getattr(message, kinds[type(message)]) for message in found]


def test_input_is_the_same_wherever_it_is_cut():
    pasted = "é one\r\x1b[31mtwo\r\x1b\r"
    sent = f"a\x1b]11;rgb:fafa/0b0b/1c1c\x1b\\\x1b[200~{pasted}\x1b[201~\x1b\r\x1b[A\r\x1b".encode()
    for cut in range(len(sent)):
        assert read(sent[:cut], sent[cut:]) == ["a", "#fa0b1c", pasted, "alt+enter", "up", "enter", "escape"]


def test_bytes_that_are_not_utf8_stop_nothing():
    assert read(b"\x1b[200~caf\xe9!\x1b[201~x") == ["caf\ufffd!", "x"]


def test_rebinding_replaces_and_comes_first():
    keymap = Keymap({"app.model.select": ["Shift+Ctrl+M", "ctrl+k", "ctrl+]"], "app.exit": [], "unknown": "x"})
    assert keymap.actions("ctrl+shift+m") == keymap.actions("ctrl+right_square_bracket") == ["app.model.select"]
    assert keymap.actions("ctrl+k")[0] == "app.model.select"
    assert "app.model.select" not in keymap.actions("ctrl+l") and "app.exit" not in keymap.actions("ctrl+d")
    assert keymap.actions("ctrl+underscore") == ["tui.editor.undo"]


def test_a_file_name_counts_for_more_than_its_folders():
    paths = ["config/x.py", "c/o/n/f/i/g.py", "src/my_config.py", "src/config.py", "other.py"]
    assert best_first("Config", paths) == ["src/config.py", "src/my_config.py", "config/x.py", "c/o/n/f/i/g.py"]
    assert best_first("]^\\", ["a]b^c\\", "abc"]) == ["a]b^c\\"]


def test_counts_are_short():
    assert list(map(count, (0, 999, 1000, 1250, 45_000, 999_999, 10**7))) == [
        "0",
        "999",
        "1k",
        "1.2k",
        "45k",
        "1M",
        "10M",
    ]
