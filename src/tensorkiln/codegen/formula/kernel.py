"""Kernels as data: loop axes, and a formula for the element at each point of them.

A kernel names no buffer, only numbered pointers, so kernels that do the same work are equal and are compiled once.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import SHORT_NAMES, DType
from tensorkiln.ir.graph import symbols_in
from tensorkiln.ir.sizes import Dim, Symbol


def axis(name: str, extent: Dim) -> Symbol:
    """A loop's counter. Its bounds let index expressions simplify."""
    return Symbol(name, 0, extent - 1)


def extent(counter: Symbol) -> Dim:
    assert counter.high is not None
    return counter.high + 1


@dataclass(frozen=True, slots=True)
class Node:
    """An elementwise primitive of the earlier nodes `operands`, or one of these:

    literal   the number whose bytes are `data`
    size      the value of `index`
    load      element `index` of pointer number `data`
    store     writes its last operand there
    lookup    clamps its operand to the bounds of the symbol `data`, which later indices may then mention
    combined  the kernel's operands, combined over its inner axes

    A node whose `index` mentions a lookup's symbol has that lookup among its operands.
    """

    op: str
    dtype: DType
    operands: tuple[int, ...] = ()
    index: Dim = 0
    data: Any = None


@dataclass(frozen=True)
class Kernel:
    """`family` generates the code. The last node stores the result, and `inputs` are nodes that the family consumes."""

    family: str
    axes: tuple[Symbol, ...]
    inner: tuple[Symbol, ...]
    nodes: tuple[Node, ...]
    inputs: tuple[int, ...] = ()
    options: tuple[Any, ...] = ()

    @cached_property
    def dependencies(self) -> list[frozenset[Symbol]]:
        """For each node, the axes along which it varies."""
        counters, found = frozenset(self.axes + self.inner), list[frozenset[Symbol]]()
        for node in self.nodes:
            own = frozenset(self.axes) if node.op == "combined" else sizes.symbols_of(node.index) & counters
            found.append(own.union(*(found[operand] for operand in node.operands)))
        return found

    @cached_property
    def sizes(self) -> list[Symbol]:
        """The symbols whose values the kernel is given."""
        own = {*self.axes, *self.inner, *(node.data for node in self.nodes if node.op == "lookup")}
        mentioned = symbols_in([*(node.index for node in self.nodes), *(symbol.high for symbol in own), self.options])
        return sorted(mentioned - own, key=lambda symbol: symbol.key)

    @property
    def pointer_count(self) -> int:
        return 1 + max(node.data for node in self.nodes if node.op in ("load", "store"))

    def reached(self, *roots: int) -> list[int]:
        """The nodes that `roots` need, themselves included."""
        needed = set(roots)
        for at in reversed(range(len(self.nodes))):
            if at in needed:
                needed.update(self.nodes[at].operands)
        return sorted(needed)

    def reindexed(self, values: Mapping[Symbol, Dim], **changes: Any) -> Kernel:
        nodes = tuple(replace(node, index=sizes.substitute(node.index, values)) for node in self.nodes)
        return replace(self, nodes=nodes, **changes)

    def lines(self) -> Iterator[str]:
        axes, inner = (", ".join(f"{each}<{extent(each)}" for each in group) for group in (self.axes, self.inner))
        inputs = "".join(f" %{at}" for at in self.inputs)
        yield f"{self.family}{list(self.options) or ''} for {axes or 'one point'}" + f", over {inner}:{inputs}" * bool(
            inputs
        )
        for at, node in enumerate(self.nodes):
            detail = {"load": f"p{node.data}[{node.index}]", "store": f"p{node.data}[{node.index}]", "size": node.index}
            shown = detail.get(node.op, node.data.hex() if node.op == "literal" else node.data or "")
            yield f"  %{at}: {SHORT_NAMES[node.dtype]} = {node.op} {shown} {' '.join(f'%{x}' for x in node.operands)}"
