"""jaxlib parses and verifies each module, fixes its open sizes by its own means, and runs it."""

import re

import numpy as np
import pytest
from jaxlib import _jax
from jaxlib.mlir import ir
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, stablehlo
from native import normal
from saved_models import dense_answer, dense_input, dense_weights

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.cli import main
from tensorkiln.formats.stablehlo import write_module
from tensorkiln.formats.stablehlo.expand import optimize_for_stablehlo
from tensorkiln.formats.stablehlo.text import type_text
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I64
from tensorkiln.ir.graph import Location, TensorType, walk
from tensorkiln.primitives.tracing import trace
from tensorkiln.runtime.devices import find_device
from tensorkiln.runtime.devices.jaxlib_clients import Handle


def parse(text):
    registry, context = ir.DialectRegistry(), ir.Context()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    stablehlo.register_dialect(context)
    chlo.register_dialect(context)
    module = ir.Module.parse(text, context)
    assert module.operation.verify()
    return module


def run(text, *arrays):
    """Calls the module from a `main` with fixed sizes."""
    module = parse(text)
    called = module.body.operations[0].type
    fixed = [type_text(TensorType(x.dtype, x.shape)) for x in arrays]
    results = ", ".join(map(str, called.results))
    lines = [f"func.func public @main({', '.join(f'%a{at}: {x}' for at, x in enumerate(fixed))}) -> ({results}) {{"]
    lines += [f"%b{at} = stablehlo.convert %a{at} : ({x}) -> {called.inputs[at]}" for at, x in enumerate(fixed)]
    names = ", ".join(f"%r{at}" for at in range(len(called.results)))
    lines += [f"{names} = func.call @inner({', '.join(f'%b{at}' for at in range(len(fixed)))}) : {called}"]
    lines += [f"func.return {names} : {results}", "}", "func.func private @inner"]
    refined = _jax.mlir.refine_polymorphic_shapes(text.replace("func.func public @main", "\n".join(lines)).encode())
    client = find_device("XLA_CPU:0")._client
    outputs = client.compile(refined, [])(list(map(client.put, arrays)))
    return [client.get(Handle(None, (), x)) for x in outputs]


def module_of(function, *arrays):
    """The first axis of every argument is one open size."""
    types = [TensorType(x.dtype, (sizes.symbol("n"), *x.shape[1:])) for x in arrays]
    return write_module(optimize_for_stablehlo(trace(function, types, arrays)))


ROWS = np.array([4, 0, 4, 2, 1])
OPEN_SIZES = {
    "views": lambda x, i: [p.reshape(p.transpose(x, [1, 0]), [x.size]), x[::-1], x[::2, 1:], p.concat([x, x])],
    "padding": lambda x, i: [p.pad(x, [1, 0], [0, 2], 7, [1, 0]), p.pad(x, [x.shape[0] // 2, 0], [0, 0])],
    "sizes": lambda x, i: [p.from_sizes([(2 - x.shape[0]) // 2, sizes.minimum(x.size, 9)], I64), p.iota(x.size)],
    "reductions": lambda x, i: [p.reduce_sum(x, 0), p.dot(p.transpose(x, [1, 0]), x), p.argsort(x[:, 0])],
    "scans": lambda x, i: [p.scan(x, "add", 0), p.scan(x, "max", 1)],
    "windows": lambda x, i: [
        p.reduce_window(x, "max", [1, 2], [1, 1]),
        p.conv(x[:, :, None], p.constant(normal(2, 1, 4)), [1]),
    ],
    "indices": lambda x, i: [p.gather(x, i), p.gather(x, i, axis=1), p.scatter(x, -x, i), p.exp(x) * x[:1]],
    "a loop": lambda x, i: p.for_loop(x.shape[0], lambda at, y: [p.update_slice(y[0], x[at][None] * 2, [at, 0])], [x]),
    "a loop over columns": lambda x, i: p.for_loop(3, lambda at, y: [y[0] + x[::2, at]], [x[::2, 0]]),
    "a branch": lambda x, i: p.case(i[1], [lambda: [x + 1], lambda: [-x]]),
}


@pytest.mark.parametrize("name", OPEN_SIZES)
def test_open_sizes_are_dynamic_dimensions(name):
    arrays = normal(5, 3), ROWS
    module = module_of(OPEN_SIZES[name], *arrays)
    assert "tensor<?x3xf32>" in module.text
    results = run(module.text, *arrays)
    assert not module.failures or module.check(results.pop())
    for got, want in zip(results, OPEN_SIZES[name](*map(p.constant, arrays)), strict=True):
        np.testing.assert_allclose(got, want.array, 1e-5, 1e-5, strict=True)


def test_control_flow_that_changes_a_size_verifies():
    def grow(x):
        (y,) = p.while_loop(lambda state: p.reduce_sum(state[0]) < 9, lambda state: [p.concat([*state, x])], [x[:1]])
        return p.case(y[0] > 0, [lambda: [y[:1]], lambda: [y]])

    assert "stablehlo.while" in str(parse(module_of(grow, np.ones(2, F32)).text))


def test_the_first_failure_is_the_status():
    def checked(i):
        p.check_indices(i, 3, "row")
        p.check_indices(i, 2, "column")
        return [i]

    module = module_of(checked, ROWS)
    with pytest.raises(errors.InvalidArgumentError, match=r"row 4 is not in \[0, 3\)"):
        module.check(run(module.text, ROWS)[-1])


def test_a_nodes_name_stays_text():
    function = trace(lambda x: [-x], [TensorType(F32, ())], name='a"b')
    (op,) = walk(function.body)
    op.location = Location('é") evil\n\\', "Neg")
    module = parse(write_module(function).text)
    negation = module.body.operations[0].body.blocks[0].operations[0]
    assert negation.location.name_str == op.location.node


@pytest.mark.parametrize(("tf32", "precision"), [(False, "HIGHEST"), (True, "DEFAULT")])
def test_float32_is_float32_unless_asked(tf32, precision):
    function = trace(lambda x: [p.dot(x, x)], [TensorType(F32, (2, 2))])
    assert set(re.findall(r"precision (\w+)", write_module(function, tf32=tf32).text)) == {precision}


def export(model, folder, *options):
    assert main(["export", str(model), "--to", "stablehlo", "--output", str(folder / "m.mlir"), *options]) == 0
    return (folder / "m.mlir").read_text()


@pytest.mark.parametrize(("options", "rows"), [([], "?"), (["--shape", "x=3,160"], "3")])
def test_the_command_writes_a_model_with_its_weights_and_locations(dense, tmp_path, options, rows):
    text = export(dense, tmp_path, *options)
    assert f'tensor<{rows}x160xf32> {{tensorkiln.name = "x"}}' in text
    assert re.search(r'stablehlo.dot_general.* loc\(".*matmul"\("MatMul"\)\)', text)
    np.testing.assert_allclose(run(text, dense_input(3))[0], dense_answer(dense_input(3)), atol=2e-5)


def test_a_written_variable_goes_in_and_comes_out(dense, tmp_path):
    bias = dense_weights()[1]
    results = run(export(dense, tmp_path, "--signature", "shift"), np.array(2, F32), bias)
    np.testing.assert_array_equal(results, [bias + 2] * 2)
