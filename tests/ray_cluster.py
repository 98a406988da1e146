"""A real Ray cluster on loopback, behind the fixture `ray_address`.

Tests that use it carry `pytest.mark.xdist_group("ray")`, so that one process starts it for all of them.
"""

import contextlib
import inspect
import os
import tempfile
from unittest import mock

from tensorkiln.distributed.ray_internals import confined

NODES = 2
CPUS_PER_NODE = 2


@contextlib.contextmanager
def two_nodes():
    """Yields the cluster's address, and leaves this process unconnected. Workers inherit today's environment."""
    from ray.cluster_utils import Cluster

    # Not under pytest's folder: Ray's sockets live here, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        has_tokens = "enable_token_auth" in inspect.signature(Cluster).parameters  # the lowest Ray has none
        cluster = Cluster(enable_token_auth=False) if has_tokens else Cluster()
        try:
            for _ in range(NODES):
                with confined(), mock.patch.dict(os.environ, RAY_TMPDIR=folder):
                    cluster.add_node(num_cpus=CPUS_PER_NODE, include_dashboard=False, no_monitor=True)
            yield cluster.address
        finally:
            with mock.patch.dict(os.environ, RAY_TMPDIR=folder):
                cluster.shutdown()
