"""Export models, and check that each export gives the expected outputs in tensorkiln and in TensorFlow.

    python check/exports.py [--zoo FOLDER] [--conformance FOLDER [--suite PATTERN]] [--to FORMAT] [-k NAME]

A zoo has a folder for each model, with `model/`, `inputs.npz` and `outputs.npz`. A conformance folder has suites of
cases, and the `check.py`, `casefile.py` and `engines.py` that read, judge and run them.
"""

import argparse
import collections
import importlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.cli.commands.export import FORMATS
from tensorkiln.cli.options import ModelOptions
from tensorkiln.formats.detect import ReadOptions, locate, read_model
from tensorkiln.formats.source import SignatureInfo

Case = dict[str, Any]
Outputs = dict[str, Any]


def zoo_cases(zoo: Path) -> Iterator[Case]:
    for folder in sorted(path.parent for path in zoo.glob("*/outputs.npz")):
        inputs, outputs = (dict(np.load(folder / f"{name}.npz")) for name in ("inputs", "outputs"))
        scale = min(float(array.std()) for array in outputs.values())
        case = {"name": folder.name, "path": folder / "model", "signature": "serving_default"}
        yield case | {"inputs": inputs, "outputs": outputs, "rtol": 1e-3, "atol": 1e-3 * scale}


def conformance_cases(folder: Path, pattern: str) -> Iterator[Case]:
    sys.path.insert(0, str(folder))
    casefile, check = map(importlib.import_module, ("casefile", "check"))
    for suite in sorted(folder.glob(pattern)):
        for case in casefile.read_suite(suite):
            if "outputs" in case:
                yield case | {"path": check.locate(case["model"], suite)} if "model" in case else case


def export(case: Case, to: str, scratch: Path) -> Path:
    """A SavedModel gets all of its source's signatures. A case with none has its tensors named."""
    if "graph" in case:
        case["path"] = scratch / "source.pb"
        case["path"].write_bytes(case["graph"])
    chosen: dict[str, Any] = {"feed": list(case["inputs"]), "fetch": list(case["outputs"])}
    if "signature" in case:
        chosen = {"signature": case["signature"]} if to == "graphdef" else {}
    tags = ",".join(case["tags"]) if "tags" in case else None
    output = scratch / ("export.pb" if to == "graphdef" else "export")
    FORMATS[to](ModelOptions(str(case["path"]), tags, **chosen), output, False)
    return output


def signatures_of(path: Path, tags: list[str] | None = None) -> dict[str, SignatureInfo]:
    return read_model(locate(path), ReadOptions(tuple(tags) if tags else None)).signatures


def tensors_of(case: Case) -> tuple[dict[str, Any], dict[str, str]]:
    """The feeds, and the tensor of each output, by the names that they have in the source."""
    if "signature" not in case:
        return case["inputs"], {name: name for name in case["outputs"]}
    signature = signatures_of(case["path"], case.get("tags"))[case["signature"]]
    feeds = {signature.inputs[key].tensors[0]: value for key, value in case["inputs"].items()}
    return feeds, {key: signature.outputs[key].tensors[0] for key in case["outputs"]}


def in_tensorkiln(case: Case, path: Path) -> Outputs:
    model = tk.load(path)
    if path.is_dir() and "signature" in case:
        return model.signatures[case["signature"]](**case["inputs"])
    feeds, fetches = tensors_of(case)
    return dict(zip(fetches, model.run(fetches.values(), feeds), strict=True))


def in_session(case: Case, path: Path) -> Outputs:
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        if path.is_dir():
            meta = tf.compat.v1.saved_model.load(session, case.get("tags", ["serve"]), str(path))
        else:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        if not (path.is_dir() and "signature" in case):
            feeds, fetches = tensors_of(case)
            return session.run(fetches, feeds)
        signature = meta.signature_def[case["signature"]]
        feeds = {signature.inputs[key].name: value for key, value in case["inputs"].items()}
        return session.run({key: signature.outputs[key].name for key in case["outputs"]}, feeds)


def in_object_loader(case: Case, path: Path) -> Outputs:
    signatures = signatures_of(path)
    name = case.get("signature") or next(iter(signatures))
    ports = [*signatures[name].inputs.items(), *signatures[name].outputs.items()]
    keys = {} if "signature" in case else {info.tensors[0]: key for key, info in ports}
    loaded = tf.saved_model.load(str(path))
    outputs = loaded.signatures[name](**{keys.get(key, key): tf.constant(x) for key, x in case["inputs"].items()})
    return {key: outputs[keys.get(key, key)].numpy() for key in case["outputs"]}


def compare(outputs: Outputs, case: Case) -> None:
    for name, want in case["outputs"].items():
        got = np.array(outputs[name], object) if want.dtype == object else np.asarray(outputs[name])
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            raise AssertionError(f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}")
        if want.dtype.kind in "fc" or want.dtype.name == "bfloat16":
            np.testing.assert_allclose(
                got.astype(complex), want.astype(complex), case["rtol"], case["atol"], True, name
            )
        else:
            np.testing.assert_array_equal(got, want, name)


def problems(case: Case, to: str) -> Iterator[tuple[str, Exception]]:
    engines: list[Callable[[Case, Path], Outputs]] = [in_tensorkiln, in_session]
    with tempfile.TemporaryDirectory() as scratch:
        try:
            path = export(case, to, Path(scratch))
        except tk.errors.Error as refusal:
            yield "export", refusal
            return
        for engine in [*engines, in_object_loader] if path.is_dir() else engines:
            try:
                compare(engine(case, path), case)
            except Exception as problem:
                yield engine.__name__, problem


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--zoo", type=Path)
    parser.add_argument("--conformance", type=Path)
    parser.add_argument("--suite", default="models/*.jsonl.xz", help="the suites in the conformance folder")
    parser.add_argument("--to", choices=["savedmodel", "graphdef"], default="savedmodel")
    parser.add_argument("--every", type=int, default=1, help="only every Nth case")
    parser.add_argument("-k", default="", help="only the cases with one of these, between commas, in their names")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = [*conformance_cases(args.conformance, args.suite)] if args.conformance else []
    cases += zoo_cases(args.zoo) if args.zoo else []
    cases = [case for case in cases[:: args.every] if any(part in case["name"] for part in args.k.split(","))]
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TENSORKILN_CACHE_DIR"] = cache
        for case in cases:
            found = list(problems(case, args.to))
            counts["fail" if found else "pass"] += 1
            for stage, problem in found:
                text = " ".join(str(problem).split())
                print(f"{case['name']}: {stage}: {type(problem).__name__}: {text[:400]}", flush=True)
    print(f"{counts['pass']} of {len(cases)} pass")
    return int(not cases or counts["fail"] > 0)


if __name__ == "__main__":
    sys.exit(main())
