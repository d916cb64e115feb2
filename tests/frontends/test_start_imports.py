"""What a script's start leaves unimported, as importing is most of its time."""

import re

import pytest

NEVER_NEEDED = {"asyncio", "difflib", "httpx", "logging", "rich", "subprocess", "inspan.frontends.client.tasks"}


@pytest.mark.parametrize("arguments", [("-p", "hi"), ("-c", "-p", "hi"), ("--mode", "rpc")])
def test_a_script_imports_only_what_it_needs(harness, arguments):
    harness.run("-p", "start the fleet")
    harness.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"\| +([\w.]+)\n", harness.run(*arguments).stderr))
    assert "inspan.frontends.client.session" in imported
    assert not imported & NEVER_NEEDED
