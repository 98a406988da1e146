"""How many threads can run at once: the cores that the process may use, and its control groups' quotas of CPU time."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# For each version's file system, the files that together hold a quota and its period.
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}
_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """The cores that this process may run on, or its share of CPU time if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cpu_quotas()])


def cpu_quotas(process: Path = _PROCESS) -> Iterator[int]:
    """The quotas of the process's control group and of those above it, which bind it too; in whole cores."""
    try:
        groups = list(_groups(process))
    except (OSError, ValueError):  # not Linux
        return
    for kind, folder in groups:
        with contextlib.suppress(OSError, ValueError):  # this group has no such files, or says "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in _QUOTA_FILES[kind]).split())
            if quota > 0:
                yield math.ceil(quota / period)


def _groups(process: Path) -> Iterator[tuple[str, Path]]:
    """The folders of the process's groups and their ancestors, as far as they are mounted. See cgroups(7)."""
    own = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        if kind in own and (kind == "cgroup2" or "cpu" in options.split(",")):
            root, top = map(_unescaped, mount.split(" ")[3:5])
            # A container is often shown only its own part of the tree, whose top then has its quota.
            is_shown = own[kind].is_relative_to(root) and ".." not in own[kind].parts
            inside = own[kind].relative_to(root) if is_shown else PurePosixPath()
            for group in (inside, *inside.parents):
                yield kind, Path(top, group)


def _unescaped(field: str) -> str:
    """mountinfo writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
