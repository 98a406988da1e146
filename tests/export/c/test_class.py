"""The C++ class and the C functions, as programs use them."""

import sys

import numpy as np
import pytest
import tensorflow as tf
from saved_models import dense_answer, save_graph, signature

import tensorkiln as tk

v1 = tf.compat.v1
COUNTING = """
static int allocations, refusing;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
void *malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return ++allocations, __libc_calloc(count, size); }
void *aligned_alloc(size_t to, size_t size) { return ++allocations, refusing ? NULL : __libc_memalign(to, size); }
static int threads(void) {
  char line[256];
  int count = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "Threads: %d", &count);
  return fclose(status), count;
}
"""


def two_products(rows):
    x = v1.placeholder(tf.float32, [rows, 64], "x")
    ones = tf.constant(np.triu(np.ones((64, 64), np.float32)))
    tf.identity(tf.nn.relu(x @ ones) @ ones, "y")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_run_allocates_nothing_and_threads_are_as_asked(shop, threads):
    shop.compile(shop.graph(lambda: two_products(512)), "--threads", threads)
    body = f"""
      static float x[512][64], y[512][64];
      const void *args[] = {{x}};
      void *results[] = {{y}};
      M_instance *m = M_create();
      CHECK(threads() == {threads});
      x[511][0] = 1;
      allocations = 0;
      CHECK(M_run(m, args, results) == 0 && M_run(m, args, results) == 0);
      CHECK(allocations == 0 && y[511][63] == 64 && !*M_error(m));
      CHECK(M_arg_bytes(m, 0) == sizeof x && M_result_shape(m, 0)[1] == 64 && !M_result_shape(m, 1));
      args[0] = NULL;
      CHECK(M_run(m, args, results) && !strcmp(M_error(m), "argument 0 has no buffer"));
      CHECK(M_run(m, NULL, results) && strstr(M_error(m), "null"));
      M_destroy(m);
    """
    shop.run(body, compiler="gcc", flags=["-std=c99"], preamble=COUNTING)


def test_a_refused_allocation_is_an_error_that_passes(shop):
    shop.compile(shop.graph(lambda: two_products(None)))
    body = """
      static float x[512][64], y[512][64];
      const void *args[] = {x};
      void *results[] = {y};
      const int64_t many[] = {512};
      M_instance *m = M_create();
      refusing = threads();
      CHECK(!M_create() && M_run(NULL, args, results) && strstr(M_error(NULL), "memory"));
      CHECK(M_resize(m, many) && strstr(M_error(m), "node '") && strstr(M_error(m), "not enough memory"));
      CHECK(M_arg_shape(m, 0)[0] == 1 && M_run(m, args, results) == 0);
      refusing = 0;
      CHECK(M_resize(m, many) == 0);
      allocations = 0;
      CHECK(M_run(m, args, results) == 0 && allocations == 0);
      M_destroy(m);
      M_destroy(NULL);
    """
    shop.run(body, compiler="gcc", preamble=COUNTING)


def test_instances_are_independent_and_survive_fork(shop):
    shop.compile(shop.graph(lambda: two_products(512)), "--threads", 2)
    preamble = """
      #include <sys/wait.h>
      #include <unistd.h>
      #include <thread>
      void Work(M* m, float value) {
        for (int round = 0; round < 50; ++round) {
          memset(m->arg0_data(), 0, size_t(m->arg0_size()));
          m->arg0(511, 0) = value;
          CHECK(m->Run() && m->result0(511, 63) == 64 * value);
        }
      }
    """
    body = """
      M *first = new M, second;
      std::thread other(Work, first, 1.0f);
      Work(&second, 2);
      other.join();
      usleep(50000);
      int status = 1;
      if (fork() == 0) Work(first, 3), delete first, _exit(0);
      CHECK(wait(&status) > 0 && status == 0);
      delete first;
    """
    shop.run(body, preamble=preamble)


