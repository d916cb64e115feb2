import pytest

from support.gateway import Server


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def harness(harness):
    """Whatever a test gets wrong, it reaches no hosted provider."""
    harness.env |= {"HTTPS_PROXY": harness.model.url}
    yield harness
    for name in ("auth.json", "catalogue.json"):
        (harness.agent_dir.path / name).unlink(missing_ok=True)
    harness.configure()
    harness.offer()


@pytest.fixture
def fresh(harness):
    """As on the first run: no config file at all."""
    harness.agent_dir.models.unlink()
    harness.agent_dir.settings.unlink()
    return harness
