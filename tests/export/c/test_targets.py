"""One model with every kind of kernel, compared with TensorFlow wherever its object file can run."""

import platform
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tensorkiln as tk
from tensorkiln.codegen.targets import named_target
from tensorkiln.export.c.cpus import needed_targets

BATCHES = (1, 5)
PROGRAM = """
  M m;
  for (int batch : {1, 5}) {
    CHECK(m.Resize(batch));
    FILE* file = fopen("image", "rb");
    CHECK(fread(m.arg0_data(), 4, size_t(m.arg0_count()), file) == size_t(m.arg0_count()));
    fclose(file);
    CHECK(m.Run());
    for (int at = 0; at < m.num_results(); ++at) {
      file = fopen((m.GetResultName(at) + std::to_string(batch)).c_str(), "wb");
      fwrite(m.result_data(size_t(at)), 1, size_t(m.result_size(at)), file);
      fclose(file);
    }
  }
  volatile float tiny = 1e-38f;
  CHECK(tiny / 16 != 0);  // denormals are flushed only during a run
  M_instance* instance = M_create();
  printf("%s", M_cpu(instance));
  M_destroy(instance);
"""
ROWS = {"core2duo": "x86-64", "SandyBridge": "x86-64", "Haswell": "haswell"}


class Sample:
    def __init__(self, folder):
        rng = np.random.default_rng(0)
        shapes = [(3, 3, 3, 32), (3, 3, 32, 32), (3, 3, 32, 1), (32, 4099)]
        module = tf.Module()
        module.weights = first, second, depthwise, dense = [
            tf.Variable(rng.standard_normal(shape, np.float32) / 8) for shape in shapes
        ]

        @tf.function(input_signature=[tf.TensorSpec([None, 12, 12, 3], name="image")], autograph=False)
        def serve(image):
            x = tf.nn.conv2d(tf.nn.relu(tf.nn.conv2d(image, first, 1, "SAME")), second, 1, "SAME")
            x = tf.nn.max_pool2d(tf.nn.depthwise_conv2d(tf.tanh(x), depthwise, [1] * 4, "SAME"), 2, 2, "VALID")
            logits = tf.reduce_mean(x, [1, 2]) @ dense
            pixels = tf.reshape(image[:, 0], [-1, 36])
            _, grown = tf.while_loop(
                lambda i, _: i < 3,
                lambda i, rows: (i + 1, tf.concat([rows, tf.math.erf(rows)], 1)),
                (0, pixels),
                (tf.TensorShape([]), tf.TensorShape([None, None])),
            )
            return {
                "probabilities": tf.nn.softmax(logits),
                "order": tf.math.top_k(pixels, 5).indices,
                "grown": grown,
                "positive": tf.boolean_mask(pixels, pixels > 0),
                "halves": tf.cast(pixels, tf.float16) * 3,
                "doubles": tf.sin(tf.cast(pixels, tf.float64)),
                "integers": tf.cast(pixels * 1000, tf.int64) // 7,
                "flushed": tf.abs(pixels) * 1e-30 / (tf.abs(pixels) + 1e12) > 0,
            }

        self.folder, self.image = folder, rng.standard_normal((5, 12, 12, 3), np.float32)
        tf.saved_model.save(module, str(folder / "model"), signatures=serve)
        self.answers = {batch: serve(self.image[:batch]) for batch in BATCHES}
        self.weight_bytes = 4 * 32 * 4099

    def compile(self, name, **options):
        """Puts m.h and m.o in the working folder."""
        if not (self.folder / name).exists():
            tk.compile_aot(self.folder / "model", "M", self.folder / name / "m", threads=2, **options)
        shutil.copytree(self.folder / name, ".", dirs_exist_ok=True)
        self.image.tofile("image")

    def check(self, but=None):
        for batch, answers in self.answers.items():
            for name, answer in answers.items():
                want, file = answer.numpy(), Path(f"{name}{batch}")
                found = np.fromfile(file, want.dtype).reshape(want.shape)
                file.unlink()
                if name == but:
                    continue
                np.testing.assert_allclose(found, want, rtol=1e-4 * (want.dtype.kind == "f"), atol=1e-6, err_msg=name)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return Sample(tmp_path_factory.mktemp("sample"))


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_best_code_for_this_cpu_matches_tensorflow(shop, sample, compiler):
    sample.compile("default")
    assert shop.run(PROGRAM, compiler=compiler) == needed_targets([named_target("native")], is_quantized=False)[0].name
    sample.check()


def test_an_older_cpu_gets_older_code(shop, sample):
    shop.need("qemu-x86_64")
    sample.compile("default" if platform.machine() == "x86_64" else "x86", target_triple="x86_64-pc-linux")
    shop.build(PROGRAM, compiler=shop.cross_compiler("x86_64"), flags=["-static"])
    for cpu, row in ROWS.items():
        assert shop.execute("qemu-x86_64", "-cpu", cpu, "./a.out") == row
        sample.check()


def test_a_cpu_that_is_too_old_is_an_error(shop, dense):
    shop.need("qemu-x86_64")
    shop.compile(dense, cpu="skylake-avx512")
    shop.build(
        'M m; CHECK(!m.Run()); SAYS(m, "skylake-avx512");', compiler=shop.cross_compiler("x86_64"), flags=["-static"]
    )
    shop.execute("qemu-x86_64", "-cpu", "Haswell", "./a.out")


def test_aarch64_matches_tensorflow(shop, sample):
    shop.need("qemu-aarch64", shop.cross_compiler("aarch64"))
    sample.compile("aarch64", target_triple="aarch64-linux-gnu")
    shop.build(PROGRAM, compiler=shop.cross_compiler("aarch64"), flags=["-static"])
    assert shop.execute("qemu-aarch64", "./a.out") == "aarch64"
    sample.check()


def test_valgrind_finds_nothing(shop, sample):
    sample.compile("default")
    shop.build(PROGRAM)
    leaks = ["--leak-check=full", "--show-leak-kinds=all", "--errors-for-leak-kinds=all"]
    shop.execute("valgrind", "--quiet", "--error-exitcode=1", *leaks, "./a.out")
    sample.check(but="flushed")  # valgrind's CPU cannot flush denormals


def test_only_the_c_library_is_needed_and_only_the_interface_is_exported(shop, sample):
    sample.compile("default")
    shop.execute("gcc", "-shared", "-nostdlib", "-Wl,--no-undefined,--fatal-warnings", "m.o", "-lm", "-lpthread", "-lc")
    exported = set(shop.execute("nm", "--extern-only", "--defined-only", "--format=just-symbols", "m.o").split())
    assert exported == set(re.findall(r'\b(M_\w+)[("]', Path("m.h").read_text()))


def test_all_cpus_share_the_weights(shop, sample):
    sample.compile("default")
    symbols = [line.split() for line in shop.execute("nm", "--print-size", "m.o").splitlines()]
    weights = sum(int(symbol[1], 16) for symbol in symbols if symbol[-1].startswith("tk.weights"))
    assert sample.weight_bytes < weights < 2 * sample.weight_bytes
