import signal

import pytest

from support.fleet import Harness
from support.hosted import Hosted
from support.strict_model import StrictModel

# Under nohup or in the background these are ignored, and so they would be by every process that a test signals.
for number, usual in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, usual)


@pytest.fixture(scope="module")
def _shared_harness():
    with Harness(model=StrictModel()) as harness:
        yield harness


@pytest.fixture
def harness(_shared_harness):
    """A clean project and settings, on a fleet that the module's tests share."""
    _shared_harness.enter()
    yield _shared_harness
    _shared_harness.leave()
    _shared_harness.stop_runs()


@pytest.fixture
def hosted(tmp_path):
    """Hosted services under their real names, on loopback."""
    with Hosted(tmp_path) as hosted:
        yield hosted


@pytest.fixture
def own_harness():
    """For a test that kills actors, or that looks at all of an agent directory. No fleet runs yet."""
    with Harness(model=StrictModel()) as harness:
        yield harness
