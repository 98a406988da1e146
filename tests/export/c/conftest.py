import platform
import shutil
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf

from tensorkiln.cli import main

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
CHECK = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CHECK(fact) do { if (!(fact)) { fprintf(stderr, "line %d: %s\\n", __LINE__, #fact); exit(1); } } while (0)
#define SAYS(m, text) CHECK(strstr((m).error_msg().c_str(), text) || !fputs((m).error_msg().c_str(), stderr))
"""


class Workshop:
    """A folder in which to write graphs, compile them, and build and run programs."""

    def __init__(self, capsys):
        self._capsys = capsys

    def need(self, *tools):
        if missing := [tool for tool in tools if not shutil.which(tool)]:
            pytest.skip(f"{' and '.join(missing)} not installed")

    def cross_compiler(self, machine):
        return "g++" if machine == platform.machine() else f"{machine}-linux-gnu-g++"

    def graph(self, build, name="graph.pb"):
        with tf.Graph().as_default() as graph:
            build()
        Path(name).write_bytes(graph.as_graph_def().SerializeToString())
        return name

    def command(self, *arguments, status=0):
        """What `tensorkiln` printed."""
        self._capsys.readouterr()
        found = main(list(map(str, arguments)))
        printed = self._capsys.readouterr()
        assert found == status, printed.err
        assert "a bug" not in printed.err
        return printed

    def refusal(self, *arguments):
        """The error of a command that must leave every file as it was."""
        before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
        message = self.command(*arguments, status=1).err
        assert before == {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
        return message

    def compile(self, model, *options, name="m", cpp_class="M", cpu="native"):
        targets = ["--target-cpu", cpu] if cpu else []
        return self.command("compile", model, "--cpp-class", cpp_class, "--output-prefix", name, *targets, *options)

    def execute(self, *command):
        self.need(str(command[0]))
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def build(self, body, names=("m",), compiler="g++", flags=(), preamble="", objects=None):
        source = Path("main.cc" if compiler.endswith("++") else "main.c")
        includes = "".join(f'#include "{name}.h"\n' for name in names)
        source.write_text(f"{includes}{CHECK}{preamble}\nint main(void) {{\n{body}\nreturn 0;\n}}\n")
        self.execute(compiler, *STRICT, source, *(objects or (f"{x}.o" for x in names)), "-lm", "-pthread", *flags)

    def run(self, body, *arguments, **options):
        self.build(body, *arguments, **options)
        return self.execute("./a.out")


@pytest.fixture
def shop(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TENSORKILN_TRACEBACK", raising=False)
    monkeypatch.delenv("CC", raising=False)
    return Workshop(capsys)
