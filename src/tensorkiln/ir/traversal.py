"""Reachability, components and order, in a graph of any items."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


def reached(roots: Iterable[T], sources: Callable[[T], Iterable[T]]) -> set[T]:
    """The roots, and all that can be reached from them by following `sources`."""
    found = set(roots)
    pending = list(found)
    while pending:
        for source in sources(pending.pop()):
            if source not in found:
                found.add(source)
                pending.append(source)
    return found


class DisjointSets(Generic[T]):
    """Items in sets that can be joined. The `leader` of a set stands for it."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def leader(self, item: T) -> T:
        path = []
        while item in self._parents:
            path.append(item)
            item = self._parents[item]
        self._parents.update(dict.fromkeys(path, item))
        return item

    def join(self, items: list[T]) -> None:
        first, *others = dict.fromkeys(map(self.leader, items))
        self._parents.update(dict.fromkeys(others, first))


def sort_items(items: Sequence[T], sources: Callable[[T], Iterable[T]]) -> list[T]:
    """A topological order that is otherwise as given. Items on a cycle, or after one, are left out."""
    ranks = {item: rank for rank, item in enumerate(items)}
    users: list[list[int]] = [[] for _ in items]
    waits = [0] * len(items)
    for rank, item in enumerate(items):
        for source in sources(item):
            if source in ranks:
                users[ranks[source]].append(rank)
                waits[rank] += 1
    ready = [rank for rank, count in enumerate(waits) if count == 0]
    order = []
    while ready:
        rank = heapq.heappop(ready)
        order.append(items[rank])
        for user in users[rank]:
            waits[user] -= 1
            if waits[user] == 0:
                heapq.heappush(ready, user)
    return order
