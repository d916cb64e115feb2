import pytest

from support.gateway import GatewayRig, Site


@pytest.fixture
def server():
    with Site() as site:
        yield site


@pytest.fixture
def gateway(tmp_path, server):
    with GatewayRig(tmp_path / "home") as rig:
        rig.provide(server.url)
        yield rig
