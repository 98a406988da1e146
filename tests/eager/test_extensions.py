"""Composite ops, host ops and graph optimisers, by call and by entry point."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorkiln as tk
from tensorkiln.extensions import composite_op, graph_optimizer, host_op, unregister
from tensorkiln.ops.core import extensions
from tensorkiln.ops.core.registry import CUSTOM_OPS
from tensorkiln.passes.graph.pipeline import NEEDED_PASSES, OPTIONAL_PASSES

EXAMPLES = Path(__file__).parents[2] / "examples" / "extensions"
SNAKE = ("Snake", ["x: T"], ["y: T"], ["T: {float, half} = DT_FLOAT", "frequency: float = 1"])
X = np.array([1, 2], np.float32)


@pytest.fixture(autouse=True)
def no_extension_outlives_its_test():
    yield
    for name in [*CUSTOM_OPS, *extensions.OPTIMIZERS]:
        unregister(name)


def run_snake():
    model = tk.load(EXAMPLES / "snake.pbtxt")
    return model.run("y", {"x": X}).tolist(), model.stats.compilations


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("composite_op", "values: [0.    0.854 1.413]\nslopes: [1.    1.909 0.243]\n"),
        ("host_op", "interquartile ranges: [ 2. 20.]\n"),
        ("graph_optimizer", "rewriting normalise/RealDiv\nnormalised: [0.  0.2 1. ]\n"),
    ],
)
def test_the_examples_work(example, printed, capsys):
    runpy.run_path(str(EXAMPLES / f"{example}.py"))
    assert capsys.readouterr().out == printed


def test_cached_code_follows_the_definition():
    for offset, compilations in [(1, 1), (1, 0), (2, 1)]:
        composite_op(*SNAKE)(lambda x, frequency, offset=offset: x * frequency + offset)
        assert run_snake() == ([2 + offset, 4 + offset], compilations)
        assert tk.raw_ops.Snake(x=X).numpy().tolist() == [1 + offset, 2 + offset]
        unregister("Snake")
    with pytest.raises(tk.errors.UnimplementedError, match="Snake"):
        run_snake()
    host_op(*SNAKE)(lambda x, **attrs: x - attrs["frequency"])
    assert run_snake()[0] == [-1, 0]


def test_a_host_op_takes_lists_and_gives_several_outputs():
    @host_op("Describe", ["parts: N * int32"], ["text: string", "sums: N * int64"], ["N: int >= 1", "glue: string='+'"])
    def describe(parts, *, glue):
        return glue.join(str(part.size) for part in parts), [part.sum() for part in parts]

    text, sums = tk.function(lambda a: tk.raw_ops.Describe(parts=[a, a[:1] * 5]))(tk.constant([1, 2]))
    assert (text.numpy(), list(map(int, sums))) == (b"2+1", [3, 5])


@pytest.mark.parametrize("define", [composite_op, host_op])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: {}["key"], r"test_extensions.*which defines Snake, raised KeyError"),
        (lambda x: None, "which defines Snake, must give"),
        (lambda x: "text", "must hold numbers"),
    ],
)
def test_a_broken_op_is_named_with_its_node(define, body, message):
    define(*SNAKE)(body)
    with pytest.raises(tk.errors.InvalidArgumentError, match=rf"node 'y' \(Snake\).*{message}"):
        run_snake()


def test_a_kernel_cannot_change_its_input():
    host_op(*SNAKE)(lambda x: np.negative(x, out=x))
    with pytest.raises(tk.errors.InvalidArgumentError, match="read-only"):
        run_snake()


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (("Relu", ["x: float"], ["y: float"]), "built in"),
        (("snake", [], []), "not an op's name"),
        (("New",), "give its inputs and outputs"),
        (("New", "x: float", []), "lists of strings"),
        (("New", ["x: T"], []), "add 'T: type' to attrs"),
        (("New", ["x"], []), "does not declare an input"),
        (("New", [], [], ["n: int = 'a'"]), "must be of the kind int"),
    ],
)
def test_a_bad_declaration_is_refused(declaration, message):
    with pytest.raises(tk.errors.Error, match=message):
        composite_op(*declaration)


def doubling(graph, preserve):
    for node in graph.nodes:
        if node.name in preserve:
            graph.replace(node, lambda x, *_: x * 2, node.inputs)
    return graph


def test_an_optimiser_is_not_bypassed_by_the_cache_nor_remembered_by_it(tmp_path):
    path = tmp_path / "negate.pbtxt"
    path.write_text((EXAMPLES / "snake.pbtxt").read_text().replace("Snake", "Neg"))
    assert tk.load(path).run("y", {"x": X}).tolist() == [-1, -2]
    graph_optimizer("GPU", name="elsewhere")(doubling)
    assert tk.load(path).run("y", {"x": X}).tolist() == [-1, -2]
    graph_optimizer("CPU", name="here")(doubling)
    assert tk.load(path).run("y", {"x": X}).tolist() == [2, 4]
    unregister("here")
    unregister("elsewhere")
    assert tk.load(path).run("y", {"x": X}).tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (lambda graph, _: doubling(graph, _) and 1 / 0, "ZeroDivisionError"),
        (lambda graph, _: None, "must return the graph"),
        (lambda graph, _: graph.remove(graph.nodes[-1]) or graph, "dropped the preserved node 'lambda/Abs'"),
        (lambda graph, _: graph.remove(graph.nodes[0]) or graph, "not defined before it"),
        (lambda graph, _: graph.replace(graph.nodes[0], lambda x: x > 0) or graph, "is bool but must be float32"),
    ],
)
def test_a_broken_optimiser_is_named_and_the_others_go_on(broken, message):
    graph_optimizer(name="broken")(broken)
    graph_optimizer()(doubling)
    with pytest.warns(RuntimeWarning, match=f"'broken' is left out.*{message}"):
        assert tk.function(lambda x: abs(-x))(X).numpy().tolist() == [-2, -4]


@pytest.mark.parametrize(("disabled", "count"), [((), 1), (["share_ops"], 2)])
def test_an_optimiser_can_switch_a_pass_off_and_remove_an_assertion(disabled, count):
    seen = []

    @graph_optimizer(disable=disabled)
    def strip(graph, preserve):
        seen.extend(node.op for node in graph.nodes)
        graph.remove(next(node for node in graph.nodes if node.op == "Assert"))
        return graph

    f = tk.function(lambda x: tk.raw_ops.Assert(condition=x[0] < 0, data=[x]) or -x * -x)
    assert (f(X).numpy().tolist(), seen.count("Neg")) == ([1, 4], count)


def test_each_pass_over_graphs_can_be_switched_off_or_says_why_not(tmp_path, monkeypatch):
    def stages(folder):
        monkeypatch.setenv("TENSORKILN_DUMP_DIR", str(folder))
        monkeypatch.setenv("TENSORKILN_COMPILE", "0")
        assert tk.function(tk.grad(lambda x: tk.cond(tk.constant(True), lambda: x * x, lambda: x)))(X).numpy()[1] == 4
        return {re.sub(r"_\d+$", "", path.suffixes[-2][1:]) for path in folder.iterdir()} - {"form_clusters"}

    assert stages(tmp_path / "all") == OPTIONAL_PASSES | NEEDED_PASSES.keys()
    graph_optimizer(disable=OPTIONAL_PASSES)(lambda graph, _: graph)
    assert stages(tmp_path / "fewest") == NEEDED_PASSES.keys()
    for stage, reason in [*NEEDED_PASSES.items(), ("remapping", "no pass")]:
        with pytest.raises(tk.errors.InvalidArgumentError, match=f"'{stage}' cannot be switched off, because {reason}"):
            graph_optimizer(disable=[stage])


def test_entry_points_are_found_and_a_broken_one_is_named(tmp_path):
    (tmp_path / "snakes.py").write_text(f"""import tensorkiln as tk
tk.extensions.composite_op(*{SNAKE})(lambda x: x + 1)
def register():
    tk.extensions.graph_optimizer()(lambda graph, preserve: print(len(graph.nodes), "nodes") or graph)
""")
    (information := tmp_path / "snakes-1.0.dist-info").mkdir()
    (information / "METADATA").write_text("Metadata-Version: 2.1\nName: snakes\nVersion: 1.0\n")
    entries = "[tensorkiln.ops]\nadder = no_adder\nsnake = snakes\n[tensorkiln.optimizers]\ncount = snakes:register\n"
    (information / "entry_points.txt").write_text(entries)
    code = f"import tensorkiln as tk; print(tk.load({str(EXAMPLES / 'snake.pbtxt')!r}).run('y', {{'x': 1}}))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout == "2 nodes\n2.0\n"
    assert "the plug-in 'adder' (no_adder) failed to load" in done.stderr
