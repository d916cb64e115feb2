import pytest

from support.executor import ExecutorRig


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory):
    with ExecutorRig(tmp_path_factory.mktemp("executor")) as rig:
        yield rig


@pytest.fixture
def rig(shared_rig, tmp_path):
    """A new session on an executor that has served others."""
    shared_rig.enter(tmp_path)
    return shared_rig


@pytest.fixture
def own_rig(tmp_path):
    """For a test that stops the executor, limits it or weighs it."""
    with ExecutorRig(tmp_path) as rig:
        yield rig
