"""TensorFlow in a process of its own, so that it can be another Python's, and a crash of it is only an error."""

from __future__ import annotations

import contextlib
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, Popen
from typing import IO, Any, NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.tensorflow.checkpoints.v1_reader import old_files
from tensorkiln.formats.tensorflow.reference import script
from tensorkiln.formats.tensorflow.source import TensorFlowSource
from tensorkiln.ir.shapes import Shape
from tensorkiln.system.failures import translate

# The oracle is TensorFlow's own kernels on the CPU. It has no reason to look for a cloud either.
_ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
_SETTINGS = {
    _ONEDNN: "0",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "NO_GCE_CHECK": "true",
}
_LONGEST_MESSAGE = 300


class TensorFlowRefusal(errors.FailedPreconditionError):
    """TensorFlow raised an error, and can still be asked other things."""


class FlatNode(NamedTuple):
    """A node of a graph whose calls have been inlined. `tensors` are those of its outputs that can be fetched."""

    description: str
    sources: list[str]
    tensors: list[str]


class TensorFlowProcess(NamedTuple):
    process: Popen[bytes]
    log: IO[bytes]

    def load(self, source: TensorFlowSource, shapes: Mapping[str, Shape]) -> str:
        """Returns TensorFlow's version. `shapes` replace those of placeholders."""
        files, checkpoint = source.files, source.files.checkpoint
        if checkpoint and (old := old_files(checkpoint)) and old != [Path(checkpoint)]:
            checkpoint = f"{checkpoint}-?????-of-{len(old):05}"  # TensorFlow's pattern for a V1 checkpoint's shards
        start = source.initializers, source.named_tables
        return str(self._ask("load", files.kind, str(files.graph), checkpoint, source.tags, dict(shapes), *start))

    def run(self, fetches: Sequence[str], feeds: Mapping[str, object]) -> list[np.ndarray | None]:
        results = self._ask("run", list(fetches), {name: script.pack(x) for name, x in feeds.items()})
        return [result and script.unpack(*result) for result in results]

    def flatten(self, fetches: Sequence[str], feeds: Iterable[str], path: Path) -> dict[str, FlatNode]:
        """Inline the graph's calls, and write it to `path`. Returns the needed nodes, each after its sources."""
        return {name: FlatNode(*rest) for name, *rest in self._ask("flatten", list(fetches), list(feeds), str(path))}

    def _ask(self, method: str, *arguments: object) -> Any:
        """Call a method of `script.Reference`."""
        assert self.process.stdin and self.process.stdout
        try:
            pickle.dump((method, *arguments), self.process.stdin, protocol=4)
            self.process.stdin.flush()
            problem, result = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.log.seek(0)
            problem = (self.log.read().decode(errors="replace").strip().splitlines() or ["it said nothing"])[-1]
            if not problem.startswith("ModuleNotFoundError"):
                raise errors.FailedPreconditionError(f"TensorFlow's process ended: {problem}") from None
        if problem and problem.startswith("ModuleNotFoundError"):
            raise errors.FailedPreconditionError(
                "verify needs TensorFlow: run 'pip install tensorflow-cpu', or name a Python that has it with --python"
            )
        if problem:
            raise TensorFlowRefusal(f"TensorFlow fails on this model: {problem[:_LONGEST_MESSAGE]}")
        return result


@contextlib.contextmanager
def start_tensorflow(python: str, uses_defaults: bool = False) -> Iterator[TensorFlowProcess]:
    """By default TensorFlow uses oneDNN on most CPUs, and some of those kernels turn NaN into a number."""
    environment = os.environ | _SETTINGS
    if uses_defaults:
        del environment[_ONEDNN]
    with tempfile.TemporaryFile() as log:
        try:
            process = Popen([python, script.__file__], stdin=PIPE, stdout=PIPE, stderr=log, env=environment)
        except OSError as problem:
            raise translate(problem, f"the Python '{python}' cannot be started") from None
        with contextlib.suppress(BrokenPipeError), process:
            try:
                yield TensorFlowProcess(process, log)
            finally:
                process.kill()
