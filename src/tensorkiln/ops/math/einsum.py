"""Einstein summation of one or two operands, as transposes, reshapes and one matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.primitives import Tensor, Tensors

# A letter, or for an axis that an ellipsis stands for, its negative position from the ellipsis's end.
Label = str | int


class _Term(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def shape_of(self, labels: Sequence[Label]) -> list[Dim]:
        """The sizes along `labels`, with 1 for those that the term lacks."""
        return [self.tensor.shape[self.labels.index(label)] if label in self.labels else 1 for label in labels]

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        """The tensor with one axis for each of `labels`, which include all of the term's."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        return p.reshape(p.transpose(self.tensor, order), self.shape_of(labels))

    def as_matrices(self, batch: list[Label], rows: list[Label], columns: list[Label]) -> Tensor:
        shape = [*self.shape_of(batch), sizes.product(self.shape_of(rows)), sizes.product(self.shape_of(columns))]
        return p.reshape(self.arranged(batch + rows + columns), shape)


def _labels(subscript: str, unnamed: int) -> list[Label]:
    before, ellipsis, after = subscript.partition("...")
    p.require("." not in before + after, "the subscript '{}' has a period outside one ellipsis", subscript)
    return [*before, *(range(-unnamed, 0) if ellipsis else ()), *after]


def _parse(equation: str, inputs: Tensors) -> tuple[list[_Term], list[Label]]:
    p.require(equation.count("->") == 1, "the equation '{}' must have exactly one '->'", equation)
    left, right = equation.split("->")
    subscripts = left.split(",")
    p.require(len(subscripts) == len(inputs) <= 2, "the equation '{}' does not fit {} inputs", equation, len(inputs))
    terms = []
    for subscript, x in zip(subscripts, inputs, strict=True):
        labels = _labels(subscript, x.rank - len(subscript.replace("...", "")))
        p.require(len(labels) == x.rank, "the subscript '{}' does not fit shape {}", subscript, x.shape)
        terms.append(_Term(x, labels))
    known = {label for term in terms for label in term.labels}
    unnamed = sum(isinstance(label, int) for label in known)
    p.require(not unnamed or "..." in right, "the output of '{}' needs an ellipsis", equation)
    output = _labels(right, unnamed)
    p.require(known.issuperset(output), "the output of '{}' has a label that no input has", equation)
    return terms, output


def _with_agreed_sizes(terms: list[_Term]) -> list[_Term]:
    """Axes with one letter must have one size. Only the unnamed ones broadcast."""
    agreed: dict[Label, Dim] = {}
    for term in terms:
        for label, size in zip(term.labels, term.tensor.shape, strict=True):
            if isinstance(label, str):
                known = agreed.get(label, size)
                p.require(sizes.equal(known, size), "the label '{}' has the sizes {} and {}", label, known, size)
                (agreed[label],) = p.common_dims([(known,), (size,)])
    return [_Term(p.with_shape(x, list(map(agreed.get, labels, x.shape))), labels) for x, labels in terms]


def _diagonal(term: _Term) -> _Term:
    """The term with one axis for each label: where a label repeats, the diagonal is taken."""
    for label in dict.fromkeys(term.labels):
        repeated = [axis for axis, other in enumerate(term.labels) if other == label]
        if len(repeated) > 1:
            others = [axis for axis in range(term.tensor.rank) if axis not in repeated]
            indices = [p.iota(term.tensor.shape[repeated[0]])] * len(repeated)
            diagonal = p.gather(p.transpose(term.tensor, repeated + others), *indices)
            term = _Term(diagonal, [label, *(term.labels[axis] for axis in others)])
    return term


def _summed(term: _Term, needed: list[Label]) -> _Term:
    """The term summed over the labels that are not `needed`."""
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Term(p.reduce_sum(term.tensor, axes), [label for label in term.labels if label in needed])


def _belongs_on_the_right(a: _Term, b: _Term, output: list[Label]) -> bool:
    """Whether `a` should be the right operand of the matrix product.

    Constant weights are packed there. Otherwise, having the output's last axis there saves a transpose.
    """
    if (a.tensor.array is None) != (b.tensor.array is None):
        return a.tensor.array is not None
    return bool(output) and output[-1] not in b.labels


def _contracted(a: _Term, b: _Term, output: list[Label]) -> _Term:
    a, b = _summed(a, output + b.labels), _summed(b, output + a.labels)
    if _belongs_on_the_right(a, b, output):
        a, b = b, a
    inner = [label for label in a.labels if label not in output]
    if not inner:
        return _Term(a.arranged(output) * b.arranged(output), output)
    batch = [label for label in output if label in a.labels and label in b.labels]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    product = p.dot(a.as_matrices(batch, rows, inner), b.as_matrices(batch, inner, columns))
    shape = [*product.shape[:-2], *a.shape_of(rows), *b.shape_of(columns)]
    return _Term(p.reshape(product, shape), batch + rows + columns)


def _spread(term: _Term, output: list[Label]) -> Tensor:
    """The term with the output's axes. A repeated label puts its values on a diagonal, among zeros."""
    shape, first = term.shape_of(output), [output.index(label) for label in output]
    result = term.arranged([label if first[axis] == axis else "" for axis, label in enumerate(output)])
    for axis, original in enumerate(first):
        if axis != original:
            result = p.select(p.eq(p.positions(shape, axis), p.positions(shape, original)), result, 0)
    return result


@tf_op("Einsum")
def einsum(inputs: Tensors, *, equation: str) -> Tensor:
    terms, output = _parse(equation, inputs)
    first, *others = map(_diagonal, _with_agreed_sizes(terms))
    distinct = list(dict.fromkeys(output))
    return _spread(_contracted(first, others[0], distinct) if others else _summed(first, distinct), output)
