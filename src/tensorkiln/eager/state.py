"""The state of traced code: one store for what Python makes, and views that join it with the state of models."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from tensorkiln import errors
from tensorkiln.eager.routes import Routes
from tensorkiln.formats.tensorflow.writing.names import Names
from tensorkiln.jit.device import Buffer
from tensorkiln.ops.core.context import Host
from tensorkiln.ops.core.values import OpValue
from tensorkiln.ops.variable_use import Generator
from tensorkiln.runtime.variables import VariableStore
from tensorkiln.system import forks

T = TypeVar("T")


class _OwnStore(VariableStore):
    """The variables that Python makes.

    Making or dropping one leaves the generation as it is: no code has frozen it, and its name is never used again.
    """

    def create(self, name: str, value: np.ndarray) -> None:
        with self._committing:
            self._written[name] = value

    def discard(self, name: str) -> None:
        self._written.pop(name, None)
        self._locks.pop(name, None)


STORE = _OwnStore()
_resources: dict[str, OpValue] = {}
_names = Names(separator="_")
_lock = forks.Lock()


def unique_name(wanted: str) -> str:
    """A name that the process has not given out yet: this one, or with `_1`, `_2` and so on."""
    with _lock:
        return _names.claim(wanted)


class RoutedVariables(VariableStore):
    """The process's variables and those of some models, as one store. A commit is atomic within each of them."""

    def __init__(self, routes: Routes) -> None:
        self._stores = [STORE, *(model.environment.variables for model in routes.models)]
        self._routes = {
            name: (model.environment.variables if model else STORE, own) for name, (model, own) in routes.homes.items()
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

    def resident(self, names: Iterable[str]) -> list[np.ndarray | Buffer]:
        names = list(names)
        values: dict[str, np.ndarray | Buffer] = {}
        for store, group in self._by_store(names).items():
            values.update(zip(group, store.resident(group.values()), strict=True))
        return [values[name] for name in names]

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

    def __init__(self, routes: Routes) -> None:
        self._routes = {
            name: (model.environment.host if model else None, own) for name, (model, own) in routes.homes.items()
        }
        self._model: Host | None = None  # that of the op which is running

    def resource(self, key: str, create: Callable[[], T]) -> T:
        kind, _, name = key.partition(" ")
        host = self._model
        if name in self._routes:
            host, own = self._routes[name]
            key = f"{kind} {own}"
        if host:
            return host.resource(key, create)
        with _lock:
            if key not in _resources:
                _resources[key] = create()
            return _resources[key]

    def of_model(self, name: str) -> Host:
        view = copy.copy(self)
        view._model, _ = self._routes[name]
        return view

    def read_checkpoint(self, prefix: bytes, keys: Sequence[str], slices: Sequence[str]) -> list[np.ndarray]:
        return self._reader().read_checkpoint(prefix, keys, slices)

    def read_file(self, path: bytes) -> bytes:
        return self._reader().read_file(path)

    def _reader(self) -> Host:
        if self._model is None:
            raise errors.PermissionDeniedError("a traced function reads no files: pass their content as a tensor")
        return self._model
