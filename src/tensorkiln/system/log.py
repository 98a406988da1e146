"""The `tensorkiln` logger. `logging` is imported only when there is something to say, which a warm start never has."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import logging


def logger() -> logging.Logger:
    import logging

    return logging.getLogger("tensorkiln")