def test_failures_name_the_node_and_leave_the_instance_usable(shop):
    def build():
        index, count = v1.placeholder(tf.int32, [], "index"), v1.placeholder(tf.int64, [], "count")
        with tf.control_dependencies([tf.raw_ops.Assert(condition=count > 0, data=["100%s {} sure"], name="positive")]):
            tf.gather([10.0, 20.0], index, name="pick")
            tf.fill([count], 7.0, name="sevens")

    shop.compile(shop.graph(build), "--fetch", "pick", "--fetch", "sevens")
    shop.run("""
      M m;
      m.arg_index() = 2, m.arg_count() = 3;
      CHECK(!m.Run()); SAYS(m, "node 'pick'");
      m.arg_index() = 1, m.arg_count() = 0;
      CHECK(!m.Run()); SAYS(m, "node 'positive'"); SAYS(m, "100%s {} sure");
      m.arg_count() = int64_t(1) << 50;
      CHECK(!m.Run()); SAYS(m, "node 'sevens'"); SAYS(m, "not enough memory");
      CHECK(m.result_sevens_count() == 0);
      m.arg_count() = 1000;
      CHECK(m.Run() && m.error_msg().empty());
      CHECK(m.result_pick() == 20 && m.result_sevens_count() == 1000 && m.result_sevens(999) == 7);
    """)


def test_resize_moves_only_what_is_the_objects_own(shop, dense):
    shop.compile(dense)
    body = """
      M m, borrower(M::AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY);
      CHECK(m.arg0_size() == 640 && m.Resize(7) && m.arg0_count() == 7 * 160 && m.result0_size() == 7 * 512);
      for (int at = 0; at < m.arg0_count(); ++at) m.arg0_data()[at] = 1;
      CHECK(!m.Resize(-1)); SAYS(m, "is -1");
      CHECK(!m.Resize(INT64_MAX)); SAYS(m, "not enough memory");
      CHECK(!m.Resize(int64_t(1) << 37)); SAYS(m, "not enough memory");
      CHECK(m.arg_shape(0)[0] == 7 && m.Run());
      CHECK(!borrower.arg0_data() && !borrower.Run()); SAYS(borrower, "argument 0 has no buffer");
      borrower.set_arg_x_data(m.arg0_data() + 1);
      CHECK(borrower.Resize(6) && borrower.arg0_data() == m.arg0_data() + 1 && borrower.Run());
      for (size_t at = 0; at < 128; ++at) printf("%g %g ", m.result_y(6, at), borrower.result_y(5, at));
      CHECK(m.Resize(0) && m.Run() && m.result0_size() == 0);
    """
    found = np.array(shop.run(body, flags=["-std=c++11"]).split(), float).reshape(128, 2).T
    np.testing.assert_allclose(found, dense_answer(np.ones((2, 160), np.float32)), atol=1e-4)


def test_signatures_and_models_link_together_and_written_variables_last(shop, dense):
    shop.compile(dense, "--variable", "bias", name="serve", cpp_class="a::b_c")
    shop.compile(dense, "--signature", "shift", name="shift", cpp_class="::a_b::c")
    body = """
      a::b_c serve;
      a_b::c shift, other;
      const float start = shift.var_bias(3);
      CHECK(start != 0 && serve.var_bias(3) == start);
      shift.arg_by() = 64;
      CHECK(shift.Run() && shift.Run());
      CHECK(shift.var_bias(3) == start + 64 + 64 && shift.result_bias(3) == shift.var_bias(3));
      CHECK(other.var_bias(3) == start);
      serve.set_var_bias_data(shift.var_bias_data());
      memset(serve.arg0_data(), 0, 640);
      CHECK(serve.Run() && serve.result_y(0, 3) == shift.var_bias(3));
    """
    shop.run(body, ["serve", "shift"])


