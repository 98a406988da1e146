"""The private names of Ray that we replace. These tests start nothing."""

import inspect
import os

import pytest
from ray._private import node, ray_constants, services, worker

from tensorkiln import errors
from tensorkiln.distributed.ray_internals import confined, impatient, silent


@pytest.mark.parametrize(
    ("user", "use"),
    [
        (services.get_node_ip_address, "ray_constants.ENABLE_RAY_CLUSTER"),
        (ray_constants, '"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"'),
        (node.Node.start_head_processes, "self.start_api_server("),
        (node, "ray_constants.NUM_REDIS_GET_RETRIES"),
        (worker.connect, "target=listen_error_messages"),
    ],
)
def test_ray_still_looks_up_what_we_replace(user, use):
    assert use in inspect.getsource(user)


def test_everything_is_put_back_after_a_failure(monkeypatch):
    def state():
        settings = ray_constants.ENABLE_RAY_CLUSTER, ray_constants.NUM_REDIS_GET_RETRIES
        return *settings, node.Node.start_api_server, worker.listen_error_messages, dict(os.environ)

    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "unchanged")
    before = state()
    with pytest.raises(KeyError), confined(), silent(), impatient():
        assert all(now != then for now, then in zip(state(), before, strict=True))
        raise KeyError
    assert state() == before


def test_a_ray_that_cannot_be_confined_is_refused(monkeypatch):
    monkeypatch.delattr(node.Node, "start_api_server")
    with pytest.raises(errors.UnimplementedError, match=r"call ray\.init first"), confined():
        pytest.fail("the block ran")
