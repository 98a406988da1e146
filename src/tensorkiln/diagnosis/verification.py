"""Compares a call's outputs with those of an installed TensorFlow, and finds the first node that diverges."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.detect import format_of
from tensorkiln.formats.source import full_name
from tensorkiln.formats.tensorflow.reference.bisection import first_divergence
from tensorkiln.formats.tensorflow.reference.process import TensorFlowProcess, TensorFlowRefusal
from tensorkiln.formats.tensorflow.source import TensorFlowSource
from tensorkiln.ir.dtypes import NAMES
from tensorkiln.ir.shapes import show_shape
from tensorkiln.model.call import Call
from tensorkiln.model.opening import open_model

_ROUNDINGS_ALLOWED = 4  # in the 16-bit floats, whose steps are coarser than any usual tolerance


class Divergence(NamedTuple):
    node: str
    detail: str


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
    types = [NAMES.get(each.dtype, each.dtype.name) + show_shape(each.shape) for each in (ours, theirs)]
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
        step = _ROUNDINGS_ALLOWED * float(ml_dtypes.finfo(ours.dtype).eps) if ours.dtype.itemsize == 2 else 0
        wrong = ~np.isclose(a, b, max(rtol, step), max(atol, step), equal_nan=True)
    largest = float(gaps.max(initial=0))
    if not wrong.any():
        return Difference(True, largest, "", nans)
    worst = np.where(wrong, gaps, 0).argmax()
    place = [int(index) for index in np.unravel_index(worst, shape)]
    values = f"{ours[worst]!s:.40} here, {theirs[worst]!s:.40} in TensorFlow"
    detail = f"{wrong.sum():,} of {wrong.size:,} differ; at {place}, {values}"
    return Difference(False, largest if np.isfinite(largest) else None, detail, nans)


class Verification:
    """One call on both sides. Making it loads the model in TensorFlow."""

    def __init__(
        self, call: Call, inputs: Mapping[str, object], tensorflow: TensorFlowProcess, rtol: float, atol: float
    ) -> None:
        if not isinstance(source := call.source, TensorFlowSource):
            title = format_of(call.loader.files).title
            raise errors.UnimplementedError(
                f"verify takes only the files that TensorFlow's Session loads, not a {title}"
            )
        self._call, self._feeds, self._tensorflow, self._tolerances = call, call.feeds(inputs), tensorflow, (rtol, atol)
        self.tensorflow_version = tensorflow.load(source, call.loader.shapes)

    def differences(self, ours: Mapping[str, np.ndarray]) -> dict[str, Difference]:
        """`ours` are the call's labelled results."""
        theirs = self._call.labelled(self._call.assemble(self._tensorflow.run(self._call.fetches, self._feeds)))
        return {name: compare(ours[name], theirs[name], *self._tolerances) for name in ours}

    def first_divergence(self) -> Divergence | None:
        """A node in a function cannot be fetched, so both sides run a copy of the graph with its calls inlined.

        Each node is fetched alone, which leaves what comes before it fused as in the whole model.
        """
        loader, feeds, details = self._call.loader, self._feeds, dict[str, str]()
        with tempfile.TemporaryDirectory(prefix="tensorkiln-") as folder:
            flat = Path(folder, "graph.pb")
            nodes = self._tensorflow.flatten(self._call.fetches, feeds, flat)
            model = open_model(loader.files._replace(graph=flat), loader.options, device=loader.jit.device)

        def diverges(name: str) -> bool | None:
            if not (tensors := nodes[name].tensors):
                return None
            try:
                pairs = zip(self._tensorflow.run(tensors, feeds), model.run(tensors, feeds), strict=True)
            except (TensorFlowRefusal, errors.InvalidArgumentError):  # it is in a branch that is not taken
                return None
            found = (compare(ours, np.asarray(theirs), *self._tolerances).detail for theirs, ours in pairs)
            details[name] = next(filter(None, found), "")
            return bool(details[name])

        ends = [full_name(fetch).rpartition(":")[0] for fetch in self._call.fetches]
        name = first_divergence({name: node.sources for name, node in nodes.items()}, ends, diverges)
        return None if name is None else Divergence(nodes[name].description, details[name])
