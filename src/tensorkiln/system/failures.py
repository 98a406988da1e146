"""The operating system's complaints, as our errors."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from tensorkiln import errors

SHORTAGES = (OSError, ImportError, MemoryError)  # the forms that running out of something can take
_TOO_MANY_FILES = "close some, or raise the limit with 'ulimit -n'"
_KINDS: dict[int | None, tuple[type[errors.Error], str]] = {  # each with its advice, if there is any
    errno.ENOENT: (errors.MissingFileError, ""),
    errno.ENOTDIR: (errors.MissingFileError, ""),
    errno.EEXIST: (errors.AlreadyExistsError, ""),
    errno.EACCES: (errors.PermissionDeniedError, "check its permissions"),
    errno.EPERM: (errors.PermissionDeniedError, "check its permissions"),
    errno.EROFS: (errors.PermissionDeniedError, ""),
    errno.EMFILE: (errors.ResourceExhaustedError, _TOO_MANY_FILES),
    errno.ENFILE: (errors.ResourceExhaustedError, _TOO_MANY_FILES),
    errno.ENOMEM: (errors.ResourceExhaustedError, ""),
    errno.ENOBUFS: (errors.ResourceExhaustedError, ""),
    errno.ENOLCK: (errors.ResourceExhaustedError, ""),
    errno.ENOSPC: (errors.ResourceExhaustedError, "free some space"),
    errno.EDQUOT: (errors.ResourceExhaustedError, "free some space"),
    errno.EFBIG: (errors.ResourceExhaustedError, ""),
    errno.EINVAL: (errors.InvalidArgumentError, ""),
    errno.ELOOP: (errors.InvalidArgumentError, ""),
    errno.ENAMETOOLONG: (errors.InvalidArgumentError, ""),
    errno.EIO: (errors.DataLossError, ""),
    errno.EAGAIN: (errors.UnavailableError, ""),
    errno.ESTALE: (errors.UnavailableError, ""),
    errno.ENOTCONN: (errors.UnavailableError, ""),
    errno.EHOSTDOWN: (errors.UnavailableError, ""),
    errno.ETIMEDOUT: (errors.DeadlineExceededError, ""),
}


def translate(problem: OSError, what: str) -> errors.Error:
    """Our error for a failed system call. `what` starts its message, as in "'x' cannot be read"."""
    kind, advice = _KINDS.get(problem.errno, (errors.FailedPreconditionError, ""))
    return kind(f"{what}: {problem.strerror or problem}" + (f"; {advice}" if advice else ""))


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the operating system's complaints about a file into our errors."""
    try:
        yield
    except errors.Error:
        raise
    except (FileNotFoundError, NotADirectoryError) as problem:
        name = problem.filename or path
        cause = "is a symbolic link whose target does not exist" if os.path.islink(name) else "does not exist"
        raise errors.MissingFileError(
            f"'{name}' {cause}; check the path, and that the whole model was copied"
        ) from None
    except OSError as problem:
        raise translate(problem, f"'{problem.filename or path}' cannot be read") from None
    except MemoryError:
        raise errors.ResourceExhaustedError(f"'{path}' does not fit in memory") from None


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except errors.Error:
        raise
    except OSError as problem:
        raise translate(problem, f"'{path}' cannot be written") from None


@contextmanager
def reporting_shortages() -> Iterator[None]:
    """For long work, in which any import or library may be the one that finds no descriptor or memory left."""
    try:
        yield
    except SHORTAGES as problem:
        if shortage := _shortage_in(problem):
            raise shortage from problem
        raise


def _shortage_in(problem: BaseException) -> errors.Error | None:
    """Our error, if this says that the process has run out of memory, descriptors or disk space."""
    if isinstance(problem, MemoryError):
        return errors.ResourceExhaustedError("there is not enough memory")
    for number, (kind, _) in _KINDS.items():
        if number and kind is errors.ResourceExhaustedError and _has_number(problem, number):
            return translate(OSError(number, os.strerror(number)), "the process has run out of a resource")
    return None


def _has_number(problem: BaseException | None, number: int) -> bool:
    """The loader of shared libraries gives only the text of its error, and its callers may wrap that."""
    if isinstance(problem, errors.Error) or not isinstance(problem, OSError | ImportError):
        return False
    if isinstance(problem, OSError) and problem.errno:
        return problem.errno == number
    return os.strerror(number) in str(problem) or _has_number(problem.__context__, number)
