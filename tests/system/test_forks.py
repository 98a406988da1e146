import subprocess
import sys
from collections import Counter

import tensorflow as tf
from oracle import build_graph

# A process of its own, since what matters is that `logging` is imported after us.
FORK_WHILE_ANOTHER_THREAD_LOGS = """
import os, sys, threading, time
from tensorkiln.system import forks, log

assert "logging" not in sys.modules
started = threading.Event()

def compile():
    with forks.holding_off_forks():
        log.logger()
        started.set()
        time.sleep(0.3)
        log.logger()

threading.Thread(target=compile).start()
started.wait()
if not (child := os.fork()):
    thread = threading.Thread(target=compile)
    thread.start()
    thread.join()
    os._exit(0)
sys.exit(os.waitpid(child, 0)[1])
"""


def test_a_fork_during_a_compilation_that_logs_does_not_deadlock():
    subprocess.run([sys.executable, "-c", FORK_WHILE_ANOTHER_THREAD_LOGS], check=True, timeout=60)


DRAW_IN_TWO_WORKERS = """
import os, sys
import tensorkiln as tk

def uniform(**seeds):
    return tk.raw_ops.RandomUniform(shape=[4], dtype="float32", **seeds)

unseeded, seeded = tk.load(sys.argv[1]), tk.load(sys.argv[1], seed=3)
draws = {
    "model": lambda: unseeded.run("noise"),
    "eager": uniform,
    "traced": tk.function(uniform),
    "seeded model": lambda: seeded.run("noise"),
    "seeded op": lambda: uniform(seed=1),
}
for draw in draws.values():
    draw()
for _ in range(2):
    if not os.fork():
        for name, draw in draws.items():
            print(name, draw().tolist() if "model" in name else draw().numpy().tolist(), sep=":", flush=True)
        os._exit(0)
    os.wait()
"""


def test_forked_workers_draw_their_own_numbers_unless_seeded(tmp_path):
    path = build_graph(lambda: tf.identity(tf.random.uniform([4]), "noise")).save(tmp_path / "graph.pb")
    command = [sys.executable, "-c", DRAW_IN_TWO_WORKERS, path]
    lines = subprocess.run(command, check=True, timeout=120, capture_output=True, text=True).stdout.splitlines()
    distinct = Counter(line.partition(":")[0] for line in set(lines))
    assert distinct == {"model": 2, "eager": 2, "traced": 2, "seeded model": 1, "seeded op": 1}
