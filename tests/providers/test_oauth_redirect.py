"""The loopback listener that ends a sign-in."""

import asyncio

import pytest

from inspan.common.errors import InspanError
from inspan.common.oauth_redirect import RedirectListener


async def visit(listener, target):
    reader, writer = await asyncio.open_connection("127.0.0.1", listener.port)
    writer.write(f"GET {target} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    status = (await reader.read()).split()[1]
    writer.close()
    return int(status)


def test_only_the_expected_redirect_ends_the_wait_and_spare_connections_are_closed():
    async def story():
        async with RedirectListener() as listener:
            listener.expect(f"{listener.origin}/back", "right")
            spare, unused = await asyncio.open_connection("127.0.0.1", listener.port)
            for target in ("/favicon.ico", "/back?code=1&state=%C3%A9", "/back?code=1", "/other?code=1&state=right"):
                assert await visit(listener, target) == 400
            assert await visit(listener, "/back?code=2&state=right") == 200
            listener.accept(f"{listener.origin}/back?code=3&state=right")
            assert await listener.wait() == f"{listener.origin}/back?code=2&state=right"
            with pytest.raises(InspanError, match="in use"):
                await RedirectListener(listener.port).__aenter__()
        assert await spare.read() == b""
        unused.close()

    asyncio.run(story())


@pytest.mark.parametrize(
    "pasted", ["127.0.0.1:1/back?code=a&state=s", ' "http://127.0.0.1:1/back?co\n de=a&state=s"\r']
)
def test_an_address_is_taken_as_people_paste_it(pasted):
    async def story():
        async with RedirectListener() as listener:
            listener.expect("http://127.0.0.1:1/back", "s")
            for wrong in ("a", "http://[", ""):
                with pytest.raises(InspanError, match="not the final address"):
                    listener.accept(wrong)
            listener.accept(pasted)
            return await listener.wait()

    assert asyncio.run(story()) == "http://127.0.0.1:1/back?code=a&state=s"
