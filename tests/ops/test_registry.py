"""The definitions, the table of signatures and the page that lists the ops all agree."""

import inspect
import runpy
from pathlib import Path

from tensorkiln.ops.core.placement import DIFFERENTIATION
from tensorkiln.ops.core.registry import definitions

GENERATE = Path(__file__).parents[2] / "generate"


def test_the_signatures_are_tensorflows():
    tool = runpy.run_path(str(GENERATE / "write_signatures.py"))
    assert tool["TABLE"].read_text().splitlines() == tool["table"]().splitlines(), "run generate/write_signatures.py"


def test_the_page_of_ops_is_current():
    tool = runpy.run_path(str(GENERATE / "write_ops_page.py"))
    assert tool["PAGE"].read_text() == tool["page"](), "run generate/write_ops_page.py"


def misfit(definition):
    signature = definition.signature
    unknown = set(definition.keywords) - {*signature.attrs, "context"}
    if unknown:
        return f"it has no attribute {unknown}"
    # In graph IR the regions of a branch capture the inputs that follow its selector.
    inputs = signature.inputs[:1] if {"then_branch", "branches"} & signature.attrs.keys() else signature.inputs
    if definition.is_staged:
        inputs = inputs[1:]
    try:
        inspect.signature(definition.function).bind(*inputs, **dict.fromkeys(definition.keywords))
    except TypeError as problem:
        return str(problem)
    return None


def test_every_definition_fits_its_signature():
    misfits = {
        name: problem for name in definitions().keys() - DIFFERENTIATION if (problem := misfit(definitions()[name]))
    }
    assert not misfits
