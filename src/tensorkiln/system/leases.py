"""Folders in the cache that a process is using. The kernel keeps the count, so a lease ends with its holder."""

from __future__ import annotations

import fcntl
import os
import shutil
import weakref


class Lease:
    """While this lives, the folder is not evicted. Raises `FileNotFoundError` if it has just been."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        weakref.finalize(self, os.close, descriptor).atexit = False
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if not os.path.samestat(os.fstat(descriptor), os.stat(folder)):
            raise FileNotFoundError(folder)


def remove_folder(folder: str, even_if_leased: bool = False) -> bool:
    """Remove a folder unless a process holds a lease on it, and say whether it is gone."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not even_if_leased:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(folder)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True
