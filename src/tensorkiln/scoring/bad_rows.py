"""An error that knows which rows it is about, so that all of them can be set aside at once.

Any other error of a batch is traced to its rows by halving the batch, which costs many tries for each.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkiln import errors


class BadRows(errors.InvalidArgumentError):
    """`reasons` says what is wrong with each, by its position in the batch."""

    def __init__(self, reasons: Mapping[int, str]) -> None:
        super().__init__(next(iter(reasons.values())))
        self.reasons = reasons


def refusal(name: str, problem: str) -> errors.Error:
    return errors.InvalidArgumentError(f"'{name}' {problem}")


def refuse_where(is_bad: pa.Array, name: str, values: pa.Array, problem: Callable[[str], str]) -> None:
    """Raise `BadRows` for the values of the column `name` that are bad. `problem` says what is wrong with one."""
    if len(places := pc.indices_nonzero(is_bad)):
        pairs = zip(places.to_pylist(), values.take(places).to_pylist(), strict=True)
        raise BadRows({at: f"'{name}' {problem(value)}" for at, value in pairs})


@contextlib.contextmanager
def renumbering(rows_of: Callable[[np.ndarray], np.ndarray]) -> Iterator[None]:
    """Translate the positions in a `BadRows` from a block that works on some of the rows, or on the items of lists."""
    try:
        yield
    except BadRows as bad:
        pairs = zip(rows_of(np.array([*bad.reasons])).tolist(), bad.reasons.values(), strict=True)
        raise BadRows(dict(reversed([*pairs]))) from None  # a row's first reason stands
