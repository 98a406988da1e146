import subprocess
import sys

from tensorkiln.system.internals import numpy_c_api, numpy_cpu_features

AT_EXIT = """
from tensorkiln.system.internals import before_executors_stop

def use_an_executor():
    from concurrent.futures import ThreadPoolExecutor
    print(ThreadPoolExecutor(1).submit(int, "42").result())

before_executors_stop(use_an_executor)
"""


def test_numpy_still_has_what_we_read():
    assert type(numpy_c_api()).__name__ == "PyCapsule"
    assert {"AVX2", "FMA3", "AVX512F", "ASIMD"} <= numpy_cpu_features().keys()


def test_executors_still_work_in_the_hook():
    ended = subprocess.run([sys.executable, "-c", AT_EXIT], capture_output=True, text=True, timeout=60)
    assert (ended.stdout, ended.stderr) == ("42\n", "")
