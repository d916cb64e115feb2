"""What the approvals extension shows of a call."""

import random
from types import SimpleNamespace

import pytest

from inspan.bundled.approvals.display import describe_call
from inspan.bundled.approvals.subject import Subject


def show(name, **arguments):
    subject = Subject(name, False, "/p", arguments.get("command"), arguments.get("path"), host=arguments.get("url"))
    return describe_call(SimpleNamespace(name=name, arguments=arguments), subject)


def swap(old, new):
    return {"oldText": old, "newText": new}


@pytest.mark.parametrize(
    ("name", "arguments", "message", "format"),
    [
        ("bash", {"command": "ls\x1b", "timeout": 5}, 'ls\\x1b\n{"timeout": 5}', "command"),
        ("web_fetch", {"url": "https://a.example/?b"}, "https://a.example/?b", "text"),
        ("deploy", {"to": "é"}, '{"to": "é"}', "json"),
        ("write", {"path": "/a\n+b", "content": "x\r\n\ny\n"}, "/a\\n+b\n+x\\r\n+\n+y", "diff"),
        ("write", {"path": "/a", "content": "x", "mode": 7}, '/a\n{"content": "x", "mode": 7}', "text"),
        (
            "edit",
            {"path": "/a", "edits": [swap("k\na", "k\nb"), swap("c\n", "c")]},
            "/a\n k\n-a\n+b\n...\n c\n-",
            "diff",
        ),
        ("edit", {"path": "/a", "edits": [{"x": 1}]}, '/a\n{"edits": [{"x": 1}]}', "text"),
    ],
)
def test_a_call_is_shown_whole_in_its_format(name, arguments, message, format):
    assert show(name, **arguments) == (message, format)


def test_both_texts_can_be_read_back_from_a_diff():
    dice = random.Random(1)
    for _ in range(300):
        old, new = ("".join(dice.choices(["a", "-", "+ ", "...", "\n", "\n"], k=8)) + "." for _ in range(2))
        lines = show("edit", path="/a", edits=[swap(old, new)])[0].split("\n")[1:]
        assert ["\n".join(line[1:] for line in lines if line[0] != other) for other in "+-"] == [old, new]
