"""HTTP, where fsspec's own file system says too little: which version of a file each answer holds."""

from __future__ import annotations

import io
import time
from collections.abc import Mapping
from http import HTTPStatus

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from tensorkiln.storage.failures import FileChanged
from tensorkiln.storage.retries import Attempts, http_time
from tensorkiln.storage.versions import FileInfo, RemoteFile

_VALIDATORS = ("ETag", "Content-MD5", "Digest", "Last-Modified")
_SETTLING_SECONDS = 2  # Last-Modified counts whole seconds, so a file this new may change again under the same date
_SKIP_BYTES = 1 << 20


class WebFileSystem(HTTPFileSystem):
    async def _info(self, url: str, **_: object) -> FileInfo:
        """fsspec's fields, with `target` where a redirect led, and `is_recent` if the date cannot be relied on yet."""
        response = await self.ask("HEAD", url)
        if not response.ok or response.content_length is None:  # a URL may be signed for GET alone
            response.close()
            response = await self.ask("GET", url)
        async with response:
            response.raise_for_status()
            headers = response.headers
        media_type = headers.get("Content-Type", "").partition(";")[0]
        info: dict[str, object] = {"name": url, "type": "file", "size": _size(response), "mimetype": media_type}
        info |= {name: headers[name] for name in _VALIDATORS if headers.get(name)}
        if response.history:
            info["target"] = str(response.url)
        if [name for name in _VALIDATORS if name in info] == ["Last-Modified"]:
            age = (http_time(headers.get("Date")) or time.time()) - (http_time(headers["Last-Modified"]) or 0)
            info["is_recent"] = age < _SETTLING_SECONDS
        return info

    async def ask(
        self, method: str, url: str, headers: Mapping[str, str] | None = None, logs_in: bool = True
    ) -> aiohttp.ClientResponse:
        session = await self.set_session()
        login = self.kwargs.get("headers", {}) if logs_in else {}
        return await session.request(method, self.encode_url(url), headers={**login, **(headers or {})})


class WebStream(io.RawIOBase):
    """The version of a file that `info` describes, or `FileChanged`. A transfer that breaks off is taken up again.

    With `seeks`, each read asks for its own range. Otherwise one request serves them all.
    """

    def __init__(self, store: WebFileSystem, info: FileInfo, seeks: bool) -> None:
        self._store, self._info, self._seeks = store, info, seeks
        self._target: str | None = info.get("target")
        self._position = 0
        self._response: aiohttp.ClientResponse | None = None

    def serves_ranges(self) -> bool:
        if not self._info["size"]:
            return False
        response = sync(self._store.loop, self._request, "0-0")
        self._store.loop.call_soon_threadsafe(response.close)
        return bool(response.status == HTTPStatus.PARTIAL_CONTENT)

    def read(self, size: int = -1) -> bytes:
        """As many bytes as are asked for, unless the file ends."""
        if size < 0:
            return self.readall()
        if self._info["size"] is not None:
            size = min(size, self._info["size"] - self._position)
        parts, attempts, end = [], Attempts(), self._position + size
        while self._position < end:
            try:
                part = sync(self._store.loop, self._next_part, end)
            except (aiohttp.ClientPayloadError, aiohttp.ClientConnectionError, TimeoutError):
                self._hang_up()
                # Without a validator, nothing could show that the rest is of the same version.
                may_resume = not self._position or RemoteFile.of("", self._info).has_validator
                if not may_resume or (pause := attempts.after_break()) is None:
                    raise
                time.sleep(pause)
                continue
            if not part:
                break
            parts.append(part)
            self._position += len(part)
        if self._seeks:
            self._hang_up()
        return b"".join(parts)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._hang_up()
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._info["size"]}[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._response:
            self._store.loop.call_soon_threadsafe(self._response.close)
            self._response = None

    async def _next_part(self, end: int) -> bytes:
        """The next bytes before the offset `end`, from the open answer or a new one."""
        if self._response is None:
            # Ranges count the bytes that are sent, which are not the file's if the server encodes them.
            has_range = self._info["size"] and (self._seeks or self._position)
            span = f"{self._position}-{end - 1 if self._seeks else ''}" if has_range else None
            self._response = await self._request(span)
            skipped = self._position if self._response.status == HTTPStatus.PARTIAL_CONTENT else 0
            while skipped < self._position:
                if not (part := await self._response.content.read(min(self._position - skipped, _SKIP_BYTES))):
                    raise FileChanged
                skipped += len(part)
        part = await self._response.content.read(end - self._position)
        if not part and self._info["size"] is not None:
            raise aiohttp.ClientPayloadError("the answer ended early")
        return part

    async def _request(self, span: str | None) -> aiohttp.ClientResponse:
        headers = {"Range": f"bytes={span}"} if span else {}
        if self._info.get("ETag", "").startswith('"'):  # a weak one never matches
            headers["If-Match"] = self._info["ETag"]
        # Go to where the redirect first led, since one such as `latest` may move. Only the user's host gets the login.
        url, parse = self._target or self._info["name"], self._store.encode_url
        response = await self._store.ask("GET", url, headers, parse(url).origin() == parse(self._info["name"]).origin())
        if self._target and response.status in range(HTTPStatus.BAD_REQUEST, HTTPStatus.PRECONDITION_FAILED):
            response.close()
            self._target = None  # its signature may have run out
            return await self._request(span)
        if response.status == HTTPStatus.PRECONDITION_FAILED or (response.ok and self._differs(response)):
            response.close()
            raise FileChanged
        response.raise_for_status()
        return response

    def _differs(self, response: aiohttp.ClientResponse) -> bool:
        """Whether an answer's validator or size is not that of the expected version."""
        name = next((name for name in ("ETag", "Last-Modified") if name in self._info), "")
        pairs = (self._info.get(name), response.headers.get(name)), (self._info["size"], _size(response))
        return any(None not in pair and pair[0] != pair[1] for pair in pairs)


def _size(response: aiohttp.ClientResponse) -> int | None:
    """The whole file's size, or None if the answer does not show it, as with a Content-Encoding."""
    if response.headers.get("Content-Encoding", "") not in ("", "identity"):
        return None
    if response.status == HTTPStatus.PARTIAL_CONTENT:
        total = response.headers.get("Content-Range", "").rpartition("/")[2]
        return int(total) if total.isdecimal() else None
    return response.content_length
