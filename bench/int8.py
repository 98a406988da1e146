"""Time static int8 against our own float32, and against the int8 of LiteRT and ONNX Runtime, in one run.

    python bench/int8.py ZOO [NAME ...] [--threads N] [--rounds N]

Each ZOO/NAME holds `model/`, `inputs.npz` and `outputs.npz`. All three quantise from the same made-up samples. The
peers' files are kept in ZOO/NAME; ours is made anew. The engines take turns, and each time is the least of the rounds'
medians. The error is the relative RMS distance from TensorFlow's float outputs.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "", "NO_GCE_CHECK": "true"}
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

import tensorkiln as tk

Inputs = dict[str, np.ndarray]
MODELS = ("resnet50", "unet", "transformer", "mobilenet_v2")
SAMPLES, ROUND_SECONDS = 8, 0.2
REST_SECONDS = 0.1  # lets the last engine's threads stop spinning


class Engine(NamedTuple):
    path: Path
    call: Callable[[], np.ndarray]


def samples_like(inputs: Inputs) -> list[Inputs]:
    rng = np.random.default_rng(1)

    def like(array: np.ndarray) -> np.ndarray:
        if array.dtype.kind == "f":
            return rng.normal(array.mean(), array.std(), array.shape).astype(array.dtype)
        return rng.integers(array.min(), array.max(), array.shape, array.dtype, endpoint=True)

    return [{name: like(array) for name, array in inputs.items()} for _ in range(SAMPLES)]


def converted(convert: Callable[[Path, Inputs, Path], None], folder: Path, inputs: Inputs, name: str) -> Path:
    """Converters run in a process of their own, which writes to a log beside the model."""
    if not (folder / name).exists():
        process = multiprocessing.get_context("spawn").Process(target=logged, args=(convert, folder, inputs, name))
        process.start()
        process.join()
        if process.exitcode:
            raise RuntimeError(f"the conversion failed; see {folder / name}.log")
    return folder / name


def logged(convert: Callable[[Path, Inputs, Path], None], folder: Path, inputs: Inputs, name: str) -> None:
    with open(folder / f"{name}.log", "w") as log, tempfile.TemporaryDirectory(dir=folder) as scratch:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
        convert(folder / "model", inputs, draft := Path(scratch, name))
        draft.rename(folder / name)


def to_litert(model: Path, inputs: Inputs, output: Path) -> None:
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_saved_model(str(model), signature_keys=["serving_default"])
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: samples_like(inputs)
    output.write_bytes(converter.convert())


def to_onnx(model: Path, inputs: Inputs, output: Path) -> None:
    """Unsigned activations and signed weights, which is what ONNX Runtime's VNNI kernels take."""
    import onnx
    from onnxruntime import quantization
    from onnxruntime.tools.onnx_model_utils import make_input_shape_fixed

    plain, prepared = output.with_name("float.onnx"), output.with_name("prepared.onnx")
    arguments = ["--saved-model", model, "--opset", "18", "--output", plain]
    subprocess.run([sys.executable, "-m", "tf2onnx.convert", *arguments], check=True)
    proto = onnx.load(plain)
    for name, array in inputs.items():
        make_input_shape_fixed(proto.graph, name, list(array.shape))
    onnx.save(proto, plain)
    quantization.quant_pre_process(plain, prepared, skip_symbolic_shape=True)
    samples = iter(samples_like(inputs))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Inputs | None:
            return next(samples, None)

    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(prepared, output, Reader(), quantization.QuantFormat.QDQ, per_channel=True, **types)


def tensorkiln(path: Path, inputs: Inputs, threads: int) -> Engine:
    model = tk.load(path, threads=threads, cache=False)
    return Engine(path, lambda: next(iter(model(**inputs).values())))


def litert(folder: Path, inputs: Inputs, threads: int) -> Engine:
    from ai_edge_litert.interpreter import Interpreter

    path = converted(to_litert, folder, inputs, "int8.tflite")
    model = Interpreter(str(path), num_threads=threads)
    ports = {name: port["index"] for name, port in model.get_signature_runner().get_input_details().items()}
    for name, index in ports.items():
        model.resize_tensor_input(index, inputs[name].shape)
    model.allocate_tensors()
    output = model.get_output_details()[0]["index"]

    def call() -> np.ndarray:
        for name, index in ports.items():
            model.set_tensor(index, inputs[name])
        model.invoke()
        return model.get_tensor(output)

    return Engine(path, call)


def onnxruntime(folder: Path, inputs: Inputs, threads: int) -> Engine:
    import onnxruntime as ort

    path = converted(to_onnx, folder, inputs, "int8.onnx")
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options)
    return Engine(path, lambda: session.run(None, inputs)[0])


def median_seconds(call: Callable[[], np.ndarray]) -> float:
    time.sleep(REST_SECONDS)
    times, deadline = list[float](), time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def size_of(path: Path) -> int:
    return sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())


def race(folder: Path, scratch: Path, threads: int, rounds: int) -> None:
    inputs, (expected,) = dict(np.load(folder / "inputs.npz")), np.load(folder / "outputs.npz").values()
    tk.quantize(folder / "model", scratch, samples_like(inputs), measure=False)
    engines = {
        "tensorkiln float32": tensorkiln(folder / "model", inputs, threads),
        "tensorkiln int8": tensorkiln(scratch, inputs, threads),
    }
    for name, start in (("LiteRT int8", litert), ("ONNX Runtime int8", onnxruntime)):
        try:
            (engine := start(folder, inputs, threads)).call()
            engines[name] = engine
        except Exception as problem:  # the peers' errors have no common base
            print(f"{folder.name:14}{name:20}cannot run it: {str(problem).strip().splitlines()[0]}")

    errors = {name: np.linalg.norm(x.call() - expected) / np.linalg.norm(expected) for name, x in engines.items()}
    seconds = dict.fromkeys(engines, math.inf)
    for _ in range(rounds):
        for name, engine in engines.items():
            seconds[name] = min(seconds[name], median_seconds(engine.call))
    for name, engine in engines.items():
        ratio, size = seconds[name] / seconds["tensorkiln int8"], size_of(engine.path)
        figures = f"{1e3 * seconds[name]:9.3f}{ratio:12.2f}{size / 1e6:9.2f}{size / size_of(folder / 'model'):10.1%}"
        print(f"{folder.name:14}{name:20}{figures}{errors[name]:8.2%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print(f"{'model':14}{'engine':20}{'ms':>9}{'/ our int8':>12}{'MB':>9}{'of float':>10}{'error':>8}")
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            race(options.zoo / name, Path(scratch), options.threads, options.rounds)


if __name__ == "__main__":
    main()
