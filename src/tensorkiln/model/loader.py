"""Opens a model no further than its calls need. With a warm cache, a numeric model's graph is never read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tensorkiln import errors
from tensorkiln.cache.keys import key_of
from tensorkiln.formats.location import ModelFiles
from tensorkiln.formats.source import full_name
from tensorkiln.ir import dtypes
from tensorkiln.ir.shapes import Shape
from tensorkiln.jit.code_cache import Jit
from tensorkiln.model.snapshot import Snapshot
from tensorkiln.runtime.variables import VariableStore
from tensorkiln.system import forks
from tensorkiln.system.failures import reporting_shortages

if TYPE_CHECKING:
    from tensorkiln.formats.source import SignatureTensor, Source
    from tensorkiln.runtime.session import Session


class Port(NamedTuple):
    """An input or output of a signature, as plain data. A sparse or composite one has several tensors."""

    key: str
    tensors: tuple[str, ...]
    dtype: str | None
    shape: Shape
    kind: str
    has_default: bool


class Loader:
    """`signatures` has each one's inputs and outputs. `shapes` are those that override the graph's, by tensor."""

    def __init__(
        self,
        files: ModelFiles,
        tags: tuple[str, ...] | None,
        shapes: Mapping[str, Shape],
        seed: int | None,
        jit: Jit,
        keeps_devices: bool = False,
        snapshot: Snapshot | None = None,
    ) -> None:
        self.files, self.jit, self.variables = files, jit, VariableStore()
        self._tags, self._seed, self._keeps_devices = tags, seed, keeps_devices
        self._snapshot = snapshot or (Snapshot(files) if jit.disk else None)
        self._key = key_of(self._snapshot and self._snapshot.key, tags, sorted(shapes.items()), keeps_devices)
        self._session: Session | None = None
        self._lock = forks.Lock()
        manifest = self.read_record("manifest")
        if manifest is None:
            session = self.session()
            session.verify_checkpoint()
            manifest = _describe(session.source, shapes) | {"initializes": session.initialize()}
            self.write_record("manifest", manifest)
        elif manifest["initializes"]:
            self.session().initialize()
        self.shapes: dict[str, Shape] = manifest["shapes"]
        self.signatures = {
            name: ([Port(*port) for port in inputs], [Port(*port) for port in outputs])
            for name, (inputs, outputs) in manifest["signatures"].items()
        }

    def session(self) -> Session:
        with self._lock:
            if self._session is None:
                with forks.holding_off_forks(), reporting_shortages():
                    self._session = self._open()
            return self._session

    def read_record(self, subject: object) -> Any:
        return self.jit.disk.read_record(key_of(self._key, subject)) if self.jit.disk else None

    def write_record(self, subject: object, record: Any) -> None:
        if self.jit.disk:
            self.jit.disk.write_record(key_of(self._key, subject), record)

    def _open(self) -> Session:
        from tensorkiln.formats.detect import ReadOptions, read_model
        from tensorkiln.runtime.session import Session

        options = ReadOptions(self._tags, self._keeps_devices)
        source = self._snapshot.read(options) if self._snapshot else read_model(self.files, options)
        weights_key = self._snapshot.weights_key if self._snapshot else ""
        return Session(source, self.files, self.jit, self.variables, weights_key, self._seed)


def _describe(source: Source, shapes: Mapping[str, Shape]) -> dict[str, Any]:
    overrides: dict[str, Shape] = {}
    for name, shape in shapes.items():
        inputs = [signature.inputs[name] for signature in source.signatures.values() if name in signature.inputs]
        tensors = [port.tensors[0] for port in inputs if port.kind == "dense"] or [name]
        if not inputs and source.tensor_type(name) is None:
            raise errors.InvalidArgumentError(f"'{name}' has no output whose shape could be given")
        overrides.update(dict.fromkeys(map(full_name, tensors), shape))

    def port(key: str, info: SignatureTensor, has_default: bool = False) -> Port:
        tensors = tuple(map(full_name, info.tensors))
        shape = overrides.get(tensors[0], info.shape) if info.kind == "dense" else info.shape
        dtype = None if info.dtype is None else dtypes.NAMES[dtypes.storage(info.dtype)]
        return Port(key, tensors, dtype, shape, info.kind, has_default)

    signatures = {
        name: (
            [port(key, info, key in signature.defaults) for key, info in signature.inputs.items()],
            [port(key, info) for key, info in signature.outputs.items()],
        )
        for name, signature in source.signatures.items()
    }
    return {"signatures": signatures, "shapes": overrides}
