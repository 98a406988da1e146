"""The operating system's complaints about files, as our errors."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from tensorkiln import errors, os_errors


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
        raise os_errors.translate(problem, f"'{problem.filename or path}' cannot be read") from None
    except MemoryError:
        raise errors.ResourceExhaustedError(f"'{path}' does not fit in memory") from None


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except errors.Error:
        raise
    except OSError as problem:
        raise os_errors.translate(problem, f"'{path}' cannot be written") from None
