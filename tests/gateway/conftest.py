import pytest

from support.gateway import GatewayRig, Server


@pytest.fixture
def server():
    with Server() as site:
        yield site


@pytest.fixture
def gateway(tmp_path, server):
    with GatewayRig(tmp_path / "home") as rig:
        rig.provide(server.url)
        yield rig
