"""Compare `tk.grad` with TensorFlow's `GradientTape` on every model of a zoo that has a float input.

    python check/gradients.py ZOO [-k NAME]

A zoo has a folder for each model, with `model/` and `inputs.npz`. The loss is the sum of the squares of the float
outputs, and the distance is the L2 norm of the gradients' difference over that of TensorFlow's gradient.
"""

import argparse
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import tensorflow as tf

import tensorkiln as tk

LARGEST_DISTANCE = 0.02
Arrays = dict[str, np.ndarray]


def loss_of(library: Any, model: Callable[..., Any], others: Arrays) -> Callable[[dict[str, Any]], Any]:
    def loss(floats: dict[str, Any]) -> Any:
        outputs = model(**floats, **{name: library.constant(array) for name, array in others.items()})
        return sum(library.reduce_sum(library.square(y)) for y in outputs.values() if "float" in y.dtype.name)

    return loss


def in_tensorkiln(path: Path, floats: Arrays, others: Arrays) -> dict[str, Any]:
    return tk.grad(loss_of(tk, tk.load(path), others))({name: tk.constant(x) for name, x in floats.items()})


def in_tensorflow(path: Path, floats: Arrays, others: Arrays) -> dict[str, Any]:
    loaded, primals = tf.saved_model.load(str(path)), {name: tf.constant(x) for name, x in floats.items()}
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(primals)
        value = loss_of(tf, loaded.signatures["serving_default"], others)(primals)
    return tf.nest.map_structure(tf.convert_to_tensor, tape.gradient(value, primals))


def distances(folder: Path) -> dict[str, float]:
    """For each float input."""
    inputs = dict(np.load(folder / "inputs.npz"))
    floats = {name: array for name, array in inputs.items() if array.dtype.kind == "f"}
    if not floats:
        return {}
    others = {name: array for name, array in inputs.items() if name not in floats}
    ours, theirs = (gradients(folder / "model", floats, others) for gradients in (in_tensorkiln, in_tensorflow))
    pairs = {name: (np.asarray(ours[name], float), np.asarray(theirs[name], float)) for name in floats}
    return {name: float(np.linalg.norm(a - b) / np.linalg.norm(b)) for name, (a, b) in pairs.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("-k", default="", help="only the models with one of these, between commas, in their names")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    verdicts = []
    for folder in sorted(path.parent for path in args.zoo.glob("*/inputs.npz")):
        if any(part in folder.name for part in args.k.split(",")):
            for name, distance in distances(folder).items():
                verdicts.append(distance <= LARGEST_DISTANCE)
                print(f"{folder.name:<16} {name:<12} {distance:.1e}  {'ok' if verdicts[-1] else 'TOO FAR'}", flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} gradients are within {LARGEST_DISTANCE:.0%}")
    return int(not (verdicts and all(verdicts)))


if __name__ == "__main__":
    sys.exit(main())
