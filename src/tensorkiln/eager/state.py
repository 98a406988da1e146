"""Where the state of traced code lives: in one store for the process, and in the loaded models that the code calls.

Every variable and table has one name in graph IR, which no other in the process has or will have.
"""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tensorkiln import errors
from tensorkiln.frontend.loader import Loader
from tensorkiln.jit import forks
from tensorkiln.ops.context import Host
from tensorkiln.ops.variable_use import Generator
from tensorkiln.runtime.variables import VariableStore

T = TypeVar("T")


class _OwnStore(VariableStore):
    """No code can have been bound to a variable before it is made, or be run after it is gone."""

    def create(self, name: str, value: np.ndarray) -> None:
        with self._committing:
            self._written[name] = value

    def discard(self, name: str) -> None:
        self._written.pop(name, None)
        self._locks.pop(name, None)


STORE = _OwnStore()
_resources: dict[str, Any] = {}
_taken: set[str] = set()
_clashes: collections.Counter[str] = collections.Counter()
_mounts: weakref.WeakKeyDictionary[Loader, Mount] = weakref.WeakKeyDictionary()
_lock = forks.Lock()


def unique_name(wanted: str) -> str:
    """The name, with `_1`, `_2` and so on after a clash."""
    with _lock:
        name = wanted
        while name in _taken:
            _clashes[wanted] += 1
            name = f"{wanted}_{_clashes[wanted]}"
        _taken.add(name)
        return name


class Mount:
    """A loaded model's state, as traced code names it. `originals` gives the model's own name for each name."""

    def __init__(self, loader: Loader) -> None:
        self.name, self.session = unique_name("a model"), loader.session()
        self.environment = self.session.environment
        self.originals: dict[str, str] = {}
        self.variables: dict[str, Any] = {}  # the `Variable` for each of the model's names, once it is asked for
        self._names: dict[str, str] = {}
        for name in self.environment.declared:
            self.name_for(name)

    def name_for(self, original: str) -> str:
        with _lock:
            if original not in self._names:
                self._names[original] = unique_name(original)
                self.originals[self._names[original]] = original
            return self._names[original]


def mount_of(loader: Loader) -> Mount:
    with _lock:
        if loader not in _mounts:
            _mounts[loader] = Mount(loader)
        return _mounts[loader]


class RoutedVariables(VariableStore):
    """The process's variables and those of some models, as one store. A commit is atomic within each of them."""

    def __init__(self, mounts: Sequence[Mount]) -> None:
        self._stores = [STORE, *(mount.environment.variables for mount in mounts)]
        self._routes = {
            name: (mount.environment.variables, original)
            for mount in mounts
            for name, original in list(mount.originals.items())
        }

    @property
    def generation(self) -> int:  # type: ignore[override]
        return sum(store.generation for store in self._stores)

    def _route(self, name: str) -> tuple[VariableStore, str]:
        return self._routes.get(name) or (STORE, name)

    def _by_store(self, names: Iterable[str]) -> dict[VariableStore, dict[str, str]]:
        groups: dict[VariableStore, dict[str, str]] = {}
        for name in names:
            store, original = self._route(name)
            groups.setdefault(store, {})[name] = original
        return groups

    def is_written(self, name: str) -> bool:
        store, original = self._route(name)
        return store.is_written(original)

    def get(self, name: str) -> np.ndarray | None:
        store, original = self._route(name)
        return store.get(original)

    def saved(self, name: str) -> np.ndarray | None:
        store, original = self._route(name)
        return store.saved(original)

    def snapshot(self, names: Iterable[str]) -> list[np.ndarray]:
        return list(map(np.asarray, self.resident(names)))

    def resident(self, names: Iterable[str]) -> list[Any]:
        values: dict[str, Any] = dict.fromkeys(names)
        for store, group in self._by_store(values).items():
            values.update(zip(group, store.resident(group.values()), strict=True))
        return list(values.values())

    def commit(self, values: Mapping[str, np.ndarray]) -> None:
        for store, group in self._by_store(values).items():
            store.commit({original: values[name] for name, original in group.items()})

    def add_generators(self, generators: Mapping[str, Generator]) -> None:
        for store, group in self._by_store(generators).items():
            store.add_generators({original: generators[name] for name, original in group.items()})

    def generator(self, name: str) -> Generator:
        store, original = self._route(name)
        return store.generator(original)

    @contextlib.contextmanager
    def writing(self, names: Iterable[str]) -> Iterator[None]:
        groups = self._by_store(names)
        with contextlib.ExitStack() as stack:
            for store in sorted(groups, key=id):  # one order for all writers
                stack.enter_context(store.writing(groups[store].values()))
            yield

    def forget_saved(self) -> None:
        for store in self._stores:
            store.forget_saved()


class RoutedHost:
    """A model's tables stay the model's, and its ops read only what it may, whichever models are traced with it."""

    def __init__(self, mounts: Sequence[Mount], model: Host | None = None) -> None:
        self._mounts, self._model = mounts, model

    def resource(self, key: str, create: Callable[[], T]) -> T:
        kind, _, name = key.partition(" ")
        for mount in self._mounts:
            if name in mount.originals:
                return mount.environment.host.resource(f"{kind} {mount.originals[name]}", create)
        if self._model:
            return self._model.resource(key, create)
        with _lock:
            if key not in _resources:
                _resources[key] = create()
            return _resources[key]

    def of_model(self, name: str) -> Host:
        return RoutedHost(self._mounts, next(x.environment.host for x in self._mounts if x.name == name))

    def read_checkpoint(self, prefix: bytes, keys: Sequence[str], slices: Sequence[str]) -> list[Any]:
        return self._reader().read_checkpoint(prefix, keys, slices)

    def read_file(self, path: bytes) -> bytes:
        return self._reader().read_file(path)

    def _reader(self) -> Host:
        if self._model is None:
            raise errors.PermissionDeniedError("a traced function reads no files: pass their content as a tensor")
        return self._model
