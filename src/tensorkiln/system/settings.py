"""The limits that the environment sets."""

from __future__ import annotations

import os
import re

from tensorkiln.errors import InvalidArgumentError


def bytes_setting(variable: str, default: str) -> int:
    """The size in an environment variable, such as 500M or 2G."""
    text = os.environ.get(variable) or default
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT]?)I?B?", text.strip().upper())
    if not match:
        raise InvalidArgumentError(f"{variable} is {text!r}; give a size such as 500M or 2G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def seconds_setting(variable: str, default: str) -> float:
    """The number of seconds in an environment variable."""
    text = os.environ.get(variable) or default
    if not re.fullmatch(r"\d{0,9}\.?\d{1,9}", text.strip()):
        raise InvalidArgumentError(f"{variable} is {text!r}; give a number of seconds")
    return float(text)


def patience() -> float:
    """The seconds for which a store may be silent."""
    seconds = seconds_setting("TENSORKILN_STORE_SECONDS", "10")
    if not seconds:
        raise InvalidArgumentError("TENSORKILN_STORE_SECONDS is 0; give a store some time to answer")
    return seconds


def retry_seconds() -> float:
    """For how long a request that fails is made again."""
    return 3 * patience()


def metadata_seconds() -> float:
    """For how long what a store has said about its files is believed."""
    return seconds_setting("TENSORKILN_METADATA_SECONDS", "10")
