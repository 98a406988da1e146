"""Libraries that only an extra installs."""

import importlib.util

from tensorkiln import errors


def require(package: str, extra: str, remark: str = "") -> None:
    """Says how to install a top-level `package` that is missing, without the cost of importing it."""
    if importlib.util.find_spec(package) is None:
        raise errors.NotFoundError(f"the extra '{extra}' is not installed (pip install 'tensorkiln[{extra}]'){remark}")
