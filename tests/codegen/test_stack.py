"""Generated code, and the compiler itself, must do with a thread that has 128 KiB of stack."""

import re
import subprocess
import sys

import numpy as np
import pytest
from native import normal

from tensorkiln import primitives as p
from tensorkiln.codegen.compiler import compile_function
from tensorkiln.codegen.targets import named_target
from tensorkiln.ir.dtypes import F32, I32, U8
from tensorkiln.ir.graph import TensorType
from tensorkiln.ir.sizes import symbol
from tensorkiln.primitives.core import bind
from tensorkiln.primitives.reductions import DOT
from tensorkiln.primitives.tracing import trace


def winograd(x):
    return [p.conv(x, p.constant(normal(3, 3, 256, 256)), (1, 1))]


def matrix_unit(x):
    return [bind(DOT, x, p.constant(np.ones((4096, 512), np.int8)), sums=I32)]


def other_families(x):
    return [p.argsort(x), p.scan(x, "add", 1), p.reduce_sum(x, 0), p.tanh(p.dot(p.transpose(x, [1, 0]), x))]


def many_steps(x):
    for step in range(300):
        x = p.scan(x * p.constant(normal(step + 1, 8)[0]), "add", 0)
    return [x]


@pytest.mark.parametrize(
    ("function", "row", "dtype", "shape"),
    [
        (winograd, "skylake-avx512", F32, (1, 58, 58, 256)),
        (matrix_unit, "sapphirerapids", U8, (256, 4096)),
        (other_families, "haswell", F32, (symbol("n"), 48)),
        (many_steps, "haswell", F32, (symbol("n"), 8)),
    ],
)
def test_frames_are_small(function, row, dtype, shape, monkeypatch, capsys):
    monkeypatch.setenv("TENSORKILN_DUMP", "assembly")
    compile_function(trace(function, [TensorType(dtype, shape)]), named_target(row))
    frames = [int(size) for size in re.findall(r"subq\t\$(\d+), %rsp", capsys.readouterr().err)]
    assert max(frames) < 8 << 10


SMALL_THREAD = """
import threading
import numpy as np
import tensorkiln as tk
from tensorkiln.system.stacks import with_ample_stack

weights = np.random.default_rng(0).standard_normal((3, 3, 256, 256), np.float32)
image = np.ones((1, 28, 28, 256), np.float32)

def depth(n):
    return n and 1 + sum(map(depth, [n - 1]))  # through C, so each level takes stack

def work():
    print(with_ample_stack(lambda: depth(400)))
    got = tk.function(lambda x: tk.nn.conv2d(x, weights, 1, "VALID"))(image)
    print(np.allclose(np.asarray(got)[0, 5, 5], weights.sum((0, 1, 2)), atol=1e-2))

threading.stack_size(128 << 10)
thread = threading.Thread(target=work)
thread.start()
thread.join()
print(threading.stack_size() >> 10)
"""


def test_a_small_thread_compiles_and_calls():
    done = subprocess.run([sys.executable, "-c", SMALL_THREAD], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["400", "True", "128"], done.stderr
