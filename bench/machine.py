"""Describe the machine and the engines that the other tables come from."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
from pathlib import Path

from harness import Options, Table
from tensorkiln.codegen.targets import host_target

PEERS = ("tensorflow-cpu", "onnxruntime", "openvino", "ai-edge-litert")


def describe(options: Options) -> Table:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
    peers = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PEERS)
    rounds = f"{options.rounds} of {options.seconds} s, on {options.threads} threads"
    rows = [["CPU", cpu], ["Our target", f"`{host_target().name}`"], ["Peers", peers], ["Rounds", rounds]]
    return Table(["Part", "In this run"], rows)
