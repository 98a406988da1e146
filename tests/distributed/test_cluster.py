"""Starting and joining Ray."""

import importlib.util
import socket
import subprocess
import sys

import pytest
import ray

import tensorkiln as tk
from tensorkiln import errors
from tensorkiln.distributed.cluster import joined
from tensorkiln.distributed.ray_internals import confined

pytestmark = pytest.mark.xdist_group("ray")

LOCAL_PROGRAM = """
import os, signal, time, numpy as np, ray, tensorkiln as tk
from tensorkiln.runtime.devices import find_device

endless = tk.function(lambda x: tk.while_loop(lambda x: x > 0, lambda x: (tk.sqrt(x),), (x,)))
connection = tk.connect("local", tasks=2)
assert ray.util.get_node_ip_address() == "127.0.0.1"
assert "dashboard" not in ray._private.worker._global_node.all_processes  # which would ask for the cloud's metadata
os.kill(find_device("/task:1").task.channel.call("__ray_call__", lambda _: os.getpid()), signal.SIGKILL)
with tk.device("/job:worker/task:0"):
    print(int(tk.constant(6) * 7))
with tk.device("/job:worker/task:0", asynchronous=True):
    for _ in range(3):
        endless(np.float32(1))
time.sleep(1)
"""


def test_a_local_instance_is_silent_stays_on_loopback_and_ends_with_work_still_queued():
    ended = subprocess.run([sys.executable, "-c", LOCAL_PROGRAM], capture_output=True, text=True, timeout=180)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "42\n", "")


def test_blocks_share_a_connection_that_ends_with_the_last(ray_address):
    first, second = joined(ray_address), joined("local")
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert len(ray.nodes()) == 2
    assert not ray.is_initialized()


def test_the_programs_own_connection_is_used_and_left_open(ray_address):
    with confined():
        ray.init(ray_address)
    try:
        with joined(ray_address.replace("127.0.0.1", "localhost")):
            pass
        assert ray.is_initialized()
        with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(errors.FailedPreconditionError):
            joined(f"127.0.0.1:{other.getsockname()[1]}").__enter__()
        connection = tk.connect(ray_address, 1)
    finally:
        ray.shutdown()
    with pytest.raises(errors.UnavailableError, match="closed"):
        connection.store.get("key")
    connection.close()
    assert not ray.is_initialized()


def test_an_address_at_which_nothing_listens_is_unavailable():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(errors.UnavailableError, match=f"no Ray cluster answers at {address}"):
            tk.connect(address)


@pytest.mark.parametrize("address", ["", "head", "head:port", "http://head:8265", "ray://me:secret@head:1", None, 6379])
def test_a_malformed_address_is_refused_without_its_credentials(address):
    with pytest.raises(errors.InvalidArgumentError, match="give local, auto, HOST:PORT") as refusal:
        tk.connect(address)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "options",
    [
        {"tasks": 0},
        {"tasks": "2"},
        {"tasks": 10**6},
        {"cores": 1.5},
        {"job": "localhost"},
        {"job": "a/b"},
        {"timeout": 0},
    ],
    ids=str,
)
def test_bad_options_are_refused_before_ray_starts(options):
    with pytest.raises(errors.InvalidArgumentError, match=f"^{next(iter(options))} is"):
        tk.connect(**options)
    assert not ray.is_initialized()


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(errors.NotFoundError, match=r"pip install 'tensorkiln\[ray\]'"):
        tk.connect()
