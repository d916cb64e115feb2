"""What the gateway imports as it starts, which depends on the insides of httpx and anyio."""

import json
import subprocess
import sys

FIRST_REQUEST = """
import asyncio, json, sys
from inspan.actors.gateway import load_http
from inspan.common.http_route import route_to

load_http()
at_start = set(sys.modules)
from inspan.actors.gateway.http.transport import Connections

async def request(url):
    async with Connections().request(route_to(url, {}), url, {}) as response:
        await response.read(1000)

asyncio.run(request(sys.argv[1]))
print(json.dumps([sorted(at_start), sorted(sys.modules.keys() - at_start)]))
"""


def test_the_start_skips_the_httpx_command_line_and_leaves_a_request_nothing_to_import(server):
    server.pages["/ping"] = {}
    printed = subprocess.check_output([sys.executable, "-P", "-c", FIRST_REQUEST, f"{server.url}/ping"])
    at_start, by_request = json.loads(printed)
    assert "httpx" in at_start
    assert not {"click", "pygments", "rich"} & set(at_start)
    assert not [name for name in by_request if name.startswith(("anyio", "httpcore", "httpx"))]