def test_a_failed_run_changes_no_variable(shop, tmp_path):
    def build():
        index, total = v1.placeholder(tf.int32, [], "index"), tf.Variable(1.0, name="total")
        with tf.control_dependencies([total.assign_add(1.0)]):
            return {"serving_default": signature({"index": index}, {"y": tf.gather([5.0], index)})}

    shop.compile(save_graph(tmp_path / "model", build))
    shop.run(
        "M m; m.arg0() = 1; CHECK(!m.Run() && m.var_total() == 1); m.arg0() = 0; CHECK(m.Run() && m.var_total() == 2);"
    )


def test_unseeded_ops_differ_in_each_run_instance_and_process(shop):
    def build():
        tf.identity(tf.random.uniform([], dtype=tf.float64), "unseeded")
        tf.identity(tf.random.uniform([], dtype=tf.float64, seed=5), "seeded")

    shop.compile(shop.graph(build), "--fetch", "unseeded", "--fetch", "seeded")
    body = """
      M m, other;
      CHECK(m.Run() && other.Run());
      printf("%a %a\\n%a %a\\n", m.result0(), m.result1(), other.result0(), other.result1());
      fflush(stdout);
      const pid_t child = fork();
      CHECK(m.Run() && (child == 0 || wait(NULL) == child));
      printf("%a %a\\n", m.result0(), m.result1());
    """
    printed = shop.run(body, preamble="#include <sys/wait.h>\n#include <unistd.h>") + shop.execute("./a.out")
    unseeded, seeded = zip(*map(str.split, printed.splitlines()), strict=True)
    assert len(set(unseeded)) == 8
    assert [len(set(seeded[at::4] + seeded[at + 1 :: 4])) for at in (0, 2)] == [1, 1]
    assert seeded[0] != seeded[2]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_names_stay_text_and_each_dtype_has_a_type(shop, tmp_path, compiler):
    keys = ["x", "x_data", "data", "a/b", "a_b", "a-b", "class", '*/ #error "\\\n??/ $name %s', "größe", "0", "_"]
    dtypes = [tf.bool, tf.uint8, tf.int64, tf.float16, tf.bfloat16, tf.complex64, tf.complex128, *[tf.float64] * 4]

    def build():
        inputs = {key: v1.placeholder(dtype, [None]) for key, dtype in zip(keys, dtypes, strict=True)}
        return {keys[7]: signature(inputs, {key: tf.reverse(x, [0]) for key, x in inputs.items()})}

    shapes = {key: ["t" if key != "x" else "*/ int"] for key in keys}
    tk.compile_aot(save_graph(tmp_path / "model", build), "M", "m", input_shapes=shapes, target_cpu="native")
    literals = ['"' + "".join(f"\\{byte:03o}" for byte in key.encode()) + '"' for key in sorted(keys)]
    body = "".join(
        f"CHECK(m.LookupArgIndex({x}) == {at} && m.LookupResultIndex({x}) == {at});" for at, x in enumerate(literals)
    )
    body = f"""
      M m; {body}
      CHECK(m.LookupArgIndex("y") == -1 && m.LookupArgIndex("") == -1 && !m.GetArgName(11) && m.Resize(2, 2));
      CHECK(m.arg_a_b_data() == m.arg_data(size_t(m.LookupArgIndex("a_b"))));
      m.arg_class(0) = std::complex<double>(1, 2);
      m.arg_x(1) = true;
      CHECK(m.Run() && m.result_class(1).imag() == 2 && m.result_x(0));
    """
    shop.run(body, compiler=compiler)


def test_a_shared_library_loads_and_needs_no_python(shop, dense):
    shop.need("cc")
    shop.compile(dense, "--shared")
    script = "import ctypes; m = ctypes.CDLL('./m.so'); m.M_create.restype = ctypes.c_void_p; assert m.M_create()"
    shop.execute(sys.executable, "-c", script)
    shop.run("M m; memset(m.arg0_data(), 0, 640); CHECK(m.Run());", objects=["m.so"], flags=["-Wl,-rpath,."])
