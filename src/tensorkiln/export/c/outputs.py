"""The names of a compiled library's files, and the linker that makes one of them."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tensorkiln import errors
from tensorkiln.codegen.objects.joining import Bytes
from tensorkiln.codegen.targets import named_target
from tensorkiln.storage.destinations import Destination, outputs_at
from tensorkiln.storage.urls import Url, url_or_path
from tensorkiln.system.failures import writing


def with_endings(prefix: str | os.PathLike[str], endings: Sequence[str]) -> list[Destination]:
    """The destination of each file, such as `out/model.h` for the prefix `out/model` and the ending `.h`."""
    start = url_or_path(prefix)
    if (start.name if isinstance(start, Url) else os.path.basename(os.path.expanduser(start))) in ("", ".", ".."):
        raise errors.InvalidArgumentError(f"the output prefix '{start}' names no file; give one such as out/model")
    if isinstance(start, Url):
        return outputs_at(str(start._replace(place=start.place + ending)) for ending in endings)
    return outputs_at(start + ending for ending in endings)


def find_linker(triple: str) -> list[str]:
    """The command of a C compiler, which knows where the system's libraries are."""
    is_native = triple == named_target("native").triple
    names = ["cc", "gcc", "clang"] if is_native else [triple.replace("-unknown", "") + "-gcc"]
    commands = [given] if (given := shlex.split(os.environ.get("CC", ""))) else [[name] for name in names]
    for command in commands:
        if shutil.which(command[0]):
            return command
    raise errors.NotFoundError(f"a shared library needs a linker: install '{commands[0][0]}', or name another in CC")


def link_shared(linker: Sequence[str], name: str, object_file: Sequence[Bytes]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "model.o"), Path(scratch, "model.so")
        with writing(source), source.open("wb") as file:
            file.writelines(object_file)
        flags = ["-shared", "-Xlinker", f"-soname={name}", "-o", str(output), str(source), "-lm", "-pthread"]
        done = subprocess.run([*linker, *flags], capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise errors.FailedPreconditionError(f"'{linker[0]}' could not link '{name}': {done.stderr.strip()}")
        return output.read_bytes()
