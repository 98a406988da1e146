"""What goes wrong in a store, as our errors and without credentials."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tensorkiln import errors
from tensorkiln.credentials import redact
from tensorkiln.storage.urls import Url, is_url

_LIBRARIES = {"aiobotocore", "aiohttp", "botocore", "fsspec", "gcsfs", "google", "requests", "s3fs", "urllib3"}


class StoreFailure(Exception):
    """A request has had all its attempts. Its argument is a reason, or the last exception. No library retries on it."""


class FileChanged(Exception):
    """A store's answer is of another version of the file than the earlier ones."""


def changed_error(place: str) -> errors.Error:
    return errors.FailedPreconditionError(f"'{redact(place)}' changed while it was being read; start again")


@contextmanager
def reporting(url: str) -> Iterator[None]:
    """Turn the failures of the store behind `url` into our errors. Any other exception passes."""
    try:
        yield
    except Exception as problem:
        is_foreign = type(problem).__module__.partition(".")[0] in _LIBRARIES
        is_known = is_foreign or isinstance(problem, OSError | StoreFailure | FileChanged)
        if isinstance(problem, errors.Error) or not is_known:
            raise
        error = _translate(url, problem)
        try:
            raise error from None
        finally:
            error.__context__ = None  # the libraries' own exceptions quote the whole URL


def _translate(url: str, problem: BaseException) -> errors.Error:
    if isinstance(problem, FileChanged) or type(problem).__name__ == "FileExpired":  # which s3fs raises
        return changed_error(url)
    if isinstance(problem, StoreFailure) and isinstance(problem.args[0], BaseException):
        problem = problem.args[0]
    status = getattr(problem, "status", None) or getattr(problem, "code", None)
    shown, kind = redact(url), type(problem).__name__
    reason = f"HTTP {status}" if status in range(100, 600) else _without_secrets(url, str(problem)) or kind
    if isinstance(problem, FileNotFoundError | NotADirectoryError) or status in (404, 410):
        return errors.MissingFileError(f"'{shown}' does not exist")
    is_refused = status in (401, 403) or "Credential" in kind or reason.startswith("Forbidden")
    if is_refused or isinstance(problem, PermissionError):
        return errors.PermissionDeniedError(f"access to '{shown}' is denied ({reason}); check the credentials")
    if isinstance(problem, FileExistsError):
        return errors.AlreadyExistsError(f"'{shown}' exists already")
    if kind.startswith(("InvalidUrl", "InvalidURL", "InvalidRegion", "ParamValidation", "ProfileNotFound")):
        return errors.InvalidArgumentError(f"'{shown}' is not a valid address: {reason}")
    if isinstance(problem, TimeoutError) or "Timeout" in kind:
        reason = "it did not answer in time"
    return errors.UnavailableError(f"'{shown}' cannot be reached: {reason}")


def _without_secrets(url: str, text: str) -> str:
    if is_url(url):
        parts = Url.parse(url)
        for secret in filter(None, (parts.user, parts.query)):
            text = text.replace(secret, "***")
    return redact(text.partition("\n")[0])
