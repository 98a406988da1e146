"""What the checks share: their cases, and exporting through the command line.

A zoo, which bench/zoo.py builds, has a folder for each model, with `model/`, `inputs.npz` and `outputs.npz`. A
conformance folder is no part of this repository. It has suites of cases, and the `casefile.py` and `check.py` that read
them.
"""

import argparse
import contextlib
import importlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorkiln import cli

Case = dict[str, Any]  # as a suite has it: a name, a model, inputs, outputs and tolerances


def case_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, epilog=__doc__)
    parser.add_argument("zoo", type=Path, nargs="?")
    parser.add_argument("--conformance", type=Path, metavar="FOLDER")
    parser.add_argument("--suite", default="models/*.jsonl.xz", help="the suites in the conformance folder")
    parser.add_argument("--every", type=int, default=1, help="only every Nth case")
    parser.add_argument("-k", default="", help="only the cases with one of these, between commas, in their names")
    return parser


def chosen_cases(arguments: argparse.Namespace) -> list[Case]:
    cases = [*_conformance_cases(arguments.conformance, arguments.suite)] if arguments.conformance else []
    cases += _zoo_cases(arguments.zoo) if arguments.zoo else []
    return [case for case in cases[:: arguments.every] if any(part in case["name"] for part in arguments.k.split(","))]


def _zoo_cases(zoo: Path) -> Iterator[Case]:
    for folder in sorted(path.parent for path in zoo.glob("*/outputs.npz")):
        inputs, outputs = (dict(np.load(folder / f"{name}.npz")) for name in ("inputs", "outputs"))
        scale = min(float(array.std()) for array in outputs.values())
        case = {"name": folder.name, "path": folder / "model", "signature": "serving_default", "is_from_zoo": True}
        yield case | {"inputs": inputs, "outputs": outputs, "rtol": 1e-3, "atol": 1e-3 * scale}


def _conformance_cases(folder: Path, pattern: str) -> Iterator[Case]:
    sys.path.insert(0, str(folder))
    casefile, check = map(importlib.import_module, ("casefile", "check"))
    for suite in sorted(folder.glob(pattern)):
        for case in casefile.read_suite(suite):
            if "outputs" in case:
                yield case | {"path": check.locate(case["model"], suite)} if "model" in case else case


def with_path(case: Case, scratch: Path) -> Case:
    """The case with its model in a file, if it held the graph itself."""
    if "graph" not in case:
        return case
    (scratch / "source.pb").write_bytes(case["graph"])
    return case | {"path": scratch / "source.pb"}


def call_options(case: Case) -> dict[str, Sequence[str]]:
    """The options that choose the case's call."""
    if "signature" in case:
        return {"signature": [case["signature"]]}
    return {"feed": list(case["inputs"]), "fetch": list(case["outputs"])}


def export(case: Case, to: str, output: Path, **options: Sequence[str]) -> str:
    """Run `tensorkiln export`, with each option once for each of its values. Returns what the command remarked."""
    os.environ["TENSORKILN_TRACEBACK"] = "1"  # so that an error is raised, and not printed
    flags = [f"--{name}={value}" for name, values in options.items() for value in values]
    flags += [f"--tags={','.join(case['tags'])}"] if "tags" in case else []
    with contextlib.redirect_stderr(io.StringIO()) as remarks:
        status = cli.main(["export", str(case["path"]), "--to", to, "--output", str(output), "--overwrite", *flags])
    if status:
        raise RuntimeError(remarks.getvalue())
    return remarks.getvalue().strip()
