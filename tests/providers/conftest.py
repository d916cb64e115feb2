import pytest

from support.gateway import Server


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def site(site):
    """Whatever a test gets wrong, it reaches no hosted provider."""
    site.env |= {"HTTPS_PROXY": site.model.url}
    yield site
    for name in ("auth.json", "catalogue.json"):
        (site.home.path / name).unlink(missing_ok=True)
    site.configure()
    site.offer()


@pytest.fixture
def fresh(site):
    """As on the first run: no config file at all."""
    site.home.models.unlink()
    site.home.settings.unlink()
    return site
