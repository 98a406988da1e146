"""fsspec's file systems, set up so that requests are retried, none waits for ever, and no path holds a credential."""

from __future__ import annotations

import base64
import functools
import logging
import os
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, unquote, unquote_to_bytes

from tensorkiln import errors
from tensorkiln.credentials import redact
from tensorkiln.storage.failures import reporting
from tensorkiln.storage.urls import Url
from tensorkiln.system import extras
from tensorkiln.system.settings import patience

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_S3_TRANSFERS = 3  # of a body that breaks off, which s3fs takes up again
_S3_PARAMETERS = {"endpoint_url", "profile", "region"}
_CLOUD_SETTINGS = ("AWS_", "GOOGLE_", "STORAGE_EMULATOR_HOST")


def filesystem_for(url: str) -> tuple[AbstractFileSystem, str]:
    """The fsspec file system that serves a URL, and the path in it. Use them under `reporting(url)`.

    Listings are never cached. `exists`, `isdir` and `isfile` hide a store's failures, which `info` does not.
    """
    parts, reason = Url.parse(url), f"; '{redact(url)}' needs it"
    extras.require("fsspec", "remote", reason)
    import fsspec

    _guard_logs()
    # A client reads its settings once, and does not survive a fork. So these are part of the key by which it is kept.
    state = os.getpid(), tuple(item for item in os.environ.items() if item[0].startswith(_CLOUD_SETTINGS))
    try:
        with reporting(url):
            if parts.is_web:
                extras.require("aiohttp", "remote", reason)
                path = quote(str(parts._replace(user="")), safe="%/:?=&+,;@!$'()*[]~")
                return _web(parts.user, patience(), state), path
            if parts.scheme in ("s3", "s3a"):
                extras.require("s3fs", "remote", reason)
                return _s3(parts.user, parts.query, patience(), state), parts.place.rstrip("/")
            if parts.scheme in ("gs", "gcs"):
                extras.require("gcsfs", "remote", reason)
                return _gcs(patience(), state), parts.place.rstrip("/")
            return fsspec.url_to_fs(f"file://{parts.local_path}" if parts.scheme == "file" else str(parts))
    except (ImportError, ValueError) as problem:
        cause = redact(str(problem))
    raise errors.InvalidArgumentError(f"'{redact(url)}' cannot be opened: {cause}")


@functools.lru_cache(16)
def _web(user: str, seconds: float, state: object) -> AbstractFileSystem:
    import aiohttp

    from tensorkiln.storage.retries import aiohttp_middleware
    from tensorkiln.storage.web import WebFileSystem

    # aiohttp drops this header when it is redirected to another host.
    login = base64.b64encode(unquote_to_bytes(user if ":" in user else f"{user}:")).decode()
    request = {"headers": {"Authorization": f"Basic {login}"}} if user else {}
    timeout = aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds)
    session = {
        "timeout": timeout,
        "middlewares": (aiohttp_middleware,),
        "headers": {"Accept-Encoding": "identity"},  # sizes, ranges and ETags are then those of the file itself
        "requote_redirect_url": False,  # a signed URL must be sent as it is spelled
        "trust_env": True,
    }
    return WebFileSystem(client_kwargs=session, encoded=True, skip_instance_cache=True, **request)


@functools.lru_cache(16)
def _s3(user: str, query: str, seconds: float, state: object) -> AbstractFileSystem:
    from aiobotocore.session import AioSession
    from botocore.handlers import add_expect_header
    from fsspec.asyn import sync
    from s3fs import S3FileSystem

    from tensorkiln.storage.retries import botocore_handler

    options: dict[str, object] = dict(parse_qsl(query))
    if not options.keys() <= _S3_PARAMETERS:
        raise ValueError(f"an s3:// URL takes only the parameters {', '.join(sorted(_S3_PARAMETERS))}")
    if "region" in options:
        options["client_kwargs"] = {"region_name": options.pop("region")}
    if user:
        options["key"], _, options["secret"] = map(unquote, user.partition(":"))
    config = {"connect_timeout": seconds, "read_timeout": seconds, "retries": {"total_max_attempts": 1}}
    session = AioSession(profile=options.pop("profile", None))
    session.register("needs-retry.s3", botocore_handler)
    # aiohttp would wait for "100 Continue" for ever, and not every server or proxy sends it.
    session.unregister("before-call.s3", add_expect_header)
    options.update(session=session, config_kwargs=config, use_listings_cache=False, skip_instance_cache=True)
    filesystem = S3FileSystem(**options)
    filesystem.connect()
    if not filesystem.key and sync(filesystem.loop, filesystem.session.get_credentials) is None:
        filesystem = S3FileSystem(anon=True, **options)  # which will do for a public bucket
    filesystem.retries = _S3_TRANSFERS
    return filesystem


@functools.lru_cache(16)
def _gcs(seconds: float, state: object) -> AbstractFileSystem:
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "true")
    import aiohttp

    # The package's default class also speaks gRPC, which these time-outs do not govern.
    from gcsfs.core import GCSFileSystem

    from tensorkiln.storage.retries import aiohttp_middleware

    return GCSFileSystem(
        requests_timeout=aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds),
        session_kwargs={"middlewares": (aiohttp_middleware,)},
        use_listings_cache=False,
        skip_instance_cache=True,
    )


@functools.cache
def _guard_logs() -> None:
    """fsspec logs whole URLs, and gcsfs would print the failures that we report."""
    for name in ("fsspec", "fsspec.http"):
        logging.getLogger(name).addFilter(_redact_record)
    logging.getLogger("gcsfs").addHandler(logging.NullHandler())


def _redact_record(record: logging.LogRecord) -> bool:
    cause = f" {record.exc_info[1]}" if record.exc_info else ""
    record.msg, record.args, record.exc_info = redact(record.getMessage() + cause), (), None
    return True
