"""A convolution and its two gradients, over `[batch, *space, channels]` and `[*taps, channels / groups, outputs]`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ops.nn.windows import Windows, reframe
from tensorkiln.primitives import Tensor


def convolve(x: Tensor, kernel: Tensor, windows: Windows, groups: int = 1) -> Tensor:
    x = p.with_shape(x, (*x.shape[:-1], kernel.shape[-2] * groups), "an input, to match the filter,")
    result = p.conv(windows.pad(x), kernel, windows.strides, windows.dilations, groups)
    return windows.one_each(result, x.shape[0], kernel.shape[-1])


def filter_gradient(x: Tensor, gradients: Tensor, windows: Windows, groups: int = 1) -> Tensor:
    """The gradient of `convolve` with respect to its kernel. The channels and the outputs divide into the groups."""
    inputs, outputs = x.shape[-1] // groups, gradients.shape[-1] // groups
    rows, taps = sizes.product(gradients.shape[:-1]), sizes.product(windows.taps)
    patches = p.reshape(windows.patches(x), (rows, taps, groups, inputs))
    gradients = p.reshape(gradients, (rows, groups, outputs))
    if inputs == 1 and groups > 1:  # depthwise: the matrices would be too thin to pay
        total = p.reduce_sum(patches * gradients[:, None], 0)
    else:
        columns = p.reshape(p.transpose(patches, (2, 1, 3, 0)), (groups, taps * inputs, rows))
        total = p.move_axis(p.dot(columns, p.move_axis(gradients, 1, 0)), 0, 1)
    return p.reshape(total, (*windows.taps, inputs, groups * outputs))


class _Phases(NamedTuple):
    """A run of `length` phases along one axis, from `first` on, each of which meets `taps` of the kernel's taps."""

    first: int
    length: int
    taps: int


def _phases(taps: int, stride: int) -> list[_Phases]:
    whole, spare = divmod(taps, stride)
    return [run for run in (_Phases(0, spare, whole + 1), _Phases(spare, stride - spare, whole)) if run.length]


def input_gradient(gradients: Tensor, kernel: Tensor, windows: Windows, groups: int = 1) -> Tensor:
    """The gradient of `convolve` with respect to its input, which is also the transposed convolution.

    Position `block * stride + phase` of the padded input is reached only by the taps `phase + t * stride`, from the
    window `block - t`. So each phase is a convolution of stride 1, and no work is spent on inserted zeros. Phases with
    equally many taps share one convolution, as its output channels.
    """
    gradients, windows = _without_dilated_strides(gradients, windows)
    rank, strides = len(windows.space), windows.strides
    first = tuple(map(sizes.floor_div, windows.low, strides))
    skipped = tuple(map(sizes.floor_mod, windows.low, strides))
    blocks = [sizes.ceil_div(a + size, stride) for a, size, stride in zip(skipped, windows.space, strides, strict=True)]
    runs = [_phases(p.static(taps), stride) for taps, stride in zip(windows.taps, strides, strict=True)]
    batch, inputs = gradients.shape[0], kernel.shape[-2]

    def convolve_phases(chosen: Sequence[_Phases]) -> Tensor:
        """`[batch, blocks, phases, ..., blocks, phases, groups, inputs]`"""
        shape = (batch, *blocks, groups, *(run.length for run in chosen), inputs)
        if all(run.taps for run in chosen):
            reaches = [(run.taps - 1) * gap for run, gap in zip(chosen, windows.dilations, strict=True)]
            starts = [block - reach for block, reach in zip(first, reaches, strict=True)]
            seen = reframe(gradients, starts, [count + reach for count, reach in zip(blocks, reaches, strict=True)])
            weights = _phase_kernel(kernel, chosen, strides, groups)
            result = p.reshape(p.conv(seen, weights, [1] * rank, windows.dilations, groups), shape)
        else:
            result = p.zeros(shape, gradients.dtype)
        pairs = itertools.chain.from_iterable((1 + axis, rank + 2 + axis) for axis in range(rank))
        return p.transpose(result, (0, *pairs, rank + 1, 2 * rank + 2))

    def assemble(chosen: Sequence[_Phases]) -> Tensor:
        axis = len(chosen)
        if axis == rank:
            return convolve_phases(chosen)
        return p.concat([assemble([*chosen, run]) for run in runs[axis]], 2 * axis + 2)

    covered = [count * stride for count, stride in zip(blocks, strides, strict=True)]
    interleaved = p.reshape(assemble([]), (batch, *covered, groups * inputs))
    return p.slice(interleaved, (0, *skipped, 0), (batch, *windows.space, groups * inputs))


def _without_dilated_strides(gradients: Tensor, windows: Windows) -> tuple[Tensor, Windows]:
    """Space the gradients out with zeros along the axes, rare in practice, that have both a stride and a dilation.

    Zeros in the kernel would do as well, but would carry a NaN gradient to inputs that its window never read.
    """
    kept = tuple(stride if gap == 1 else 1 for gap, stride in zip(windows.dilations, windows.strides, strict=True))
    interior = [stride // left - 1 for stride, left in zip(windows.strides, kept, strict=True)]
    gradients = p.pad(gradients, [0] * gradients.rank, [0] * gradients.rank, 0, (0, *interior, 0))
    return gradients, replace(windows, strides=kept, counts=gradients.shape[1:-1])


def _phase_kernel(kernel: Tensor, chosen: Sequence[_Phases], strides: Sequence[int], groups: int) -> Tensor:
    """The taps of some phases, last first: `[*taps, outputs / groups, groups * phases * inputs]`."""
    rank, inputs, outputs = len(chosen), kernel.shape[-2], kernel.shape[-1] // groups
    spare = [-size % stride for size, stride in zip(kernel.shape, strides, strict=False)]
    kernel = p.pad(kernel, [0] * kernel.rank, (*spare, 0, 0))
    split = [part for size, stride in zip(kernel.shape, strides, strict=False) for part in (size // stride, stride)]
    kernel = p.reshape(kernel, (*split, inputs, groups, outputs))
    for axis, run in enumerate(chosen):
        kernel = p.slice_axis(kernel, 2 * axis, run.taps - 1, run.taps, -1)
        kernel = p.slice_axis(kernel, 2 * axis + 1, run.first, run.length)
    taps, phases = range(0, 2 * rank, 2), range(1, 2 * rank, 2)
    kernel = p.transpose(kernel, (*taps, 2 * rank + 2, 2 * rank + 1, *phases, 2 * rank))
    return p.reshape(kernel, (*kernel.shape[: rank + 1], sizes.product(kernel.shape[rank + 1 :])))
