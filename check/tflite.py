"""Export models to TFLite, and check that LiteRT gives the expected outputs, with XNNPACK and without.

    python check/tflite.py ZOO [--quantize]

With --quantize, the zoo's models that take images are also quantised in each mode. LiteRT may then differ from
tensorkiln by 1.5 times what int8 does from float.
"""

import collections
import importlib
import multiprocessing
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tensorkiln as tk
from cases import Case, call_options, case_parser, chosen_cases, export, with_path
from tensorkiln.ir.dtypes import is_float
from tensorkiln.ops.catalog import definitions

Verdict = tuple[str, str]
RESOLVERS = {"XNNPACK": OpResolverType.AUTO, "builtin kernels": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}
SECONDS_FOR_A_CASE = 600


def with_modes(case: Case) -> Iterator[Case]:
    yield case
    if case.get("is_from_zoo") and any(array.ndim == 4 for array in case["inputs"].values()):
        for mode in ("static", "dynamic", "weights"):
            yield case | {"name": f"{case['name']} {mode}", "mode": mode}


def quantized(case: Case, scratch: Path) -> Case:
    """The expected outputs become tensorkiln's for the quantised model."""
    calibration = case["inputs"] if case["mode"] == "static" else None
    tk.quantize(case["path"], scratch / "int8", calibration=calibration, mode=case["mode"])
    outputs = tk.load(scratch / "int8", cache=False)(**case["inputs"])
    return case | {"path": scratch / "int8", "outputs": outputs, "floats": case["outputs"]}


def export_tflite(case: Case, output: Path) -> str:
    """Shapes are given only if the model does not do without. Returns what the command remarked."""
    try:
        remark = export(case, "tflite", output, **call_options(case))
    except tk.errors.InvalidArgumentError as problem:
        remark = str(problem)
    if remark:
        shapes = [f"{name}={','.join(map(str, np.shape(x)))}" for name, x in case["inputs"].items()]
        export(case, "tflite", output, shape=shapes, **call_options(case))
    return remark


def difference(got: np.ndarray, name: str, case: Case) -> Verdict | None:
    want = case["outputs"][name]
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return "wrong", f"{name} is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if "floats" in case:
        ours, allowed = (float(np.linalg.norm(x - want) / np.linalg.norm(want)) for x in (got, case["floats"][name]))
        case.setdefault("figures", []).append(f"differs by {ours:.2g}, int8 from float by {allowed:.2g}")
        return None if ours <= 1.5 * allowed else ("wrong", case["figures"][-1])
    same = got == want
    if is_float(want.dtype):
        same = np.isclose(got.astype(float), want.astype(float), case["rtol"], case["atol"], equal_nan=True)
    if np.all(same):
        return None
    arrays = [x for x in (*case["inputs"].values(), *case["outputs"].values()) if is_float(x.dtype)]
    at = np.flatnonzero(~same)[0]
    kind = "wrong" if all(np.isfinite(x).all() for x in arrays) else "differs with NaN or infinity"
    return kind, f"{name}: {np.sum(~same)} of {want.size} differ, first {got.flat[at]!r} for {want.flat[at]!r}"


def judge(case: Case, scratch: Path) -> Verdict:
    case = with_path(case, scratch)
    case = quantized(case, scratch) if "mode" in case else case
    path = scratch / "model.tflite"
    try:
        remark = export_tflite(case, path)
    except tk.errors.Error as refusal:
        return "refused", str(refusal)
    for label, resolver in RESOLVERS.items():
        runner = Interpreter(str(path), experimental_op_resolver_type=resolver).get_signature_runner()
        inputs = {name.removesuffix(":0"): np.asarray(x) for name, x in case["inputs"].items()}
        outputs = runner(**{name: inputs[name] for name in runner.get_input_details()})
        for name in case["outputs"]:
            if verdict := difference(outputs[name.removesuffix(":0")], name, case):
                return verdict[0], f"with {label}, {verdict[1]}"
    return "pass", "; ".join(filter(None, [f"{path.stat().st_size:,} bytes", *case.get("figures", ()), remark]))


def judge_apart(case: Case) -> Verdict:
    """In a process of its own, since LiteRT aborts on some faults."""

    def child(pipe: Connection, scratch: Path) -> None:
        signal.alarm(SECONDS_FOR_A_CASE)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        try:
            pipe.send(judge(case, scratch))
        except Exception as problem:
            pipe.send(("error", f"{type(problem).__name__}: {problem}"))

    reader, writer = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as scratch:
        process = multiprocessing.get_context("fork").Process(target=child, args=(writer, Path(scratch)))
        process.start()
        writer.close()
        try:
            return reader.recv()
        except EOFError:
            process.join()
            return "crash", f"exit status {process.exitcode}"
        finally:
            process.join()


def main() -> int:
    parser = case_parser(__doc__)
    parser.add_argument("--quantize", action="store_true")
    args = parser.parse_args()
    cases = chosen_cases(args)
    if args.quantize:
        cases = [each for case in cases for each in with_modes(case)]
    definitions()  # imported once, before the processes part
    importlib.import_module("tensorkiln.export.tflite")
    counts: collections.Counter[str] = collections.Counter()
    for case in cases:
        kind, detail = judge_apart(case)
        counts[kind] += 1
        if kind != "pass" or case.get("is_from_zoo"):
            print(f"{kind}: {case['name']}: {' '.join(detail.split())[:400]}", flush=True)
    print(f"of {len(cases)}: " + ", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    return int(not cases or any(counts[kind] for kind in ("wrong", "error", "crash")))


if __name__ == "__main__":
    sys.exit(main())
