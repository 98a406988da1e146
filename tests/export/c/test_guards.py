"""An object holds code for each side of a guard, or says why it has none."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
FILL = "for (int at = 0; at < m.arg{0}_count(); ++at) {{ m.arg{0}_data()[at] = float(at + 1); }}"


def placeholder(name, *shape, dtype=tf.float32):
    return v1.placeholder(dtype, shape, name)


def test_each_way_to_broadcast_has_code(shop):
    shop.compile(shop.graph(lambda: tf.add(placeholder("a", None), placeholder("b", None), "sum")))
    shop.run(f"""
      M m;
      const int pairs[][2] = {{{{5, 5}}, {{1, 5}}, {{5, 1}}, {{1, 1}}, {{5, 5}}}};
      for (auto& pair : pairs) {{
        CHECK(m.Resize(pair[0], pair[1]));
        {FILL.format(0)} {FILL.format(1)}
        CHECK(m.Run() && m.result0_count() == (pair[0] > 1 ? pair[0] : pair[1]));
        CHECK(m.result0(size_t(m.result0_count() - 1)) == float(pair[0] + pair[1]));
      }}
      CHECK(!m.Resize(2, 3)); SAYS(m, "a_0 = 2, b_0 = 3"); SAYS(m, "b_0 == a_0");
      CHECK(m.Run() && m.result0(4) == 10);
    """)


def test_a_size_is_found_that_the_model_needs(shop):
    def build():
        x = placeholder("x", None, None)
        tf.identity((x + np.arange(37, dtype=np.float32)) @ np.ones((37, 1), np.float32), "y")

    shop.compile(shop.graph(build))
    shop.run(f"""
      M m;
      CHECK(m.Resize(3, 37)); {FILL.format(0)} CHECK(m.Run() && m.result0(0, 0) == 37 * 37);
      CHECK(m.Resize(3, 1)); {FILL.format(0)} CHECK(m.Run() && m.result0(0, 0) == 37 * 19);
      CHECK(!m.Resize(3, 36)); SAYS(m, "x_1 == 37");
    """)


def test_a_requirement_fails_in_resize_with_its_node(shop):
    shop.compile(shop.graph(lambda: tf.split(placeholder("x", None), 3, name="thirds")), "--fetch", "thirds:2")
    shop.run(f"""
      M m;
      CHECK(!m.Run()); SAYS(m, "node 'thirds'");
      CHECK(!m.Resize(7)); SAYS(m, "node 'thirds'"); SAYS(m, "7");
      CHECK(m.Resize(6)); {FILL.format(0)} CHECK(m.Run() && m.result0_count() == 2 && m.result0(1) == 6);
    """)


def test_a_hash_of_a_size_wraps_around_and_a_size_that_overflows_is_refused(shop):
    def build():
        count = tf.shape(placeholder("x", None, 0))[0]
        tf.stack([tf.gather(tf.range(11), count * 1103515245 % 11), count * 4096 // 2], name="y")

    shop.compile(shop.graph(build), "--fetch", "y:0")
    shop.run(f"""
      M m;
      CHECK(m.Resize(3) && m.Run() && m.result0(0) == {(3 * 1103515245 - 2**32) % 11} && m.result0(1) == 6144);
      CHECK(!m.Resize(1 << 19)); SAYS(m, "overflow");
    """)


def test_a_batch_of_one_that_is_squeezed_away_keeps_its_axis(shop):
    shop.compile(shop.graph(lambda: tf.squeeze(-placeholder("x", None, 1, 3))))
    shop.run(f"""
      M m;
      for (int n : {{1, 4}}) {{
        CHECK(m.Resize(n)); {FILL.format(0)}
        CHECK(m.Run() && m.result_shape(0)[0] == n && m.result0(size_t(n - 1), 2) == float(-3 * n));
      }}
    """)


def test_data_chooses_among_the_versions(shop):
    shop.compile(shop.graph(lambda: tf.reshape(placeholder("x", 12), placeholder("shape", 2, dtype=tf.int32), "y")))
    shop.run(f"""
      M m; {FILL.format(0)}
      const int shapes[][2] = {{{{3, 4}}, {{-1, 4}}, {{3, -1}}}};
      for (auto& shape : shapes) {{
        m.set_arg_shape_2_data(shape);
        CHECK(m.Run() && m.result_shape(0)[0] == 3 && m.result_shape(0)[1] == 4 && m.result0(2, 1) == 10);
      }}
      const int wrong[] = {{5, 5}};
      m.set_arg1_data(wrong);
      CHECK(!m.Run()); SAYS(m, "node 'y'");
    """)


def test_what_is_needed_by_value_is_named(shop):
    model = shop.graph(lambda: tf.signal.fft(placeholder("x", None, dtype=tf.complex64), "fft"))
    message = shop.refusal("compile", model, "--cpp-class", "M", "--output-prefix", "m")
    assert "node 'fft'" in message
    assert "x_0" in message
    assert "--shape" in message

    model = shop.graph(lambda: tf.reduce_sum(placeholder("x", 2, 3), placeholder("axis", dtype=tf.int32), name="sum"))
    assert "--constant" in shop.compile(model).err
    shop.run(f"M m; {FILL.format(0)} m.arg_axis() = 0; CHECK(!m.Run()); SAYS(m, \"node 'sum'\");")
    assert "warning" not in shop.compile(model, "--constant", "axis=0").err
    shop.run(f"M m; {FILL.format(0)} CHECK(M::kNumArgs == 1 && m.Run() && m.result0(2) == 9);")
