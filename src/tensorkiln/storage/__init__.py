"""Files that lie elsewhere: behind a URL, or inside an archive.

Each name is imported when it is first used, and fsspec only for a URL: a warm start passes through this package.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tensorkiln.credentials import redact

if TYPE_CHECKING:
    from tensorkiln.storage.failures import reporting
    from tensorkiln.storage.filesystems import locate
    from tensorkiln.storage.urls import is_url

__all__ = ["is_url", "locate", "redact", "reporting"]
_HOMES = {"is_url": "urls", "locate": "filesystems", "reporting": "failures"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
