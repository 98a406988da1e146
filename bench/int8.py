"""Race static int8 against our own float32, and against the int8 of LiteRT and ONNX Runtime."""

from __future__ import annotations

import tempfile
from pathlib import Path

import tensorkiln as tk
from convert import calibration_samples, converted
from engines import ENGINES, OURS
from harness import Options, Table
from race import compete

MODELS = ("mobilenet_v2", "resnet50", "transformer", "unet")
PEER_FILES = {"litert": "int8.tflite", "onnxruntime": "int8.onnx"}


def measure(options: Options) -> Table:
    peers = {engine: file for engine, file in PEER_FILES.items() if engine in options.engines}
    titles = [f"{ENGINES[engine].title} int8" for engine in peers]
    table = Table(["Model", "float32", "int8", *titles, "File, of float"])
    for folder in options.models(options.zoo, MODELS):
        with tempfile.TemporaryDirectory() as scratch:
            quantized = Path(scratch, "int8")
            report = tk.quantize(folder / "model", quantized, calibration_samples(folder), measure=False)
            entries = {"float32": (OURS, folder / "model"), "int8": (OURS, quantized)}
            entries |= {engine: (engine, converted(folder, file)) for engine, file in peers.items()}
            original, *others = compete(entries, folder, options, Path(scratch, "cache")).values()
        if original.has_failed or original.is_wrong or others[0].has_failed:
            table.faults.append(f"{folder.name}: see {folder / OURS}.log")
        cells = ["fails" if each.has_failed else f"{1e3 * each.call_seconds:.3g} ({each.error:.1%})" for each in others]
        size = f"{report.size_after / report.size_before:.0%}"
        table.rows.append([f"`{folder.name}`", 1e3 * original.call_seconds, *cells, size])
    return table
