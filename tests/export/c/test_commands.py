"""What `compile` and `compile_aot` refuse, what they write, and the examples."""

import os
import shlex
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from saved_models import save_graph, signature

import tensorkiln as tk

v1 = tf.compat.v1
EXAMPLES = Path(__file__).parents[3] / "examples"


def compiling(model, *options):
    return ["compile", model, "--cpp-class", "M", "--output-prefix", "m", *options]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--cpp-class", "a::::B"], "'a::::B' has an empty part"),
        (["--cpp-class", "a::"], "empty part"),
        (["--cpp-class", ""], "empty part"),
        (["--cpp-class", "a:B"], "':'"),
        (["--cpp-class", "a::2B"], "'2'"),
        (["--cpp-class", "Größe"], "'ö'"),
        (["--cpp-class", "new::B"], "keyword 'new'"),
        (["--cpp-class", "std::B"], "'std'"),
        (["--cpp-class", "Run"], "'Run' is that of one of its members"),
        (["--fetch", "nowhere"], "'nowhere'"),
        (["--feed", "nowhere"], "'nowhere'"),
        (["--fetch", "y", "--fetch", "y"], "duplicate fetch: 'y"),
        (["--feed", "x", "--feed", "x:0"], "duplicate feed: 'x"),
        (["--variable", "nothing"], "no variable 'nothing'"),
        (["--shape", "x=n,7"], "MatMul"),
        (["--target-cpu", "z80"], "'z80'"),
        (["--target-triple", "x86_64-apple-darwin"], "'x86_64-apple-darwin'"),
        (["--target-triple", "aarch64-linux-gnu", "--target-cpu", "haswell"], "'haswell'"),
        (["--threads", "0"], "threads is 0"),
        (["--output-prefix", "out/"], "names no file"),
        (["--output-prefix", "m.h/m"], "not a folder"),
        (["--output-prefix", "taken"], "'taken.o' is a folder"),
    ],
)
def test_bad_input_is_named_and_no_file_changes(shop, dense, options, words):
    Path("m.h").write_text("old")
    Path("taken.o").mkdir()
    assert words in shop.refusal(*compiling(dense, "--target-cpu", "native", *options))


def test_a_linker_that_is_missing_or_fails_changes_no_file(shop, dense, monkeypatch):
    for linker, words in (("no-such-cc", "install 'no-such-cc'"), ("false", "could not link")):
        monkeypatch.setenv("CC", linker)
        assert words in shop.refusal(*compiling(dense, "--shared", "--target-cpu", "native"))


def test_an_unknown_rank_needs_a_shape(shop):
    model = shop.graph(lambda: -v1.placeholder(tf.float32, None, "x"))
    assert "--shape x=" in shop.refusal(*compiling(model))
    shop.compile(model, "--shape", "x=n,2")
    assert "float32[n, 2]" in Path("m.h").read_text()


def test_the_advice_about_host_ops_works(shop, tmp_path):
    def build():
        text = v1.placeholder(tf.string, [None], "text")
        twice = tf.multiply(tf.strings.to_number(text, name="parse"), 2.0, "twice")
        return {"serving_default": signature({"text": text}, {"y": tf.strings.as_string(twice, name="show")})}

    model = save_graph(tmp_path / "model", build)
    message = shop.refusal(*compiling(model))
    assert "node 'parse' (StringToNumber)" in message
    assert "node 'show' (AsString)" in message
    advice = shlex.split(message.partition("To cut them off, give")[2])
    assert advice == ["--feed", "parse:0", "--fetch", "twice:0", "--shape", "parse:0=n"][: len(advice)]
    shop.compile(model, *advice, "--shape", "parse:0=n")
    shop.run("M m; m.arg_parse(0) = 4; CHECK(m.Run() && m.result_twice(0) == 8);")


def test_the_same_input_gives_the_same_bytes_with_no_compiler_at_hand(shop):
    model = EXAMPLES / "digits" / "model"
    Path("m.o").write_text("old")
    assert tk.compile_aot(model, "M", "m") == [Path("m.h"), Path("m.o")]
    arguments = compiling(model, "--output-prefix", "new/folder/other")
    shop.execute("env", "PATH=", "PYTHONHASHSEED=1", sys.executable, "-m", "tensorkiln", *arguments)
    for ending in (".h", ".o"):
        assert Path(f"m{ending}").read_bytes() == Path(f"new/folder/other{ending}").read_bytes()
    assert sorted(os.listdir()) == ["m.h", "m.o", "new"]


def test_python_names_tensors_shapes_and_constants(shop):
    def build():
        a, b, c = (v1.placeholder(tf.float32, None, name) for name in "abc")
        tf.subtract(a, b * c, "y")

    model, shapes = shop.graph(build), {"a:0": ["n"], "b": ["n"]}
    options = {"feeds": ["b", "a"], "fetches": ["y"], "target_cpu": "native"}
    with pytest.raises(tk.errors.InvalidArgumentError, match="no signature"):
        tk.compile_aot(model, "M", "m")
    with pytest.raises(tk.errors.InvalidArgumentError, match="'c'"):
        tk.compile_aot(model, "M", "m", input_shapes=shapes, **options)
    with pytest.raises(tk.errors.NotFoundError, match="no input 'z'"):
        tk.compile_aot(model, "M", "m", input_shapes={"z": [1]}, **options)
    tk.compile_aot(model, "M", "m", input_shapes=shapes, constants={"c": 10}, **options)
    shop.run("M m; CHECK(m.Resize(1)); m.arg0(0) = 2, m.arg1(0) = 1; CHECK(m.Run() && m.result_y(0) == -19);")


def test_the_c_example(shop):
    shop.compile(EXAMPLES / "digits" / "model", name="digits", cpp_class="Digits")
    shop.execute("cc", "-Wall", "-Wextra", "-Werror", "-I.", EXAMPLES / "c" / "main.c", "digits.o", "-lm", "-pthread")
    assert shop.execute("./a.out").startswith("It is a 7,")


def test_the_cmake_example(shop):
    shop.need("g++", "make")
    program = Path(sys.executable).with_name("tensorkiln")
    shop.execute("cmake", "-S", EXAMPLES / "cmake", "-B", "build folder", f"-DTENSORKILN_EXECUTABLE={program}")
    assert "Compiling the model" in shop.execute("cmake", "--build", "build folder")
    assert shop.execute("build folder/read_digits") == "They are 0 and 1.\n"
    assert "Compiling the model" not in shop.execute("cmake", "--build", "build folder")
