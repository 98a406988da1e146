"""Starting and joining Ray. An instance that we start prints nothing, and contacts nothing outside the machine."""

import contextlib
import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from tensorkiln import errors
from tensorkiln.system import extras

LOCAL, AUTO = "local", "auto"
CONNECT_SECONDS = 5
_CLIENT_PORT = 10001  # where Ray's client server listens unless the address says otherwise

_lock = threading.Lock()
_users = 0  # how many blocks share the connection that we made


@contextlib.contextmanager
def joined(address: str) -> Iterator[None]:
    """Keeps this process connected to Ray for the block.

    `address` is "local" for an instance that lasts as long as the block, "auto" for the cluster that runs on this
    machine, HOST:PORT, or ray://HOST:PORT. A connection that the program made itself is used, and left open.
    """
    global _users
    extras.require("ray", "ray")
    endpoint = _endpoint(address)
    import ray

    with _lock:
        is_ours = _users > 0 or not ray.is_initialized()
        if not ray.is_initialized():
            _connect(address, endpoint)
        elif endpoint and "://" not in address:
            _require_same_cluster(endpoint)
        if is_ours:
            _users += 1
    try:
        yield
    finally:
        if is_ours:
            with _lock:
                _users -= 1
                if not _users:
                    ray.shutdown()


def _endpoint(address: str) -> tuple[str, int] | None:
    """The host and port that an address names, if it names any."""
    if address in (LOCAL, AUTO):
        return None
    with contextlib.suppress(TypeError, ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or (_CLIENT_PORT if parts.scheme else None)
        if parts.scheme in ("", "ray") and parts.hostname and port and "@" not in parts.netloc:
            return parts.hostname, port
    shown = str(address).rpartition("@")[2]  # without credentials
    raise errors.InvalidArgumentError(
        f"'{shown}' is not the address of a Ray cluster; give local, auto, HOST:PORT or ray://HOST:PORT"
    )


def _reach(host: str, port: int) -> str:
    """The IP address that answers at an endpoint. Ray itself would keep trying for minutes."""
    try:
        with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
            return connection.getpeername()[0]
    except (OSError, UnicodeError) as problem:
        raise errors.UnavailableError(f"no Ray cluster answers at {host}:{port}: {problem}") from None


def _connect(address: str, endpoint: tuple[str, int] | None) -> None:
    import ray

    from tensorkiln.distributed.ray_internals import confined, impatient, silent

    options: dict[str, object] = {"logging_level": logging.ERROR, "log_to_driver": False}
    with contextlib.ExitStack() as settings:
        settings.enter_context(silent())
        if address == LOCAL or (endpoint and ipaddress.ip_address(_reach(*endpoint)).is_loopback):
            settings.enter_context(confined())
        if address == LOCAL:
            options["include_dashboard"] = False
        else:
            settings.enter_context(impatient())
        try:
            ray.init(address, **options)
        except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as problem:
            ray.shutdown()
            action = "start Ray" if address == LOCAL else f"join the Ray cluster at {address}"
            raise errors.UnavailableError(f"cannot {action}: {problem}") from problem


def _require_same_cluster(endpoint: tuple[str, int]) -> None:
    import ray

    current = ray.get_runtime_context().gcs_address
    parts = urlsplit(f"//{current}")
    if endpoint == (parts.hostname, parts.port):
        return
    host = _reach(*endpoint)
    if endpoint[1] != parts.port or not (host == parts.hostname or ipaddress.ip_address(host).is_loopback):
        raise errors.FailedPreconditionError(
            f"this process has joined the Ray cluster at {current}, so it cannot join {endpoint[0]}:{endpoint[1]} too"
        )
