"""Nested tuples, lists, dicts and dataclasses, taken apart into their leaves and put together again."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from tensorkiln.eager.tensors import misuse

# Tensors, arrays or Python's values, alone or in containers: whatever a user's function takes or returns.
Nest: TypeAlias = Any
NestFunction: TypeAlias = Callable[..., Nest]


class Structure(NamedTuple):
    """`kind` is the type of a container, or None for a leaf. `keys` name the children of a dict or a dataclass."""

    kind: type | None
    keys: tuple[Hashable, ...] | None = None
    children: tuple[Structure, ...] = ()

    def build(self, leaves: Iterable[object]) -> Nest:
        return self._build(iter(leaves))

    def _build(self, leaves: Iterator[object]) -> Nest:
        kind, keys, children = self
        if kind is None:
            return next(leaves)
        items = [child._build(leaves) for child in children]
        if keys is not None:
            named = dict(zip(keys, items, strict=True))
            return named if issubclass(kind, dict) else kind(**{str(key): item for key, item in named.items()})
        if kind is type(None):
            return None
        return kind(*items) if hasattr(kind, "_fields") else kind(items)

    def leaves_of(self, tree: Nest, subject: str) -> list[Nest]:
        """What `tree` has in the place of each leaf. Lists stand for tuples, and dicts may have any order."""
        if self.kind is None:
            return [tree]
        keys, items = _children(tree)
        if items is not None and keys is not None and self.keys is not None and set(keys) == set(self.keys):
            keys, items = self.keys, list(map(dict(zip(keys, items, strict=True)).get, self.keys))
        if items is None or keys != self.keys or len(items) != len(self.children):
            raise misuse(f"{subject} must be structured as {self}, not as {flatten(tree)[1]}")
        return [x for child, item in zip(self.children, items, strict=True) for x in child.leaves_of(item, subject)]

    def paths(self) -> list[tuple[Hashable, ...]]:
        """For each leaf, the keys and positions that lead to it."""
        if self.kind is None:
            return [()]
        keys = self.keys or getattr(self.kind, "_fields", None) or range(len(self.children))
        return [(key, *path) for key, child in zip(keys, self.children, strict=True) for path in child.paths()]

    def __str__(self) -> str:
        if self.kind is None or self.kind is type(None):
            return "None" if self.kind else "tensor"
        if self.keys is None:
            return f"[{', '.join(map(str, self.children))}]"
        return "{" + ", ".join(f"{key!r}: {x}" for key, x in zip(self.keys, self.children, strict=True)) + "}"


LEAF = Structure(None)


def flatten(
    tree: Nest, is_leaf: Callable[[object], bool] | None = None, sorts_keys: bool = False
) -> tuple[list[Nest], Structure]:
    """None is a container with nothing in it."""
    leaves: list[Nest] = []
    try:
        return leaves, _visit(tree, leaves, is_leaf, sorts_keys)
    except RecursionError:
        raise misuse("a structure of tensors holds itself, or is nested too deeply") from None


def _visit(node: Nest, leaves: list[Nest], is_leaf: Callable[[object], bool] | None, sorts_keys: bool) -> Structure:
    if sorts_keys and isinstance(node, dict):
        node = {key: node[key] for key in sorted(node, key=str)}
    keys, items = (None, None) if is_leaf and is_leaf(node) else _children(node)
    if items is None:
        leaves.append(node)
        return LEAF
    return Structure(type(node), keys, tuple([_visit(item, leaves, is_leaf, sorts_keys) for item in items]))


def map_leaves(function: Callable[[Nest], Nest], tree: Nest) -> Nest:
    leaves, structure = flatten(tree)
    return structure.build(map(function, leaves))


def _children(node: Nest) -> tuple[tuple[Hashable, ...] | None, Collection[Nest] | None]:
    if isinstance(node, tuple | list):
        return None, node
    if isinstance(node, dict):
        return tuple(node), node.values()
    if hasattr(type(node), "__dataclass_fields__"):
        keys = tuple(field.name for field in dataclasses.fields(node) if field.init)
        return keys, [getattr(node, key) for key in keys]
    return None, () if node is None else None
