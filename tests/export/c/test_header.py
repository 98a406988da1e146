"""A header links only with an object file that has its interface and its format version."""

import subprocess

import numpy as np
import tensorflow as tf

from tensorkiln.export.c import header

PROGRAMS = {
    "gcc": """
      float x[4] = {1, 1, 1, 1}, y[4];
      const void *args[] = {x};
      void *results[] = {y};
      M_instance *m = M_create();
      CHECK(M_FORMAT_VERSION == 1 && M_run(m, args, results) == 0);
      printf("%g", (double)y[3]);
    """,
    "g++": 'M m; m.arg0(3) = 1; CHECK(m.Run()); printf("%g", double(m.result0(3)));',
}


def compile_scaling(shop, name, size=4, factor=2, dtype=tf.float32):
    def build():
        tf.multiply(tf.compat.v1.placeholder(dtype, [size], "x"), np.full(size, factor), "y")

    shop.compile(shop.graph(build, f"{name}.pb"), name=name)


def test_another_interface_or_format_does_not_link_and_other_weights_do(shop, monkeypatch):
    compile_scaling(shop, "m")
    compile_scaling(shop, "retrained", factor=3)
    compile_scaling(shop, "longer", size=5)
    compile_scaling(shop, "doubles", dtype=tf.float64)
    monkeypatch.setattr(header, "FORMAT_VERSION", 2)
    compile_scaling(shop, "newer")

    for compiler, source in (("gcc", "main.c"), ("g++", "main.cc")):
        assert shop.run(PROGRAMS[compiler], compiler=compiler, objects=["retrained.o"]) == "3"
        # Dropping unused code and data must not drop the check.
        shop.execute(compiler, "-O2", "-ffunction-sections", "-fdata-sections", "-c", source)
        for other in ("longer.o", "doubles.o", "newer.o"):
            command = [compiler, "-Wl,--gc-sections", "main.o", other, "-lm", "-pthread"]
            linked = subprocess.run(command, capture_output=True, text=True)
            assert linked.returncode != 0
            assert "M_create_for_header_v1_" in linked.stderr and "M_run_for_header_v1_" in linked.stderr
