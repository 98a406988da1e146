"""Export models, and check that each export gives the expected outputs in tensorkiln and in TensorFlow.

python check/exports.py ZOO [--to FORMAT]
"""

import collections
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

os.environ |= {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": ""}
os.environ["NO_GCE_CHECK"] = "true"

import numpy as np
import tensorflow as tf

import tensorkiln as tk
from cases import Case, call_options, case_parser, chosen_cases, export, with_path
from tensorkiln.formats.detect import ReadOptions, locate, read_model
from tensorkiln.formats.source import SignatureInfo

Outputs = dict[str, np.ndarray]


def exported(case: Case, to: str, scratch: Path) -> Path:
    """A SavedModel gets all of its source's signatures. A case with none has its tensors named."""
    output = scratch / ("export.pb" if to == "graphdef" else "export")
    export(case, to, output, **({} if to == "savedmodel" and "signature" in case else call_options(case)))
    return output


def signatures_of(path: Path, tags: list[str] | None = None) -> Mapping[str, SignatureInfo]:
    return read_model(locate(path), ReadOptions(tuple(tags) if tags else None)).signatures


def tensors_of(case: Case) -> tuple[dict[str, np.ndarray], dict[str, str]]:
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
        case = with_path(case, Path(scratch))
        try:
            path = exported(case, to, Path(scratch))
        except tk.errors.Error as refusal:
            yield "export", refusal
            return
        for engine in [*engines, in_object_loader] if path.is_dir() else engines:
            try:
                compare(engine(case, path), case)
            except Exception as problem:
                yield engine.__name__, problem


def main() -> int:
    parser = case_parser(__doc__)
    parser.add_argument("--to", choices=["savedmodel", "graphdef"], default="savedmodel")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = chosen_cases(args)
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
