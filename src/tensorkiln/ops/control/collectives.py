"""The all-reduce, in which the replicas of one call meet."""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorkiln import errors
from tensorkiln.ir.dtypes import NAMES
from tensorkiln.ir.graph import TensorType
from tensorkiln.ops.core.registry import Effect, host_op


class Meeting:
    """Where a number of threads exchange values, again and again, until one of them leaves."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._changed = threading.Condition()
        self._offers: dict[int, object] = {}
        self._refusal: errors.Error | None = None

    def exchange(self, member: int, value: object) -> list[Any]:
        """Every member's value, in their order."""
        with self._changed:
            offers = self._offers
            offers[member] = value
            if len(offers) == self.size:
                self._offers = {}
                self._changed.notify_all()
            self._changed.wait_for(lambda: len(offers) == self.size or self._refusal)
            if len(offers) < self.size:
                assert self._refusal is not None
                raise type(self._refusal)(*self._refusal.args)
        return [offers[each] for each in range(self.size)]

    def leave(self, refusal: errors.Error) -> None:
        """From now on, whoever would wait gets this error."""
        with self._changed:
            self._refusal = self._refusal or refusal
            self._changed.notify_all()


REPLICA: contextvars.ContextVar[tuple[Meeting, int] | None] = contextvars.ContextVar("replica", default=None)
_REASON = "the replicas meet there"
_COMBINERS: dict[str, np.ufunc] = {
    "Add": np.add,
    "Mean": np.add,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}


@host_op("CrossReplicaSum", reason=_REASON)
@host_op("XlaAllReduce", reason=_REASON, effect=Effect.UNKNOWN)  # TensorFlow calls it pure, but all must reach it
def all_reduce(input: np.ndarray, group_assignment: np.ndarray, *, reduce_op: str = "Add") -> np.ndarray:
    """Each row of `group_assignment` is a group, and no rows mean one group of all. Its members get the same bits.

    A replica is never partitioned, so the attribute `mode` makes no difference.
    """
    meeting, me = REPLICA.get() or (Meeting(1), 0)
    everyone = list(range(meeting.size))
    groups: Sequence[Sequence[int]] = group_assignment.tolist() if group_assignment.size else [everyone]
    if group_assignment.ndim != 2 or sorted(member for group in groups for member in group) != everyone:
        raise errors.InvalidArgumentError(f"the groups must be rows that name each of {meeting.size} replicas once")
    if reduce_op not in _COMBINERS:
        raise errors.InvalidArgumentError(f"reduce_op is '{reduce_op}'; choose one of {', '.join(_COMBINERS)}")
    if input.dtype.kind in "bO" or (input.dtype.kind == "c" and reduce_op in ("Max", "Min")):
        raise errors.InvalidArgumentError(f"{NAMES[input.dtype]} tensors cannot be reduced with {reduce_op}")
    offers = meeting.exchange(me, (reduce_op, input))
    kinds, terms = zip(*(offers[member] for member in next(group for group in groups if me in group)), strict=True)
    if len(set(kinds)) > 1:
        raise errors.InvalidArgumentError(f"the replicas must reduce in one way, not with {', '.join(kinds)}")
    if len({(term.dtype, term.shape) for term in terms}) > 1:
        shown = ", ".join(str(TensorType(term.dtype, term.shape)) for term in terms)
        raise errors.InvalidArgumentError(f"the replicas' tensors must be alike, not {shown}")
    with np.errstate(all="ignore"):
        total = _mean(terms) if reduce_op == "Mean" else functools.reduce(_COMBINERS[reduce_op], terms)
        return np.asarray(total, input.dtype)


def _mean(terms: Sequence[np.ndarray]) -> np.ndarray:
    """The mean of the terms. Narrow types are summed in wider ones, and integers are rounded towards zero."""
    kind, count = terms[0].dtype.kind, len(terms)
    wide = np.dtype(f"{kind}8") if kind in "iu" else np.float32 if terms[0].itemsize < 4 else terms[0].dtype
    total = functools.reduce(np.add, (term.astype(wide, copy=False) for term in terms))
    return (total - np.fmod(total, count)) // count if kind in "iu" else total / count
