"""A quantised graph, compiled ahead of time for CPUs with and without dot products."""

from pathlib import Path

import numpy as np
import pytest
from native import normal
from oracle import build_graph
from quantized_graphs import network

from tensorkiln.codegen.targets import named_target
from tensorkiln.export.c.cpus import needed_targets

PROGRAM = """
  M m;
  FILE* file = fopen("image", "rb");
  CHECK(fread(m.arg0_data(), 4, size_t(m.arg0_count()), file) == size_t(m.arg0_count()));
  fclose(file);
  CHECK(m.Run());
  file = fopen("result", "wb");
  fwrite(m.result_data(0), 1, size_t(m.result_size(0)), file);
  fclose(file);
  M_instance* instance = M_create();
  printf("%s", M_cpu(instance));
  M_destroy(instance);
"""
CPUS = {
    "x86_64": {"core2duo": "x86-64", "Haswell": "haswell"},
    "aarch64": {"cortex-a53": "aarch64", "max": "neoverse-n1"},
}


def compile_network(shop, *options):
    """Writes the object and the program's input, and returns TensorFlow's answer."""
    image = normal(1, 8, 8, 16) * 3
    built = build_graph(lambda x: network(x)[0], image, shapes="fixed")
    image.tofile("image")
    shop.compile(built.save("graph.pb"), "--feed", "x0", "--fetch", built.fetches[0], *options, cpu=None)
    return built.run_in_tensorflow()[0].ravel()


@pytest.mark.parametrize("machine", CPUS)
def test_each_cpu_gets_its_integer_kernels(shop, machine):
    compiler = shop.cross_compiler(machine)
    shop.need(f"qemu-{machine}", compiler)
    expected = compile_network(shop, "--target-triple", f"{machine}-linux-gnu")
    assert (b"cascadelake" in Path("m.o").read_bytes()) == (machine == "x86_64")
    shop.build(PROGRAM, compiler=compiler, flags=["-static"])
    for cpu, row in CPUS[machine].items():
        assert shop.execute(f"qemu-{machine}", "-cpu", cpu, "./a.out") == row
        np.testing.assert_array_equal(np.fromfile("result", np.float32), expected)


def test_this_cpu_gets_its_best_integer_kernels(shop):
    expected = compile_network(shop, "--threads", "2")
    shop.build(PROGRAM)
    assert shop.execute("./a.out") == needed_targets([named_target("native")], is_quantized=True)[0].name
    np.testing.assert_array_equal(np.fromfile("result", np.float32), expected)
