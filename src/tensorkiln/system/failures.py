"""The operating system's complaints, as our errors."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from tensorkiln import errors

SHORTAGES = (OSError, ImportError, MemoryError, RecursionError)  # the forms that running out of something can take
# An error of ours, the advice that ends its message, and the system's numbers for it.
_MEANINGS = (
    (errors.MissingFileError, "", (errno.ENOENT, errno.ENOTDIR)),
    (errors.AlreadyExistsError, "", (errno.EEXIST,)),
    (errors.PermissionDeniedError, "; check its permissions", (errno.EACCES, errno.EPERM)),
    (errors.PermissionDeniedError, "", (errno.EROFS,)),
    (errors.ResourceExhaustedError, "; close some, or raise the limit with 'ulimit -n'", (errno.EMFILE, errno.ENFILE)),
    (errors.ResourceExhaustedError, "", (errno.ENOMEM, errno.ENOBUFS, errno.ENOLCK, errno.EFBIG)),
    (errors.ResourceExhaustedError, "; free some space", (errno.ENOSPC, errno.EDQUOT)),
    (errors.InvalidArgumentError, "", (errno.EINVAL, errno.ELOOP, errno.ENAMETOOLONG)),
    (errors.DataLossError, "", (errno.EIO,)),
    (errors.UnavailableError, "", (errno.EAGAIN, errno.ESTALE, errno.ENOTCONN, errno.EHOSTDOWN)),
    (errors.DeadlineExceededError, "", (errno.ETIMEDOUT,)),
)
_KINDS = {number: (kind, advice) for kind, advice, numbers in _MEANINGS for number in numbers}


def translate(problem: OSError, what: str) -> errors.Error:
    """Our error for a failed system call. `what` starts its message, as in "'x' cannot be read"."""
    kind, advice = _KINDS.get(problem.errno or 0, (errors.FailedPreconditionError, ""))
    return kind(f"{what}: {problem.strerror or problem}{advice}")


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
    """Like `reading`, for a block that writes the file."""
    try:
        yield
    except errors.Error:
        raise
    except OSError as problem:
        raise translate(problem, f"'{path}' cannot be written") from None


@contextmanager
def reporting_shortages() -> Iterator[None]:
    """Turn a lack of memory, descriptors or disk space into `ResourceExhaustedError`.

    This is for long work, in which any import or library may be the one that finds nothing left.
    """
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
    if isinstance(problem, RecursionError):
        return errors.ResourceExhaustedError("the graph is nested too deeply; raise sys.setrecursionlimit")
    for number, (kind, _) in _KINDS.items():
        if kind is errors.ResourceExhaustedError and _has_number(problem, number):
            return translate(OSError(number, os.strerror(number)), "the process has run out of a resource")
    return None


def _has_number(problem: BaseException | None, number: int) -> bool:
    """Whether an exception stands for this error number.

    The loader of shared libraries gives only the text of its error, and its callers may wrap that.
    """
    if isinstance(problem, errors.Error) or not isinstance(problem, OSError | ImportError):
        return False
    if isinstance(problem, OSError) and problem.errno:
        return problem.errno == number
    return os.strerror(number) in str(problem) or _has_number(problem.__context__, number)
