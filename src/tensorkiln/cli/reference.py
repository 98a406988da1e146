"""TensorFlow in a process of its own, and how its answers are compared with ours."""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.cli import tensorflow_process
from tensorkiln.cli.terminal import show_type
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
_ROUNDINGS_ALLOWED = 4  # in the 16-bit floats, whose steps are coarser than any usual tolerance


class TensorFlowRefusal(errors.FailedPreconditionError):
    """TensorFlow raised an error, and can still be asked other things."""


class Reference(NamedTuple):
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of `tensorflow_process.Reference`."""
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

    def run(self, fetches: Sequence[str], feeds: Mapping[str, np.ndarray]) -> list[Any]:
        results = self.ask("run", list(fetches), {name: tensorflow_process.pack(x) for name, x in feeds.items()})
        return [result and tensorflow_process.unpack(*result) for result in results]


@contextlib.contextmanager
def start_reference(python: str, uses_defaults: bool = False) -> Iterator[Reference]:
    """By default TensorFlow uses oneDNN on most CPUs, and some of those kernels turn NaN into a number."""
    environment = os.environ | _SETTINGS
    if uses_defaults:
        del environment[_ONEDNN]
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                [python, tensorflow_process.__file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
            )
        except OSError as problem:
            raise translate(problem, f"the Python '{python}' cannot be started") from None
        with contextlib.suppress(BrokenPipeError), process:
            try:
                yield Reference(process, log)
            finally:
                process.kill()


class Difference(NamedTuple):
    """`largest` is None for strings, and where the types differ or only one side is NaN or infinite.

    `nans` counts the elements that are NaN on both sides, which agree.
    """

    agrees: bool
    largest: float | None
    detail: str
    nans: int = 0


def compare(ours: np.ndarray, theirs: np.ndarray, rtol: float, atol: float) -> Difference:
    """Floats must be close, with NaN and infinity in the same places. All else must be equal."""
    types = [show_type(each.dtype.name, each.shape) for each in (ours, theirs)]
    if types[0] != types[1]:
        return Difference(False, None, f"{types[0]} here, {types[1]} in TensorFlow")
    shape, ours, theirs = ours.shape, ours.ravel(), theirs.ravel()
    wrong, gaps, nans = ours != theirs, np.where(ours != theirs, np.inf, 0), 0
    if ours.dtype.kind in "biu":
        gaps = np.maximum(ours, theirs).astype(np.uint64) - np.minimum(ours, theirs).astype(np.uint64)
    elif not ours.dtype.hasobject:
        import ml_dtypes

        a, b = (each.astype(complex if each.dtype.kind == "c" else float) for each in (ours, theirs))
        are_nan = np.isnan(a) & np.isnan(b)
        nans = int(are_nan.sum())
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.where(wrong & ~are_nan, abs(a - b), 0), nan=np.inf, posinf=np.inf)
        step = _ROUNDINGS_ALLOWED * float(ml_dtypes.finfo(ours.dtype).eps) * (ours.dtype.itemsize == 2)
        wrong = ~np.isclose(a, b, max(rtol, step), max(atol, step), equal_nan=True)
    largest = float(gaps.max(initial=0))
    if not wrong.any():
        return Difference(True, largest, "", nans)
    worst = np.where(wrong, gaps, 0).argmax()
    place = [int(index) for index in np.unravel_index(worst, shape)]
    values = f"{ours[worst]!s:.40} here, {theirs[worst]!s:.40} in TensorFlow"
    detail = f"{wrong.sum():,} of {wrong.size:,} differ; at {place}, {values}"
    return Difference(False, largest if np.isfinite(largest) else None, detail, nans)
