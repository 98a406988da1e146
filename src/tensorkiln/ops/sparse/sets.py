"""Host kernels on the sets, or sequences, that lie along the last axis of a tensor."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32, I32, I64
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.sparse.coordinates import REASON, Sparse, densified, group_rows, places_in_runs, sparse

_OPERATIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "a-b": lambda in_a, in_b: in_a & ~in_b,
    "b-a": lambda in_a, in_b: in_b & ~in_a,
    "intersection": np.logical_and,
    "union": np.logical_or,
}


def _dense_sets(x: np.ndarray) -> Sparse:
    p.require(x.ndim >= 2, "sets must have rank 2 or more, not shape {}", x.shape)
    return Sparse(np.indices(x.shape).reshape(x.ndim, x.size).T, x.ravel(), np.array(x.shape))


def _sparse_sets(parts: tuple[np.ndarray, ...], validate: bool) -> Sparse:
    x = sparse(*parts)
    p.require(len(x.shape) >= 2, "sets must have rank 2 or more, not shape {}", x.shape.tolist())
    x.check_bounds()
    if validate:
        x.check_order()
    return x


def _members(indices: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of a set's index and a value, sorted, as two arrays; and which pair each entry is."""
    alphabet, codes = np.unique(values, return_inverse=True)
    pairs, which = group_rows(np.column_stack([indices[:, :-1], codes]))
    return pairs[:, :-1], alphabet[pairs[:, -1]], which


def _operate(a: Sparse, b: Sparse, operation: str) -> Sparse:
    p.require(operation.lower() in _OPERATIONS, "unknown set operation '{}'", operation)
    outer = a.shape[:-1].tolist()
    is_paired = outer == b.shape[:-1].tolist()
    p.require(is_paired, "shapes {} and {} hold different sets", a.shape.tolist(), b.shape.tolist())
    owners, values, which = _members(np.concatenate([a.indices, b.indices]), np.concatenate([a.values, b.values]))
    present = np.zeros((2, len(values)), bool)
    present[0, which[: len(a.values)]] = present[1, which[len(a.values) :]] = True
    kept = _OPERATIONS[operation.lower()](*present)
    places = places_in_runs(group_rows(owners[kept])[1])
    return Sparse(np.column_stack([owners[kept], places]), values[kept], np.array([*outer, places.max(initial=-1) + 1]))


@host_op("DenseToDenseSetOperation", reason=REASON)
def dense_to_dense(set1: np.ndarray, set2: np.ndarray, *, set_operation: str) -> Sparse:
    return _operate(_dense_sets(set1), _dense_sets(set2), set_operation)


@host_op("DenseToSparseSetOperation", reason=REASON)
def dense_to_sparse(set1: np.ndarray, *set2: np.ndarray, set_operation: str, validate_indices: bool) -> Sparse:
    return _operate(_dense_sets(set1), _sparse_sets(set2, validate_indices), set_operation)


@host_op("SparseToSparseSetOperation", reason=REASON)
def sparse_to_sparse(*parts: np.ndarray, set_operation: str, validate_indices: bool) -> Sparse:
    return _operate(_sparse_sets(parts[:3], validate_indices), _sparse_sets(parts[3:], validate_indices), set_operation)


@host_op("SetSize", reason=REASON)
def set_size(*parts: np.ndarray, validate_indices: bool) -> np.ndarray:
    x = _sparse_sets(parts, validate_indices)
    owners, which = group_rows(_members(x.indices, x.values)[0])
    return densified(owners, np.bincount(which).astype(I32), x.shape[:-1])


def _levenshtein(a: np.ndarray, b: np.ndarray) -> int:
    """The edit distance of two sequences. `costs` is one row of the usual table."""
    shorter, longer = sorted((a, b), key=len)
    steps = np.arange(len(longer) + 1)
    costs = steps
    for item in shorter:
        direct = np.concatenate([costs[:1] + 1, np.minimum(costs[1:] + 1, costs[:-1] + (longer != item))])
        # An insertion costs 1 for each step along the row, so a running minimum finds the best run of them.
        costs = np.minimum.accumulate(direct - steps) + steps
    return int(costs[-1])


def _sequences(values: np.ndarray, which: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(values[which.argsort(kind="stable")], np.bincount(which, minlength=count).cumsum())[:-1]


@host_op("EditDistance", reason=REASON)
def edit_distance(*parts: np.ndarray, normalize: bool) -> np.ndarray:
    guess, truth = sparse(*parts[:3]), sparse(*parts[3:])
    agree = len(guess.shape) == len(truth.shape) >= 2
    p.require(agree, "shapes {} and {} must have one rank, of 2 or more", guess.shape.tolist(), truth.shape.tolist())
    owners, which = group_rows(np.concatenate([guess.indices, truth.indices])[:, :-1])
    guesses = _sequences(guess.values, which[: len(guess.values)], len(owners))
    truths = _sequences(truth.values, which[len(guess.values) :], len(owners))
    distances = np.fromiter(map(_levenshtein, guesses, truths), F32)
    if normalize:
        with np.errstate(divide="ignore"):
            distances = (distances / np.fromiter(map(len, truths), I64)).astype(F32)
    result = Sparse(owners, distances, np.maximum(guess.shape, truth.shape)[:-1])
    result.check_bounds()
    return densified(*result)
