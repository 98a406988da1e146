"""Measure the accuracy of static int8: on the demo's classifier, and beside TensorFlow Lite's own conversion.

    python check/int8.py [CONFORMANCE [NAME ...]] [--methods minmax percentile mse]

CONFORMANCE has `casefile.py`, and trained models with their cases in `models/`. Each model's samples are its case's
input, shifted, mirrored and dimmed at random. Both converters calibrate on one set, and errors are measured on another,
as the relative RMS distance from the float model in TensorFlow. The status is 1 if the first method misses a goal.
"""

import argparse
import contextlib
import importlib
import io
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tensorkiln as tk
from cases import Case, export

DIGITS = Path(__file__).parents[1] / "examples" / "digits"
SAMPLES = 64
MOST_POINTS_LOST, MOST_TIMES_THEIR_ERROR = 1, 1.5


class Subject(NamedTuple):
    """`shifted` are the axes of space or time. `feed` cuts off a front end that TensorFlow Lite lacks."""

    shifted: tuple[int, ...]
    feed: str | None = None


SUBJECTS = {
    "espcn_x2": Subject((1, 2)),
    "fsrcnn_x3": Subject((1, 2)),
    "hey_snips": Subject((0,)),
    "kws_ds_cnn": Subject((1,), "Mfcc:0"),
    "mlnet_cifar": Subject((1, 2)),
    "phasenet": Subject((1,)),
    "vespa_batch_norm": Subject((1,)),
    "yeah_mobilenet": Subject((1, 2)),
}


def check_digits(method: str, scratch: Path) -> bool:
    """It is calibrated on mirror images, so that no test image is among them."""
    test = np.load(DIGITS / "test.npz")
    tk.quantize(DIGITS / "model", scratch, test["image"][:SAMPLES, :, ::-1], method=method, measure=False)
    before, after = (
        100 * np.mean(tk.load(path, cache=False)(test["image"])["digit"] == test["label"])
        for path in (DIGITS / "model", scratch)
    )
    print(f"digits, {method}: {before:.2f}% right in float, {after:.2f}% in int8")
    return before - after < MOST_POINTS_LOST


def variations(example: np.ndarray, axes: tuple[int, ...], seed: int) -> list[np.ndarray]:
    rng, samples = np.random.default_rng(seed), []
    for _ in range(SAMPLES):
        sample = np.roll(example, [rng.integers(example.shape[axis]) for axis in axes], axes)
        sample = np.flip(sample, axes[-1]) if rng.random() < 0.5 else sample
        samples.append(np.ascontiguousarray(sample * rng.uniform(0.6, 1), np.float32))
    return samples


def export_float(case: Case, path: Path, subject: Subject, output: Path) -> np.ndarray:
    """Write the model with one input of a fixed shape and one output, for both to convert. Gives an example input."""
    inputs = dict(case["inputs"])
    if subject.feed:
        inputs = {subject.feed: tk.load(path, cache=False).run(subject.feed, inputs)}
    name = max(inputs, key=lambda name: inputs[name].size)
    example = inputs.pop(name)
    call = {"signature": [case["signature"]]} if "signature" in case else {"feed": [name]}
    export(
        {"path": path},
        "savedmodel",
        output,
        fetch=[next(iter(case["outputs"]))],
        constant=[f"{key}={value.item()}" for key, value in inputs.items()],
        shape=[f"{name}={','.join(map(str, example.shape))}"],
        **call,
    )
    return example


def in_tensorflow(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    model = tf.saved_model.load(str(path))
    return lambda x: next(iter(model.signatures["serving_default"](tf.constant(x)).values())).numpy()


def in_tensorkiln(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    model = tk.load(path, cache=False)
    return lambda x: next(iter(model(x).values()))


def in_litert(path: Path, calibration: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(path))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([x] for x in calibration)
    with contextlib.redirect_stdout(io.StringIO()):
        runner = Interpreter(model_content=converter.convert()).get_signature_runner()
    (name,) = runner.get_input_details()
    return lambda x: next(iter(runner(**{name: x}).values()))


def check_model(name: str, case: Case, folder: Path, methods: list[str], scratch: Path) -> bool:
    source, subject = scratch / "float", SUBJECTS[name]
    example = export_float(case, folder / case["model"], subject, source)
    calibration, test = (variations(example, subject.shifted, seed) for seed in (0, 1))
    expected = np.stack(list(map(in_tensorflow(source), test)))

    def results(run: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.stack(list(map(run, test)))

    def distance(a: np.ndarray, b: np.ndarray = expected) -> float:
        return float(np.linalg.norm(a - b) / np.linalg.norm(expected))

    theirs, verdicts = distance(results(in_litert(source, calibration))), []
    for method in methods:
        report = tk.quantize(source, scratch / method, calibration, method=method, measure=False)
        ours, in_theirs = results(in_tensorkiln(scratch / method)), results(in_tensorflow(scratch / method))
        error, gap = distance(ours), distance(ours, in_theirs)
        figures = f"{theirs:9.2%}{error:9.2%}{error / theirs:7.2f}{distance(in_theirs):12.2%}{gap:9.2%}"
        print(f"{name:18}{method:12}{figures}{report.size_after / report.size_before:7.0%}", flush=True)
        verdicts.append(error <= MOST_TIMES_THEIR_ERROR * theirs and gap <= error)
    return verdicts[0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conformance", type=Path, nargs="?")
    parser.add_argument("names", nargs="*", default=list(SUBJECTS))
    parser.add_argument("--methods", nargs="+", default=["mse"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = [check_digits(method, Path(scratch, method)) for method in options.methods][:1]
        if not options.conformance:
            return int(not all(verdicts))
        sys.path.insert(0, str(options.conformance))
        folder = options.conformance / "models"
        suite = importlib.import_module("casefile").read_suite(folder / "cases.jsonl.xz")
        cases = {case["name"]: case for case in suite}
        print(f"{'model':18}{'method':12}{'TFLite':>9}{'ours':>9}{'ratio':>7}{'ours in TF':>12}{'apart':>9}{'size':>7}")
        for name in options.names:
            verdicts.append(check_model(name, cases[f"{name}/1"], folder, options.methods, Path(scratch, name)))
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
