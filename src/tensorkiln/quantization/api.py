"""`quantize`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from tensorkiln import errors
from tensorkiln.export.saved_model import every_signature, likely_signature, model_contents
from tensorkiln.formats.read_access import Places
from tensorkiln.formats.source import DEFAULT_SIGNATURE, full_name
from tensorkiln.formats.tensorflow.writing.contents import Contents
from tensorkiln.ir.dtypes import storage
from tensorkiln.model.inputs import Converter, TensorSpec
from tensorkiln.model.model import Model, as_model
from tensorkiln.quantization.pipeline import check_output, quantize_contents
from tensorkiln.quantization.ranges import RangeMethod
from tensorkiln.quantization.report import Report
from tensorkiln.quantization.settings import QuantizeSettings, as_names
from tensorkiln.storage.destinations import Destination
from tensorkiln.system.failures import reporting_shortages


@reporting_shortages()
def quantize(
    model: str | os.PathLike[str] | Model,
    output: str | os.PathLike[str],
    calibration: Any = None,
    *,
    mode: Literal["static", "dynamic", "weights"] | None = None,
    method: RangeMethod | None = None,
    percentile: float | None = None,
    exclude: str | Iterable[str] = (),
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    max_error: float | None = None,
    measure: bool = True,
    signature: str | None = None,
    feeds: Sequence[str] | None = None,
    fetches: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    allow_read: Places = None,
) -> Report:
    """Write a model as a SavedModel with int8 weights, and report what that has cost and gained.

    Args:
        model: A path as for `load`, or a loaded model. It is not changed.
        output: The folder, as a path or a URL. It is written whole or not at all.
        calibration: Typical inputs: a .npz file or a dict, with samples along each array's first axis, or an iterable
            of batches, each a dict. A model with one input also takes bare arrays.
        mode: `static`, the default with calibration data, `dynamic`, the default without, or `weights`.
        method: How an activation's range is chosen: `mse` (the default), `minmax` or `percentile`.
        percentile: The share of values, in percent, that each end of a range keeps. It implies that method.
        exclude: Layers to leave in float: op types, or regular expressions for nodes or functions.
        config: Overrides for layers: a JSON file, or what one would hold.
        max_error: Leave the worst layers in float until no output's relative error is over this.
        measure: Whether to measure speed and errors, which takes most of the time.
        signature: Keep only this one. By default all are kept.
        feeds: Tensors to make inputs, in the place of a signature's.
        fetches: Tensors to make the outputs.
        constants: Values that inputs or tensors are to have for good.
        overwrite: Whether to replace a SavedModel that is there.
        allow_read: As for `load`.
    """
    settings = QuantizeSettings.parse(
        calibration is not None, mode, method, percentile, exclude, config, max_error, measure
    )
    place, loaded = Destination.of(output, overwrite), as_model(model, allow_read, cache=False)
    check_output(place, loaded._loader.files)
    contents = _contents(loaded, signature, as_names("feeds", feeds), as_names("fetches", fetches), constants or {})
    return quantize_contents(contents, loaded._loader.files, calibration, settings, place)


def _contents(
    model: Model, signature: str | None, feeds: list[str], fetches: list[str], constants: Mapping[str, Any]
) -> Contents:
    source = model._loader.session().source
    if feeds or fetches:
        if signature is not None:
            raise errors.InvalidArgumentError("give a signature, or feeds and fetches, but not both")
        signatures = {DEFAULT_SIGNATURE: likely_signature(source, [*feeds, *constants], fetches)}
    elif signature is not None or (constants and source.signatures):
        name = model._signature(signature).name
        signatures = {name: source.signatures[name]}
    else:
        signatures = dict(every_signature(source))

    fixed, inputs = {}, next(iter(signatures.values())).inputs
    for name, value in constants.items():
        tensor = full_name(inputs[name].tensors[0] if name in inputs else name)
        type = source.tensor_type(tensor)
        if type is None:
            raise errors.InvalidArgumentError(f"'{name}' has no output that a constant could stand for")
        fixed[tensor] = Converter(TensorSpec(None, storage(type.dtype), name))(value)
    return model_contents(model._loader, signatures, constants=fixed)
