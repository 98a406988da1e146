"""`load`, and the model that it returns."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tensorkiln import errors
from tensorkiln.cache.disk_cache import DiskCache
from tensorkiln.cache.store import open_store, shared_addresses
from tensorkiln.codegen.targets import named_target
from tensorkiln.fetch.local import local_files, naming
from tensorkiln.formats.read_access import Places, allowing
from tensorkiln.formats.source import full_name
from tensorkiln.jit.code_cache import Jit, Stats
from tensorkiln.jit.options import MOST_THREADS, Mode, Options, Precision
from tensorkiln.model import bridge
from tensorkiln.model.entry import GraphEntry
from tensorkiln.model.inputs import parse_names, parse_shape, parse_tags
from tensorkiln.model.loader import Loader
from tensorkiln.model.signature import Signature
from tensorkiln.model.snapshot import Snapshot
from tensorkiln.model.variables import ModelVariables, UnknownNameError
from tensorkiln.runtime.devices import find_device
from tensorkiln.storage.origins import Origin
from tensorkiln.system import forks
from tensorkiln.system.cores import usable_cores
from tensorkiln.system.failures import reporting_shortages
from tensorkiln.system.log import logger

_MOST_REQUESTS = 256  # distinct sets of feeds and fetches that keep their code in memory
_DEFAULT_SIGNATURE = "serving_default"


@reporting_shortages()
def load(
    path: str | os.PathLike[str],
    tags: str | Iterable[str] | None = None,
    threads: int | None = None,
    require_native: bool = False,
    symbolic: bool = False,
    *,
    input_shapes: Mapping[str, Sequence[int | str | None] | None] | None = None,
    mode: Mode = "strict",
    cache: bool = True,
    cache_stores: str | Iterable[str] | None = None,
    seed: int | None = None,
    device: str | None = None,
    keep_devices: bool = False,
    precision: Precision = "float32",
    allow_read: Places = None,
) -> Model:
    """Open a SavedModel folder, a GraphDef (`.pb`, `.pbtxt`) or a checkpoint's `.meta` file.

    Args:
        path: A path or a URL: of the model itself, or of a zip or tar archive that holds it.
        tags: The MetaGraph to use; by default the only one, or the one tagged `serve`.
        threads: The threads that one call may use; by default, the cores that the process may use.
        require_native: Refuse a call that needs an op on the host.
        symbolic: Compile for every value of the open sizes from the first call on.
        input_shapes: Shapes that replace the declared ones, by input or tensor name. None is an open size.
        mode: When to compile: at once (`strict`), at the second request (`lazy`), or in the background (`async`).
        cache: Whether to keep code in the cache on disk, and take it from there.
        cache_stores: The URLs of shared caches behind the local one; by default those of TENSORKILN_CACHE_STORES.
        seed: Makes the stateful random ops repeatable.
        device: Where to run, such as `GPU:0`; by default that of the `tk.device` block, or `CPU:0`.
        keep_devices: Run each node that names a device on that one. Otherwise those names are ignored.
        precision: With `bfloat16`, products with weights round their operands to that, if the CPU multiplies it.
        allow_read: Files and folders that the model's ops may read. Otherwise only a SavedModel reads any: its own.
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise errors.InvalidArgumentError(f"the path must be a string or a PathLike, not {type(path).__name__}")
    if mode not in ("strict", "lazy", "async"):
        raise errors.InvalidArgumentError(f"mode is {mode!r}; choose 'strict', 'lazy' or 'async'")
    if precision not in ("float32", "bfloat16"):
        raise errors.InvalidArgumentError(f"precision is {precision!r}; choose 'float32' or 'bfloat16'")
    if threads is not None and not (isinstance(threads, int | np.integer) and 1 <= threads <= MOST_THREADS):
        raise errors.InvalidArgumentError(f"threads is {threads!r}; give a whole number from 1 to {MOST_THREADS}")
    if seed is not None and not isinstance(seed, int | np.integer):
        raise errors.InvalidArgumentError(f"seed is {seed!r}; give a whole number")
    chosen, given_shapes = parse_tags(tags), input_shapes or {}
    if not isinstance(given_shapes, Mapping):
        raise errors.InvalidArgumentError("give input_shapes by input name, such as {'x': (1, 32)}")
    shapes = {name: parse_shape(name, given_shapes[name]) for name in parse_names("input_shapes", given_shapes)}
    addresses = _store_addresses(cache_stores)
    origin = Origin.of(path)
    files = allowing(local_files(origin), allow_read)
    place = find_device(bridge.eager.current_device() if device is None and bridge.eager else device)
    store = open_store() if cache and place.runs_our_code else None
    threads = int(threads or min(usable_cores(), MOST_THREADS))
    options = Options(threads, mode, bool(symbolic), bool(require_native), precision)
    snapshot = Snapshot(files) if store else None
    jit = Jit(options, DiskCache(store, snapshot.key, origin, addresses) if store and snapshot else None, place)
    if precision == "bfloat16" and not jit.targets[0].uses_bfloat16:
        reason = "this CPU has no bfloat16 dot products" if place.runs_our_code else "bfloat16 is only for CPUs"
        logger().warning("%s; the model runs in float32", reason)
    with naming(origin):
        return Model(
            Loader(files, chosen, shapes, None if seed is None else int(seed), jit, bool(keep_devices), snapshot)
        )


def as_model(model: str | os.PathLike[str] | Model, allow_read: Places, **options: Any) -> Model:
    """For the functions that take a path or a loaded model. `options` are for `load`."""
    if not isinstance(model, Model):
        return load(model, allow_read=allow_read, **options)
    if allow_read:
        raise errors.InvalidArgumentError("a loaded model reads what it was loaded with; give allow_read to load")
    return model


