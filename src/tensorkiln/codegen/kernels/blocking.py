"""How a product's work is best divided among threads and caches, on vectors and on the matrix unit alike.

Both answers follow from the size of the weights. Open sizes are only estimated, so they affect speed and nothing else.
"""

from __future__ import annotations

from tensorkiln.codegen.formula.kernel import Kernel, count_points, extent
from tensorkiln.codegen.targets import Target
from tensorkiln.ir.sizes import estimate

_COST_OF_CROSSING_CORES = 16  # for a byte, against reading one from the caches


def divides_rows(kernel: Kernel) -> bool:
    """Whether threads should take different rows, as in the kernels before and after, rather than different columns.

    Each then reads all the weights, but that is far cheaper than reading what another core has just written.
    """
    rows, columns = estimate(extent(kernel.axes[-2]), unknown=1), estimate(extent(kernel.axes[-1]))
    depth = estimate(count_points(kernel.inner))
    left, result = (kernel.nodes[at].dtype.itemsize for at in (kernel.inputs[0], -1))
    return rows >= 8 and _COST_OF_CROSSING_CORES * rows * (depth * left + columns * result) >= _weight_bytes(kernel)


def streams_weights(kernel: Kernel, target: Target) -> bool:
    """Whether the weights are too large to stay in L2 beside the rows."""
    return _weight_bytes(kernel) > target.l2 // 4


def _weight_bytes(kernel: Kernel) -> int:
    """The size of one right-hand matrix."""
    right = kernel.inputs[1]
    depth = count_points(counter for counter in kernel.inner if counter in kernel.dependencies[right])
    return estimate(depth * extent(kernel.axes[-1])) * kernel.nodes[right].dtype.itemsize
