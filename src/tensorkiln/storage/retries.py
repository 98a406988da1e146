"""When a request to a store is made again. The libraries repeat it; their hooks ask one policy for the pause."""

from __future__ import annotations

import asyncio
import email.utils
import random
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tensorkiln.storage.failures import StoreFailure
from tensorkiln.storage.requests import allow_for_pause
from tensorkiln.system.settings import retry_seconds

if TYPE_CHECKING:
    import aiohttp
    from botocore.awsrequest import AWSResponse

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_FIRST_PAUSE = 0.25  # in seconds, which double with each attempt
_MOST_REFUSALS = 5  # that name no time to come back
_MOST_BREAKS = 2  # few, since a machine that is offline waits for these before it uses its copy


class Attempts:
    """Counts the attempts at one request. Each method gives the seconds to pause before the next."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + retry_seconds()
        self._refusals = self._breaks = 0

    def after_refusal(self, status: int, headers: Mapping[str, str]) -> float:
        """For an answer such as 429 or 503. Raises `StoreFailure` if there is to be no other attempt."""
        asked = _seconds_asked(headers)
        if asked is None:
            self._refusals += 1
            pause = _backoff(self._refusals)
        else:
            pause = max(asked, _FIRST_PAUSE)
        if self._refusals > _MOST_REFUSALS or time.monotonic() + pause > self._deadline:
            request = f", and it asks for a pause of {asked:.0f} s (see TENSORKILN_STORE_SECONDS)" if asked else ""
            raise StoreFailure(f"HTTP {status}{request}")
        allow_for_pause(pause)
        return pause

    def after_break(self) -> float | None:
        """For a connection that could not be made, fell silent or was cut. None if there is to be no other attempt."""
        self._breaks += 1
        return _backoff(self._breaks) if self._breaks <= _MOST_BREAKS and time.monotonic() < self._deadline else None


async def aiohttp_middleware(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Send a request, and repeat it for as long as `Attempts` allows."""
    import aiohttp

    attempts = Attempts()
    while True:
        try:
            response = await send(request)
        except aiohttp.ClientSSLError:
            raise
        except (aiohttp.ClientConnectionError, TimeoutError) as problem:
            if (pause := attempts.after_break()) is None:
                raise StoreFailure(problem) from None
        else:
            # Some servers fail at every HEAD. The GET that follows one is its second attempt.
            lacks_head = (request.method, response.status) == ("HEAD", 500) and "Retry-After" not in response.headers
            if response.status not in _TRANSIENT_STATUSES or lacks_head:
                return response
            response.release()
            pause = attempts.after_refusal(response.status, response.headers)
        await asyncio.sleep(pause)


def botocore_handler(
    request_dict: dict[str, Any],
    response: tuple[AWSResponse, dict[str, Any]] | None,
    caught_exception: Exception | None,
    **_: object,
) -> float | None:
    """The pause before botocore repeats a request, or None. Its own rules know no `Retry-After` or limit in time."""
    from botocore import exceptions

    attempts: Attempts = request_dict["context"].setdefault("tensorkiln", Attempts())
    if response:
        answer, parsed = response
        code = parsed.get("Error", {}).get("Code")
        is_transient = answer.status_code in _TRANSIENT_STATUSES or code == "RequestTimeout"
        return attempts.after_refusal(answer.status_code, answer.headers) if is_transient else None
    is_break = isinstance(caught_exception, exceptions.ConnectionError | exceptions.HTTPClientError)
    if caught_exception and is_break and not isinstance(caught_exception, exceptions.SSLError):
        if (pause := attempts.after_break()) is None:
            raise StoreFailure(caught_exception)
        return pause
    return None


def http_time(text: str | None) -> float | None:
    """A header's date, in seconds since 1970."""
    parts = email.utils.parsedate_tz(text)
    return email.utils.mktime_tz(parts) if parts else None


def _seconds_asked(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` holds seconds, or a date by the server's clock."""
    text = headers.get("Retry-After", "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    until = http_time(text)
    return None if until is None else max(until - (http_time(headers.get("Date")) or time.time()), 0)


def _backoff(failures: int) -> float:
    """A pause that doubles. It is partly random, so that a fleet which failed together does not return together."""
    return _FIRST_PAUSE * 2.0 ** (failures - 1) * random.SystemRandom().uniform(0.5, 1)
