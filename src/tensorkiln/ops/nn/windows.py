"""Where the windows of convolutions and pools lie. Tensors here are `[batch, *space, channels]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.primitives import Dims, Operand, Tensor

T = TypeVar("T")
Ints = Sequence[int]  # an attribute such as `strides`

_CHANNELS_FIRST = ("NCHW", "NCDHW", "CHANNELS_FIRST")
_CHANNELS_LAST = ("NHWC", "NDHWC", "CHANNELS_LAST")


@dataclass(frozen=True)
class DataFormat:
    """An op's `data_format`, for tensors of one rank."""

    data_format: str
    rank: int

    def __post_init__(self) -> None:
        p.require(self.data_format in _CHANNELS_FIRST + _CHANNELS_LAST, "unknown data format {}", self.data_format)

    @property
    def channel_axis(self) -> int:
        return 1 if self.data_format in _CHANNELS_FIRST else self.rank - 1

    def channels_last(self, x: Tensor, what: str = "the input") -> Tensor:
        require_rank(x, self.rank, what)
        return p.move_axis(x, self.channel_axis, -1)

    def restore(self, x: Tensor) -> Tensor:
        return p.move_axis(x, -1, self.channel_axis)

    def ordered(self, items: Sequence[T], what: str) -> tuple[T, ...]:
        """One item for each axis, with that of the channels moved to the end."""
        p.require(len(items) == self.rank, "{} must have {} entries, not {}", what, self.rank, len(items))
        axis = self.channel_axis
        return (*items[:axis], *items[axis + 1 :], items[axis])

    def spatial(self, items: Sequence[int], what: str) -> tuple[int, ...]:
        """The spatial entries of an attribute such as `strides`."""
        batch, *space, channels = self.ordered(items, what)
        p.require(batch == channels == 1, "{} must be 1 for the batch and the channels, not {}", what, items)
        return tuple(space)

    def margins(self, padding: str, explicit_paddings: Sequence[int]) -> str | list[tuple[int, int]]:
        """An op's two padding attributes as `place_windows` takes them."""
        if padding != "EXPLICIT":
            p.require(not explicit_paddings, "explicit_paddings must be empty when padding is {}", padding)
            return padding
        valid = len(explicit_paddings) == 2 * self.rank and min(explicit_paddings) >= 0
        p.require(valid, "explicit_paddings must be {} amounts, none negative: {}", 2 * self.rank, explicit_paddings)
        pairs = list(zip(explicit_paddings[::2], explicit_paddings[1::2], strict=True))
        batch, *space, channels = self.ordered(pairs, "explicit_paddings")
        p.require(batch == channels == (0, 0), "the batch and the channels cannot be padded: {}", explicit_paddings)
        return space


NHWC = DataFormat("NHWC", 4)


@dataclass(frozen=True)
class Windows:
    """For each spatial axis: `counts` windows of `taps` elements over `space`, padded by `low` and `high`."""

    space: Dims
    taps: Dims
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    low: Dims
    high: Dims
    counts: Dims

    def pad(self, x: Tensor, fill: Operand = 0) -> Tensor:
        return p.pad(x, (0, *self.low, 0), (0, *self.high, 0), fill)

    def one_each(self, x: Tensor, batch: Dim, channels: Dim, what: str = "a result") -> Tensor:
        """Require that `x` has one position for each window."""
        return p.with_shape(x, (batch, *self.counts, channels), what)

    def reduce(self, x: Tensor, combine: str) -> Tensor:
        padded = self.pad(x, p.identity(combine, x.dtype))
        result = p.reduce_window(padded, combine, (1, *self.taps, 1), (1, *self.strides, 1), (1, *self.dilations, 1))
        return self.one_each(result, x.shape[0], x.shape[-1])

    def starts(self, axis: int) -> Tensor:
        """Where each window begins along a spatial axis. It is negative in the leading padding."""
        return p.iota(self.counts[axis]) * self.strides[axis] - self.low[axis]

    def patches(self, x: Tensor, fill: Operand = 0) -> Tensor:
        """What each window holds: `[batch, *counts, *taps, channels]`."""
        rank, x = len(self.space), self.pad(x, fill)
        for axis in reversed(range(rank)):
            starts = p.iota(self.counts[axis]) * self.strides[axis]
            x = p.gather(x, starts[:, None] + p.iota(self.taps[axis]) * self.dilations[axis], axis=axis + 1)
        return p.transpose(x, (0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1))


def place_windows(
    space: Sequence[Dim],
    taps: Sequence[Dim],
    strides: Sequence[int],
    padding: str | Sequence[tuple[int, int]],
    dilations: Sequence[int] | None = None,
) -> Windows:
    """Lay windows of `taps` elements over `space`. `padding` is SAME, VALID, or the amounts around each axis."""
    dilations = dilations or [1] * len(space)
    p.require(min(*strides, *dilations) >= 1, "strides {} and dilations {} must be positive", strides, dilations)
    for count in taps:
        p.require(count >= 1, "the window {} is empty", taps)
    spans = [(count - 1) * dilation + 1 for count, dilation in zip(taps, dilations, strict=True)]
    if padding == "SAME":
        counts = tuple(map(sizes.ceil_div, space, strides))
        totals = [
            sizes.maximum((count - 1) * stride + span - size, 0)
            for count, stride, span, size in zip(counts, strides, spans, space, strict=True)
        ]
        low, high = tuple(total // 2 for total in totals), tuple(total - total // 2 for total in totals)
    else:
        p.require(padding == "VALID" or not isinstance(padding, str), "unknown padding {}", padding)
        low, high = zip(*([(0, 0)] * len(space) if isinstance(padding, str) else padding), strict=True)
        padded = [before + size + after for before, size, after in zip(low, space, high, strict=True)]
        counts = p.window_counts(padded, taps, strides, dilations)
        for count in counts:
            p.require(count >= 0, "a window of size {} does not fit in an input of size {}", spans, padded)
    return Windows(tuple(space), tuple(taps), tuple(strides), tuple(dilations), low, high, counts)


def reframe(x: Tensor, starts: Sequence[Dim], space: Sequence[Dim]) -> Tensor:
    """The box of size `space` whose corner is at `starts`, with zeros where it leaves `x`."""
    low = [sizes.maximum(-start, 0) for start in starts]
    high = [
        sizes.maximum(start + size - have, 0) for start, size, have in zip(starts, space, x.shape[1:], strict=False)
    ]
    corner = [start + before for start, before in zip(starts, low, strict=True)]
    return p.slice(p.pad(x, (0, *low, 0), (0, *high, 0)), (0, *corner, 0), (x.shape[0], *space, x.shape[-1]))