def _store_addresses(given: Any) -> list[str]:
    if given is None:
        return shared_addresses()
    try:
        return list(map(os.fsdecode, [given] if isinstance(given, str | os.PathLike) else given))
    except TypeError:
        raise errors.InvalidArgumentError("cache_stores must be a URL or a list of URLs") from None


class _Signatures(dict[str, Signature]):
    def __missing__(self, name: str) -> NoReturn:
        raise UnknownNameError.among("signature", name, self)


class _Request(NamedTuple):
    entry: GraphEntry
    order: list[str]  # the names of the feeds, as the entry takes them
    gives_all: bool  # whether each fetch has a result


class Model:
    """A loaded model. Any number of threads may call it, and it can be used after `fork`."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self.signatures: Mapping[str, Signature] = _Signatures({x: Signature(loader, x) for x in loader.signatures})
        self.variables = ModelVariables(loader)
        self.stats: Stats = loader.jit.stats
        only = next(iter(self.signatures.values())) if len(self.signatures) == 1 else None
        self._default = self.signatures.get(_DEFAULT_SIGNATURE, only)
        self._requests: dict[tuple[tuple[str, ...], tuple[str, ...]], _Request] = {}
        self._lock = forks.Lock()

    def __call__(self, /, *args: Any, **inputs: Any) -> dict[str, Any]:
        """Call the default signature, or the only one."""
        return (self._default or self._signature(None))(*args, **inputs)

    def run(self, fetches: str | Iterable[str], feeds: Mapping[str, Any] | None = None) -> Any:
        """The value of each fetched tensor, in a list unless `fetches` is one name. An op with no output gives None."""
        if isinstance(fetches, str):
            return self.run([fetches], feeds)[0]
        feeds = {} if feeds is None else feeds
        try:
            key = (tuple(fetches), tuple(feeds.keys()))
            request = self._requests.get(key)
        except (TypeError, AttributeError):
            raise errors.InvalidArgumentError("give a list of names to fetch, and a dict of names to feed") from None
        entry, order, gives_all = request or self._request(*key)
        values = [*map(feeds.__getitem__, order)]
        eager = bridge.eager
        results = eager.call(entry, values) if eager and eager.takes_call(values) else entry.run(values)
        if gives_all:
            return list(results)
        remaining = iter(results)
        return [next(remaining) if has_result else None for has_result in entry.has_result]

    def variable(self, name: str) -> Any:
        """One of `variables` as a `tk.Variable`, to compute with, differentiate for, or assign."""
        if name not in self.variables:
            raise UnknownNameError.among("variable", name, self.variables)
        return bridge.required().variable(self._loader, name)

    @reporting_shortages()
    def warm_up(
        self,
        shapes: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        signature: str | None = None,
        fetches: Sequence[str] | None = None,
        target_cpus: Sequence[str] = (),
    ) -> None:
        """Compile ahead of the first call, and change nothing.

        Args:
            shapes: A shape or an example array for each input, or a list of such dicts. An input that is left out has
                its declared shape. If any size is None, the code serves every value of the open sizes.
            signature: By default, the one that calling the model uses.
            fetches: Compile for `run` with these, and with the tensors of `shapes` as feeds.
            target_cpus: Put code for these CPUs in the disk cache, rather than for this one.
        """
        jit = self._loader.jit
        cpus = parse_names("target_cpus", target_cpus)
        targets = [jit.as_asked(named_target(name)) for name in cpus] or jit.targets[:1]
        for each in shapes if isinstance(shapes, list | tuple) else [shapes or {}]:
            if not isinstance(each, Mapping):
                raise errors.InvalidArgumentError("give shapes by input name, such as {'x': (1, 32)}")
            if fetches is None:
                self._signature(signature)._warm_up(each, targets)
                continue
            entry, order, _ = self._request(tuple(parse_names("fetches", fetches)), tuple(each))
            given = [each[x] if isinstance(each[x], np.ndarray) else parse_shape(x, each[x]) for x in order]
            examples = [spec.shape if x is None else x for x, spec in zip(given, entry.specs, strict=True)]
            entry.warm_up(examples, targets)

    def __repr__(self) -> str:
        return f"<Model '{self._loader.files.graph}' with the signatures {list(self.signatures)}>"

    def _signature(self, name: str | None) -> Signature:
        if name is not None:
            return self.signatures[name]
        if self._default is None and self.signatures:
            raise errors.InvalidArgumentError(f"no signature is the default; choose from {list(self.signatures)}")
        if self._default is None:
            raise errors.InvalidArgumentError("the model has no signature; use run(fetches, feeds) with tensor names")
        return self._default

    def _request(self, fetches: tuple[str, ...], feeds: tuple[str, ...]) -> _Request:
        with self._lock:
            if (fetches, feeds) not in self._requests:
                self._requests[fetches, feeds] = self._new_request(fetches, feeds)
                if len(self._requests) > _MOST_REQUESTS:
                    del self._requests[next(iter(self._requests))]
            return self._requests[fetches, feeds]

    def _new_request(self, fetches: tuple[str, ...], feeds: tuple[str, ...]) -> _Request:
        for name in (*fetches, *feeds):
            if not isinstance(name, str):
                raise errors.InvalidArgumentError(f"tensors are named by strings, not by {name!r:.60}")
        labels = dict(sorted(((full_name(name), name) for name in feeds), key=operator.itemgetter(0)))
        if len(labels) < len(feeds):
            twice = next(name for name in feeds if name not in labels.values())
            raise errors.InvalidArgumentError(f"'{twice}' is fed twice")
        entry = GraphEntry(self._loader, "main", labels, fetches)
        return _Request(entry, list(labels.values()), all(entry.has_result))
