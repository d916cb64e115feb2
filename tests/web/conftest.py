import pytest

from support.web import CHROMIUM, DESKTOP, PHONE, Device, WebServer, chromium


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(_shared_harness):
    with WebServer(_shared_harness) as running:
        yield running


@pytest.fixture(scope="module")
def _devices(browser, server):
    """One signed-in browser profile of each size, made when a test first wants it."""
    return {}


def _fresh_tab(devices, browser, server, size):
    width = size["viewport"]["width"]
    if width not in devices:
        devices[width] = Device(browser, server.link(), **size, reduced_motion="reduce")  # it saves painting
    device = devices[width]
    device.page.goto("/")
    yield device.page
    device.page.evaluate("localStorage.clear()")
    device.page.goto("/static/icon.svg")  # which ends its socket; another origin would cost a new process
    problems = device.problems[:]
    device.problems.clear()
    assert not problems


@pytest.fixture
def page(harness, _devices, browser, server):
    """The board, on a desktop."""
    yield from _fresh_tab(_devices, browser, server, DESKTOP)


@pytest.fixture
def phone(harness, _devices, browser, server):
    """The board, on a phone."""
    yield from _fresh_tab(_devices, browser, server, PHONE)


@pytest.fixture(params=["page", "phone"])
def either(request):
    return request.getfixturevalue(request.param)
