"""Checks the versions by which a graph or a checkpoint says which readers must not use it.

We have the version numbers of the TensorFlow release whose behaviour we match.
"""

from __future__ import annotations

from pathlib import Path

from tensorkiln import errors, protos

GRAPH_VERSION = 2474  # a test keeps it equal to the installed TensorFlow's
CHECKPOINT_VERSION = 1  # of both formats


def check_versions(versions: protos.Message, consumer: int, path: Path) -> None:
    """Refuse a file that rules us out. `versions` is its VersionDef, and `consumer` our version of its format."""
    if versions.producer < 0:
        raise errors.InvalidArgumentError(f"'{path}' has the producer {versions.producer}, which no TensorFlow is")
    if versions.min_consumer > consumer:
        raise errors.InvalidArgumentError(
            f"'{path}' needs a newer reader: its min_consumer is {versions.min_consumer}, and tensorkiln reads version "
            f"{consumer}; upgrade tensorkiln, or export the model with an older TensorFlow"
        )
    if consumer in versions.bad_consumers:
        raise errors.InvalidArgumentError(
            f"'{path}' lists version {consumer}, which tensorkiln reads, among its bad_consumers; upgrade tensorkiln"
        )
