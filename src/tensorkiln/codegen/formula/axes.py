"""Reshapes a kernel's loops so that they are few, long, and free of divisions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, TypeAlias

from tensorkiln.codegen.formula.kernel import Kernel, axis, extent
from tensorkiln.ir import sizes
from tensorkiln.ir.sizes import Dim, Quotient, Ramp, Symbol, estimate

Group: TypeAlias = Literal["axes", "inner"]


def simplify_axes(kernel: Kernel, group: Group) -> Kernel:
    return _merge_neighbours(_split_divided(kernel, group), group)


def _quotients(dim: Dim) -> Iterator[Quotient]:
    for atom in sizes.atoms_of(dim):
        if isinstance(atom, Quotient):
            yield atom
            yield from _quotients(atom.numerator)
        elif isinstance(atom, Ramp):
            yield from _quotients(atom.operand)


def _divisions(kernel: Kernel, counter: Symbol) -> list[Quotient]:
    return [found for node in kernel.nodes for found in _quotients(node.index) if counter in found.symbols]


def _split_divided(kernel: Kernel, group: Group) -> Kernel:
    """An axis that is divided by a factor of its extent becomes two."""
    at = 0
    while at < len(counters := getattr(kernel, group)):
        counter, whole = counters[at], extent(counters[at])
        factors = [
            found.denominator
            for found in _divisions(kernel, counter)
            if found.numerator == counter.size and found.denominator != whole and whole % found.denominator == 0
        ]
        if not factors:
            at += 1
            continue
        outer, inner = axis(f"{counter}a", whole // factors[0]), axis(f"{counter}b", factors[0])
        split = (*counters[:at], outer, inner, *counters[at + 1 :])
        kernel = kernel.reindexed({counter: outer.size * factors[0] + inner.size}, **{group: split})
    return kernel


def _merge_neighbours(kernel: Kernel, group: Group) -> Kernel:
    """Two axes become one if no index then needs a division."""
    for at in reversed(range(len(getattr(kernel, group)) - 1)):
        counters = getattr(kernel, group)
        outer, inner = counters[at : at + 2]
        if all(is_contiguous(node.index, outer, inner) for node in kernel.nodes):
            joined = axis(outer.text, extent(outer) * extent(inner))
            merged = (*counters[:at], joined, *counters[at + 2 :])
            kernel = kernel.reindexed({outer: 0, inner: joined.size}, **{group: merged})
    return kernel


def is_contiguous(index: Dim, outer: Symbol, inner: Symbol) -> bool:
    outer_stride, inner_stride = stride(index, outer), stride(index, inner)
    return outer_stride is not None and inner_stride is not None and outer_stride == inner_stride * extent(inner)


def stride(index: Dim, counter: Symbol) -> Dim | None:
    """How far an index moves with each step of a counter, if it always moves as far."""
    if counter not in sizes.symbols_of(index):
        return 0
    step, rest = sizes.factor_out(index, counter)
    return None if counter in sizes.symbols_of(step) | sizes.symbols_of(rest) else step


def in_store_order(kernel: Kernel) -> Kernel:
    """The axes of an elementwise kernel in the order in which it fills its result."""
    steps = {counter: stride(kernel.nodes[-1].index, counter) for counter in kernel.axes}
    known = {counter: abs(estimate(step)) for counter, step in steps.items() if step is not None}
    if kernel.inner or len(known) < len(steps):
        return kernel
    return replace(kernel, axes=tuple(sorted(kernel.axes, key=known.__getitem__, reverse=True)))
