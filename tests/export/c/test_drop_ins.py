"""`tfcompile` and `aot_compile_cpu`."""

import os
from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf import text_format
from saved_models import dense_weights, save_dense
from tensorflow.compiler.tf2xla import tf2xla_pb2

from tensorkiln import protos

v1 = tf.compat.v1
FEED = 'feed { id { node_name: "x" } shape { dim { size: 2 } dim { size: 3 } } name: "in" type: DT_FLOAT }'
FETCH = 'fetch { id { node_name: "y" } name: "out" }'
SCALE = 'variable { node_name: "scale" shape {} type: DT_FLOAT readonly: true }'
CALLS = 'variable { node_name: "calls" name: "runs" shape {} type: DT_INT32 }'
TFCOMPILE = ["tfcompile", "--graph=graph.pb", "--config=config.pbtxt", "--cpp_class=foo::bar::M", "--target_cpu=native"]


def counted_product():
    scale, calls = tf.Variable(1.0, name="scale"), tf.Variable(0, name="calls")
    with tf.control_dependencies([calls.assign_add(1)]):
        tf.multiply(v1.placeholder(tf.float32, name="x"), scale, "y")


def test_the_config_has_tensorflows_fields():
    for name in ("TensorId", "Feed", "Fetch", "Variable", "Config"):
        ours, theirs = protos.message_class(name, "tensorflow.tf2xla"), getattr(tf2xla_pb2, name)
        found, wanted = ({(x.name, x.number, x.type) for x in each.DESCRIPTOR.fields} for each in (ours, theirs))
        assert found == wanted


def test_code_for_tfcompile_works(shop):
    shop.graph(counted_product)
    config = text_format.Parse(FEED + FETCH + SCALE + CALLS, tf2xla_pb2.Config())
    Path("config.pb").write_bytes(config.SerializeToString())
    flags = "--config config.pb --gen_name_to_index --gen_program_shape --entry_point entry"
    flags += " --xla_cpu_enable_fast_math=false --target_features=+avx2"
    flags += " --out_header=m.h --out_function_object=m.o --out_metadata_object=meta.o"
    warnings = shop.command(*TFCOMPILE, *flags.split()).err.splitlines()
    idle = ["--gen_program_shape", "--entry_point", "--xla_cpu_enable_fast_math", "--target_features"]
    assert [line.split()[:2] for line in warnings] == [["warning:", flag] for flag in idle]
    body = """
      using foo::bar::M;
      static_assert(M::kNumArgs == 3 && M::kNumResults == 2 && M::kNumVariables == 2, "");
      static_assert(!std::is_copy_constructible<M>::value, "");
      M m;
      const M& view = m;
      const int size = m.arg0_size(), count = m.result_out_count();
      CHECK(size == 24 && count == 6 && M::ArgSize(1) == 4 && m.arg_size(2) == 4 && m.result_size(1) == 4);
      CHECK(m.num_args() == 3 && m.num_variables() == 2 && m.HasNameIndices() && m.arg_in_data() == m.arg_data(0));
      CHECK(m.LookupArgIndex("in") == 0 && m.LookupVariableIndex("runs") == 2 && m.LookupResultIndex("out") == 0);
      CHECK(!strcmp(m.GetVariableName(0), "scale") && m.var_runs() == 0);
      const float scale = 3, x[] = {1, 2, 3, 4, 5, 6};
      memcpy(m.arg0_data(), x, sizeof x);
      m.set_var_scale_data(&scale);
      CHECK(m.Run() && view.result0(1, 2) == 18 && view.result_out_data()[0] == 3 && view.var_runs() == 1);

      M borrower(M::AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY);
      int32_t runs = 41;
      borrower.set_arg0_data(x);
      borrower.set_arg_data(1, &scale);
      borrower.set_var_runs_data(&runs);
      CHECK(borrower.Run() && runs == 42 && *static_cast<int32_t*>(borrower.result_data(1)) == 42);
    """
    shop.run(body, objects=["m.o", "meta.o"], flags=["-Wl,--fatal-warnings"])


def test_dump_fetch_nodes_needs_only_the_config(shop):
    Path("config.pbtxt").write_text(FETCH + 'fetch { id { node_name: "a" output_index: 1 } }')
    assert shop.command("tfcompile", "--config=config.pbtxt", "--dump_fetch_nodes").out == "a,y"
    assert os.listdir() == ["config.pbtxt"]


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (FEED, "no fetch"),
        (FEED + FETCH.replace('"y"', '"z"'), "no node 'z'"),
        (FEED + FETCH + FETCH, "duplicate fetch name: 'out'"),
        (FEED + FEED.replace('"in"', '"other"') + FETCH, "duplicate feed: 'x:0'"),
        (FEED.replace("DT_FLOAT", "DT_INT32") + FETCH, "'x:0' is int32, but it is float32"),
        (FEED.replace("shape", "shap") + FETCH, '"shap"'),
        (FEED + "fetch { }", "no tensor"),
        (FEED + FETCH + SCALE + CALLS.replace("shape", "readonly: true shape"), "'calls' is marked readonly"),
        (FEED + FETCH + SCALE.replace('"scale"', '"y"'), "not a variable"),
        (FEED + FETCH + SCALE.replace("{}", "{ dim { size: 2 } }"), "has the shape [], not [2]"),
        (FEED + FETCH + CALLS, "'scale' has no value"),
    ],
)
def test_a_bad_config_is_refused(shop, config, words):
    shop.graph(counted_product)
    Path("config.pbtxt").write_text(config)
    assert words in shop.refusal(*TFCOMPILE)


def test_aot_compile_cpu_writes_what_its_builds_expect(shop, dense, tmp_path):
    other = save_dense(tmp_path / "other", seed=1) / "variables" / "variables"
    flags = [
        "--dir",
        dense,
        "--tag_set",
        "serve",
        "--output_prefix",
        "out/m",
        "--cpp_class",
        "M",
        "--target_cpu=native",
    ]
    assert "no variable 'w'" in shop.refusal("aot_compile_cpu", *flags, "--variables_to_feed", "bias,w")
    assert "no signature 'no'" in shop.refusal("aot_compile_cpu", *flags, "--signature_def_key", "no")
    flags += ["--variables_to_feed", "all", "--multithreading", "True", "--checkpoint_path", other]
    assert shop.command("aot_compile_cpu", *flags) == ("", "")
    assert sorted(os.listdir("out")) == ["m.h", "m.o", "m_constants.o", "m_makefile.inc", "m_metadata.o"]
    body = f"""
      M m;
      CHECK(m.var_param_bias(0) == {float(dense_weights(seed=1)[1][0]).hex()}f && m.Resize(300));
      static float zeros[160 * 128], bias[128] = {{9}};
      m.set_var_param_kernel_data(zeros);
      m.set_var_param_bias_data(bias);
      memset(m.arg_feed_x_data(), 0, size_t(m.arg_feed_x_size()));
      CHECK(m.Run() && m.result_fetch_y(299, 0) == 9 && m.LookupResultIndex("fetch_y") == 0);
    """
    shop.run(body, ["out/m"], objects=["out/m.o", "out/m_metadata.o", "out/m_constants.o"])
    shop.execute(
        "make",
        "-f",
        "out/m_makefile.inc",
        "--eval",
        "check:; g++ $(INC) $(CXXFLAGS) -fsyntax-only -include m.h main.cc",
    )
