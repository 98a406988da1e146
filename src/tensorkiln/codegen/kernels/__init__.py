"""Kernel generators, one family a file."""

from __future__ import annotations

from collections.abc import Callable

from tensorkiln.codegen.formula.kernel import Kernel
from tensorkiln.codegen.kernels import amx, contraction, loops, philox, sequential, sort, winograd
from tensorkiln.codegen.kernels.elements import Routine
from tensorkiln.codegen.targets import Target

_FAMILIES: dict[str, Callable[[Kernel, Target], list[Routine]]] = {
    "loops": loops.routines,
    "contraction": lambda kernel, target: amx.routines(kernel, target) or contraction.routines(kernel, target),
    "winograd": winograd.routines,
    "scan": sequential.scan_routines,
    "scatter": sequential.scatter_routines,
    "sort": sort.routines,
    "philox": philox.routines,
}
_PREPARATIONS: dict[str, Callable[[Kernel], Kernel]] = {"loops": loops.prepare, "contraction": contraction.prepare}


def plan_kernel(kernel: Kernel, target: Target) -> tuple[Kernel, list[Routine]]:
    """The kernel as its family wants it, and the routines that together compute it."""
    if kernel.family in _PREPARATIONS:
        kernel = _PREPARATIONS[kernel.family](kernel)
    return kernel, _FAMILIES[kernel.family](kernel, target)
