"""The rules of host ops. Any other host op gives an error when a gradient reaches it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import F64, I64, DType
from tensorkiln.ir.graph import Attrs
from tensorkiln.ops.core.values import stop_gradient
from tensorkiln.ops.gradients.calling import call, call_all
from tensorkiln.ops.gradients.primitive_rules import adjoint
from tensorkiln.ops.gradients.rules import is_differentiable, op_rule, summed_to
from tensorkiln.ops.gradients.steps import Cotangents
from tensorkiln.ops.sparse.coordinates import group_rows
from tensorkiln.primitives import Tensor, Tensors, conj

op_rule("Print", lambda g: g, None)
op_rule("CTCLoss CTCLossV2", lambda g, outs: g[None, :, None] * outs[1], None)
op_rule("CTCGreedyDecoder CTCBeamSearchDecoder RaggedRange LookupTableFind LookupTableFindV2", None)


def _define_mover(name: str) -> None:
    """For an op that only moves floats about. Given their numbers in their place, it shows where each one went."""

    def partial(gs: Cotangents, operands: Tensors, attrs: Attrs, at: int) -> Tensor:
        source = operands[at]
        numbered = [p.zeros(x.shape, F64) if is_differentiable(x) else x for x in operands]
        numbered[at] = p.reshape(p.iota(source.size, F64) + 1, source.shape)
        total = p.zeros([source.size], source.dtype)
        for g, origins in zip(gs, call_all(name, *numbered, **attrs), strict=True):
            if g is not None:
                total = p.scatter(total, g, p.convert(origins, I64) - 1, combine="add")
        return p.reshape(total, source.shape)

    op_rule(name, partial)


_RAGGED_MOVERS = ("RaggedGather", "RaggedTensorToSparse", "RaggedTensorToTensor")
for _name in (*_RAGGED_MOVERS, "SparseReorder", "SparseConcat", "SparseSlice", "SparseSplit"):
    _define_mover(_name)


def _sparse_term(gs: Cotangents, operands: Tensors, outs: Tensors, at: int) -> Tensor:
    assert gs[1] is not None
    return call_all("SparseAddGrad", gs[1], operands[0], operands[3], outs[0])[0 if at < 3 else 1]


def _sparse_sum(g: Tensor, operands: Tensors) -> Tensor:
    indices, values, shape, axes = operands
    dense = p.ints_of(shape)
    reduced = {axis % len(dense) for axis in p.ints_of(axes)}
    kept = p.reshape(g, [1 if axis in reduced else size for axis, size in enumerate(dense)])
    return p.reshape(p.gather(kept, *p.unstack(indices, 1)), values.shape)  # it clamps the reduced indices to zero


def _sparse_extreme(gs: Cotangents, operands: Tensors, outs: Tensors, at: int) -> Tensor:
    """As for dense tensors, a tie goes to the first operand. An entry that one of them lacks is a zero."""
    indices, values = outs
    blank = (indices, p.zeros(values.shape, values.dtype), operands[2], p.zeros((), values.dtype))
    is_first = p.eq(call_all("SparseAdd", *operands[:3], *blank)[1], values)
    assert gs[1] is not None
    share = p.select(is_first, gs[1], 0) if at < 3 else p.select(is_first, 0, gs[1])
    return _sparse_term([None, share], operands, outs, at)


def _through_groups(g: Tensor, groups: np.ndarray) -> Tensor:
    """For each element of a vector, the sum over those of its group."""
    which = p.constant(groups)
    return p.gather(p.scatter(p.zeros(g.shape, g.dtype), g, which, combine="add"), which)


def _sparse_softmax(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """The result is in the order of the sorted indices."""
    indices = np.asarray(x.array)
    order = np.lexsort(indices.T[::-1])
    gradient = (g - _through_groups(g * out, group_rows(indices[order, :-1])[1])) * out
    return p.gather(gradient, p.constant(np.argsort(order)))


def _isotonic(g: Tensor, outs: Tensors, dtypes: Sequence[DType]) -> Tensor:
    """Each result is the mean of a run of its row."""
    segments, flat = np.asarray(outs[1].array), p.reshape(g, [g.size])
    runs = (segments + np.arange(len(segments))[:, None] * segments.shape[1]).ravel()
    means = _through_groups(flat, runs) / p.constant(np.bincount(runs)[runs].astype(g.dtype))
    return p.convert(p.reshape(means, g.shape), dtypes[0])


op_rule("IsotonicRegression", _isotonic)
op_rule("SparseSoftmax", None, _sparse_softmax, None)
op_rule("SparseSparseMaximum SparseSparseMinimum", None, _sparse_extreme, None, None, _sparse_extreme, None)
op_rule("SparseAdd", None, _sparse_term, None, None, _sparse_term, None)
op_rule("SparseReduceSum", None, _sparse_sum, None)


# Linear algebra


def _product(*matrices: Tensor) -> Tensor:
    return functools.reduce(p.dot, matrices)


def _row_minus_column(x: Tensor) -> Tensor:
    return p.positions(x.shape[-2:], 0) - p.positions(x.shape[-2:], 1)


def _lower(x: Tensor) -> Tensor:
    return p.select(_row_minus_column(x) >= 0, x, 0)


def _inverse(g: Tensor, out: Tensor, attrs: Attrs) -> Tensor:
    gradient = -_product(adjoint(out), g, adjoint(out))
    return adjoint(gradient) if attrs["adjoint"] else gradient


def _define_solver(name: str) -> None:
    def sides(g: Tensor, x: Tensor, attrs: Attrs) -> Tensor:
        return call(name, x, g, **{**attrs, "adjoint": not attrs["adjoint"]})

    def matrix(g: Tensor, x: Tensor, out: Tensor, attrs: Attrs) -> Tensor:
        gradient = -p.dot(sides(g, x, attrs), adjoint(out))
        gradient = adjoint(gradient) if attrs["adjoint"] else gradient
        if "lower" in attrs:
            gradient = _lower(gradient) if attrs["lower"] else adjoint(_lower(adjoint(gradient)))
        return summed_to(gradient, x.shape)

    op_rule(name, matrix, lambda g, x, shapes, attrs: summed_to(sides(g, x, attrs), shapes[1]))


def _least_squares(g: Tensor, operands: Tensors, out: Tensor, at: int) -> Tensor:
    a, b, regularizer = operands
    is_tall = p.decide(a.shape[-2] >= a.shape[-1])
    gram = p.dot(adjoint(a), a) if is_tall else p.dot(a, adjoint(a))
    gram = gram + p.select(p.eq(_row_minus_column(gram), 0), p.convert(regularizer, a.dtype), 0)
    if is_tall:
        z = call("MatrixSolve", gram, g)
        return p.dot(a, z) if at else p.dot(b - p.dot(a, out), adjoint(z)) - _product(a, z, adjoint(out))
    z, w = call("MatrixSolve", gram, p.dot(a, g)), call("MatrixSolve", gram, b)
    return z if at else p.dot(w, adjoint(g - p.dot(adjoint(a), z))) - p.dot(z, adjoint(out))


def _cholesky(g: Tensor, out: Tensor) -> Tensor:
    middle = p.dot(adjoint(out), g)
    middle = _lower(p.select(p.eq(_row_minus_column(middle), 0), middle / 2, middle))
    left = call("MatrixTriangularSolve", out, middle, adjoint=True)
    both = call("MatrixTriangularSolve", out, adjoint(left), adjoint=True)
    return (both + adjoint(both)) / 2


def _by_inverse(g: Tensor, x: Tensor) -> Tensor:
    return g[..., None, None] * call("MatrixInverse", x, adjoint=True)


def _gaps(values: Tensor) -> Tensor:
    """`1 / (values[j] - values[i])`, and zero where they are equal."""
    return call("DivNoNan", p.full((), 1, values.dtype), values[..., None, :] - values[..., :, None])


def _diagonal(values: Tensor) -> Tensor:
    return call("MatrixDiag", values)


def _eigen(g: Tensor, gs: Cotangents, x: Tensor, compute_v: bool) -> Tensor:
    """The op reads only the lower triangle."""
    values, vectors = call_all("SelfAdjointEigV2", x, compute_v=True)
    middle = _diagonal(g)
    if compute_v and gs[1] is not None:
        middle = middle + _gaps(values) * p.dot(adjoint(vectors), gs[1])
    gradient = _product(vectors, middle, adjoint(vectors))
    both = gradient + adjoint(gradient)
    return _lower(p.select(p.eq(_row_minus_column(x), 0), both / 2, both))


def _general_eigen(g: Tensor, gs: Cotangents, x: Tensor, compute_v: bool) -> Tensor:
    """For distinct eigenvalues, and a use of the unit vectors that does not depend on their phases."""
    values, vectors = call_all("Eig", x, compute_v=True, Tout=g.dtype)
    middle = _diagonal(g)
    if compute_v and gs[1] is not None:
        inner = p.dot(adjoint(vectors), gs[1])
        stretches = call("MatrixDiagPart", inner + conj(inner)) / 2
        middle = middle + conj(_gaps(values)) * (inner - p.dot(adjoint(vectors), vectors) * stretches[..., None, :])
    return p.convert(call("MatrixSolve", vectors, p.dot(middle, adjoint(vectors)), adjoint=True), x.dtype)


def _define_matrix_function(name: str) -> None:
    """`f([[A, G], [0, A]])` has the derivative of `f` at `A` in the direction `G` as its upper right block."""

    def partial(g: Tensor, x: Tensor) -> Tensor:
        # The derivative is linear in G, which is scaled to A so that neither is lost in the other's rounding.
        size, blank = x.shape[-1], p.zeros(x.shape, x.dtype)
        ratio = call("DivNoNan", *(p.reduce_sum(abs(stop_gradient(y)), (-2, -1), keepdims=True) for y in (g, x)))
        scale = p.convert(p.select(ratio > 0, ratio, 1), x.dtype)
        rows = [p.concat([adjoint(x), g / scale], -1), p.concat([blank, adjoint(x)], -1)]
        return call(name, p.concat(rows, -2))[..., :size, size:] * scale

    op_rule(name, partial)


def _refuse_unless(holds: bool, name: str, case: str) -> None:
    p.require(holds, "the op {} has no gradient {}", name, case, error=errors.UnimplementedError)


def _singular(g: Tensor, gs: Cotangents, x: Tensor, compute_uv: bool, full_matrices: bool) -> Tensor:
    s, u, v = call_all("Svd", x, compute_uv=True, full_matrices=False)
    total = _product(u, _diagonal(p.convert(g, x.dtype)), adjoint(v))
    for is_left, cotangent in zip((True, False), gs[1:], strict=True):
        if cotangent is None or not compute_uv:
            continue
        mine, other = (u, v) if is_left else (v, u)
        _refuse_unless(not dtypes.is_complex(x.dtype), "Svd", "for complex singular vectors")
        is_reduced = not full_matrices or cotangent.shape == mine.shape
        _refuse_unless(is_reduced, "Svd", "for full matrices that are not square")
        inner = p.dot(adjoint(mine), cotangent)
        within = p.dot(mine, _gaps(s * s) * (inner - adjoint(inner)) * s[..., None, :])
        beyond = call("DivNoNan", cotangent - p.dot(mine, inner), s[..., None, :])
        term = p.dot(within + beyond, adjoint(other))
        total = total + (term if is_left else adjoint(term))
    return total


def _orthogonal(g: Tensor, gs: Cotangents, x: Tensor, outs: Tensors) -> Tensor:
    q, r = outs
    rank = p.static(r.shape[-2])
    _refuse_unless(rank <= p.static(r.shape[-1]), "Qr", "for the full matrices of a tall one")
    dr = p.zeros(r.shape, r.dtype) if gs[1] is None else gs[1]
    # The columns past the square part are q^H times those of the operand.
    dq = g + p.dot(x[..., rank:], adjoint(dr[..., rank:]))
    square = r[..., :rank]
    m = p.dot(square, adjoint(dr[..., :rank])) - p.dot(adjoint(dq), q)
    side = _row_minus_column(m)
    hermitian = p.select(side > 0, m, p.select(side < 0, adjoint(m), (m + conj(m)) / 2))
    left = adjoint(call("MatrixTriangularSolve", square, adjoint(dq + p.dot(q, hermitian)), lower=False))
    return p.concat([left, p.dot(q, dr[..., rank:])], -1)


op_rule("MatrixInverse", _inverse)
_define_solver("MatrixSolve")
_define_solver("MatrixTriangularSolve")
op_rule("MatrixSolveLs", _least_squares, _least_squares, None)
op_rule("Cholesky", _cholesky)
op_rule("MatrixDeterminant", lambda g, x, out: _by_inverse(g * conj(out), x))
op_rule("LogMatrixDeterminant", lambda gs, x, out: _by_inverse(out * 0 if gs[1] is None else gs[1], x))
op_rule("SelfAdjointEigV2", _eigen)
op_rule("Svd", _singular)
op_rule("Qr", _orthogonal)
op_rule("Eig", _general_eigen)
for _name in ("MatrixSquareRoot", "MatrixLogarithm", "MatrixExponential"):
    _define_matrix_function(_name)


# The gradient of an all-reduce is that of the sum of all replicas' losses, so it is an all-reduce itself.


def _all_reduce(g: Tensor, operands: tuple[Tensor, Tensor], out: Tensor, reduce_op: str, mode: str) -> Tensor:
    x, groups = operands

    def across(value: Tensor, how: str = "Add") -> Tensor:
        return call("XlaAllReduce", value, groups, reduce_op=how, mode=mode)

    if reduce_op in ("Add", "Mean"):
        return across(g, reduce_op)
    if reduce_op == "Mul":  # by the product of the other replicas' factors, of which some may be zero
        is_zero = p.eq(x, 0)
        zero, factor = p.convert(is_zero, x.dtype), p.select(is_zero, 1, x)
        others = p.select(p.eq(across(zero), zero), across(factor, "Mul") / factor, 0)
        return across(g) * p.conj(others)
    is_chosen = p.convert(p.eq(x, out), g.dtype)  # those that tie share it
    return across(g) * is_chosen / across(is_chosen)


op_rule("CrossReplicaSum", lambda g, y: call("CrossReplicaSum", g, y), None)
op_rule("XlaAllReduce", _all_reduce, None)
