"""Runs stretches of ops a band at a time, where their intermediate values are too large for the caches.

A band is a few items of a batch, a few heads of attention, or a few rows of a matrix. The stretch becomes a loop whose
kernels are still shared among threads, and its intermediate values never exist whole. No element is computed twice.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, Op, Value, with_sizes
from tensorkiln.ir.rewriter import count_uses
from tensorkiln.ir.row_major import flatten, matching_runs, unflatten
from tensorkiln.ir.sizes import Dim, Symbol, estimate
from tensorkiln.primitives.core import PRIMITIVES, Dims, Tensor, Tensors, bind
from tensorkiln.primitives.replay import Replay
from tensorkiln.primitives.tracing import retrace

LARGE_BYTES = 8 << 20  # a value that will have left the last cache before it is read
BAND_BYTES = 2 << 20
FEWEST_ROWS = 64
_BAND_LENGTHS = (256, 64, 32, 16, 8, 4, 2)
_TYPICAL_OPEN_SIZE = 8
_MOST_OPS = 1000
_STORED = ("conv", "dot", "reduce", "reduce_window")  # the results of other ops are mostly fused away
_BAND = Symbol(".band")


class _Box(NamedTuple):
    """The part of a value that one band covers. The starts are in terms of `_BAND`."""

    starts: Dims
    shape: Dims


_Boxes = dict[Op, tuple[_Box, list[_Box]]]


class _Stretch(NamedTuple):
    """Ops that run as one loop of `bands` iterations. `saving` estimates the bytes that then stay in the caches.

    `boxes` has, for each op from the last to the first, its result's box and its operands'.
    """

    bands: Dim
    boxes: _Boxes
    saving: float


def split_into_bands(function: Function) -> Function:
    stretches = _Planner(function).stretches()
    return retrace(function, _Banding(stretches)) if stretches else function


def _bytes(value: Value, shape: Dims | None = None) -> int:
    elements = sizes.product(value.type.dims if shape is None else shape)
    return estimate(elements, _TYPICAL_OPEN_SIZE) * value.type.dtype.itemsize


class _Planner:
    def __init__(self, function: Function) -> None:
        self.ops, self.uses = function.body.ops, count_uses(function.body)
        self.positions = {op: at for at, op in enumerate(self.ops)}
        self.users = {operand: op for op in self.ops for operand in op.operands}
        self.taken: set[Op] = set()

    def stretches(self) -> dict[Op, _Stretch]:
        """The stretches that are worth a loop, each under its last op."""
        found = {}
        for op in reversed(self.ops):
            if op.name in _STORED and op not in self.taken and max(map(_bytes, op.operands)) >= LARGE_BYTES:
                last = self._end_of_epilogue(op)
                ways = (self._grow(last, count, box) for count, box in _ways_to_split(last.result))
                best = max(ways, key=lambda way: way.saving, default=None)
                # The loop clears its result and then copies each band there.
                if best and best.saving > 2 * _bytes(last.result):
                    found[last] = best
                    self.taken.update(best.boxes)
        return found

    def _end_of_epilogue(self, op: Op) -> Op:
        while self.uses[op.result] == 1 and (user := self.users.get(op.result)) and user not in self.taken:
            if not _is_elementwise(user) or user.result.type.dims != op.result.type.dims:
                break
            op = user
        return op

    def _grow(self, last: Op, count: Dim, box: _Box) -> _Stretch:
        """Take in, from the end, each op whose users all want the same part of it and are taken in already."""
        wanted: dict[Value, set[_Box]] = {last.result: {box}}
        seen: Counter[Value] = Counter()
        boxes: _Boxes = {}
        saving, queue = 0.0, [-self.positions[last]]
        while queue and len(boxes) < _MOST_OPS:
            op = self.ops[-heapq.heappop(queue)]
            box, *others = wanted[op.result]
            once = not others and count * sizes.product(box.shape) == sizes.product(op.result.type.dims)
            parts = _operand_boxes(op, box) if once else None
            if parts is None or _rereads_too_much(op, box, parts):
                continue
            boxes[op] = (box, parts)
            if op is not last and op.name in _STORED and _bytes(op.result) >= LARGE_BYTES:
                saving += _bytes(op.result) * min(BAND_BYTES / _bytes(op.result, box.shape), 1) ** 0.25
            for operand, part in zip(op.operands, parts, strict=True):
                wanted.setdefault(operand, set()).add(part)
                seen[operand] += 1
                producer = operand.op
                if seen[operand] == self.uses[operand] and producer and producer.operands and not producer.regions:
                    heapq.heappush(queue, -self.positions[producer])
        return _Stretch(count, self._without_epilogues(boxes), saving)

    def _without_epilogues(self, boxes: _Boxes) -> _Boxes:
        """The ops that finish a product or a reduction from before the stretch are left to fuse with that."""
        left: set[Op] = set()
        for op in reversed(boxes):
            sources = [x.op for x in op.operands if x.op and (x.op not in boxes or x.op in left)]
            finishes = any(each in left or (each.name in _STORED and self.uses[each.result] == 1) for each in sources)
            outside = all(x.op not in boxes or x.op in left for x in op.operands)
            if finishes and outside and op.name not in _STORED:
                left.add(op)
        return {op: parts for op, parts in boxes.items() if op not in left}


def _ways_to_split(value: Value) -> Iterator[tuple[Dim, _Box]]:
    """Each way to cut a value into bands, from the coarsest: their number, and the box of one.

    A band has one position along the axes before some axis, a part of that axis, and all of the rest.
    """
    shape = value.type.dims
    for axis, size in enumerate(shape[:-1]):
        lengths = [n for n in _BAND_LENGTHS if isinstance(size, int) and size > n and size % n == 0]
        for length in [*lengths, 1] if size != 1 else ():
            counts = [*shape[:axis], size // length]
            *outer, number = unflatten(_BAND.size, counts)
            starts = (*outer, number * length, *[0] * len(shape[axis + 1 :]))
            yield sizes.product(counts), _Box(starts, (*[1] * axis, length, *shape[axis + 1 :]))


def _is_elementwise(op: Op) -> bool:
    return op.name in PRIMITIVES and PRIMITIVES[op.name].elementwise


def _rereads_too_much(op: Op, box: _Box, parts: Sequence[_Box]) -> bool:
    """Whether each band would read more weights than activations, or have too few rows to make tiles of."""
    if op.name not in ("conv", "dot"):
        return False
    activations = _bytes(op.result, box.shape) + _bytes(op.operands[0], parts[0].shape)
    rows = estimate(sizes.product(box.shape[:-1]), _TYPICAL_OPEN_SIZE)
    return rows < FEWEST_ROWS or _bytes(op.operands[1], parts[1].shape) > activations


def _operand_boxes(op: Op, box: _Box) -> list[_Box] | None:
    """What a part of an op's result needs of each operand, if no two bands need the same elements computed."""
    shape, attrs, shapes = op.result.type.dims, op.attrs, [operand.type.dims for operand in op.operands]
    split = [axis for axis, size in enumerate(shape) if box.shape[axis] != size]

    def following(operand: Dims, axes: Sequence[int | None]) -> _Box:
        """The box of an operand. `axes` has, for each of its axes, the result's axis that it goes with."""
        spans = [
            (box.starts[at], box.shape[at]) if at is not None and at in split else (0, size)
            for at, size in zip(axes, operand, strict=True)
        ]
        return _Box(tuple(start for start, _ in spans), tuple(size for _, size in spans))

    def stretched(operand: Dims) -> _Box:
        first = len(shape) - len(operand)
        return following(operand, [None if size == 1 else at for at, size in enumerate(operand, first)])

    axes, last = list(range(len(shape))), len(shape) - 1
    if _is_elementwise(op) or op.name == "broadcast":
        return list(map(stretched, shapes))
    match op.name:
        case "transpose":
            return [following(shapes[0], [attrs["perm"].index(axis) for axis in axes])]
        case "reshape":
            part = _reshaped(box, shape, shapes[0])
            return part and [part]
        case "reduce":
            kept = iter(axes)
            return [following(shapes[0], [None if at in attrs["axes"] else next(kept) for at in range(len(shapes[0]))])]
        case "dot" if last not in split:
            return [following(shapes[0], axes), following(shapes[1], [*axes[:-2], None, None])]
        case "conv" if split == [0]:
            return [following(shapes[0], axes), following(shapes[1], [None] * len(shapes[1]))]
        case "concat" | "pad" | "reduce_window" | "slice" if all(_passes_through(op, axis) for axis in split):
            return [following(operand, axes[: len(operand)]) for operand in shapes]
    return None


def _passes_through(op: Op, axis: int) -> bool:
    """Whether an op that moves elements leaves this axis as it is."""
    unmoved = op.name != "slice" or (op.attrs["starts"][axis], op.attrs["strides"][axis]) == (0, 1)
    same_size = op.operands[0].type.dims[axis] == op.result.type.dims[axis]
    return unmoved and same_size and op.attrs.get("axis") != axis


def _reshaped(box: _Box, shape: Dims, other: Dims) -> _Box | None:
    """The same elements in another shape, if they are a box there too."""
    starts: list[Dim] = []
    lengths: list[Dim] = []
    for mine, theirs in matching_runs(shape, other):
        part, run = box.shape[mine], other[theirs]
        first = next((axis for axis, size in enumerate(part) if size != 1), len(part))
        if part[first + 1 :] != shape[mine][first + 1 :]:
            return None
        length, start = sizes.product(part), flatten(box.starts[mine], shape[mine])
        for axis, size in enumerate(run):
            inner = sizes.product(run[axis + 1 :])
            if length % inner == 0 and size % (length // inner) == 0 and start % length == 0:
                starts += [*unflatten(start // inner, run[: axis + 1]), *[0] * len(run[axis + 1 :])]
                lengths += [*[1] * axis, length // inner, *run[axis + 1 :]]
                break
        else:
            if run:
                return None
    return _Box(tuple(starts), tuple(lengths))


class _Banding(Replay):
    """Replays each stretch as a loop, in the place of its last op."""

    def __init__(self, stretches: dict[Op, _Stretch]) -> None:
        super().__init__()
        self._stretches = stretches
        self._deferred = {op for stretch in stretches.values() for op in stretch.boxes} - stretches.keys()

    def op(self, op: Op) -> None:
        if op not in self._deferred:
            super().op(op)

    def operands(self, op: Op) -> Tensors:
        return [] if op in self._stretches else super().operands(op)

    def results(self, op: Op, operands: Tensors) -> Tensors:
        if op not in self._stretches:
            return super().results(op, operands)
        stretch, type = self._stretches[op], with_sizes(op.result.type, self.sizes)

        def band(number: Dim, state: Tensors) -> Tensors:
            known, parts = {**self.sizes, _BAND: number}, dict[Value, Tensor]()
            for each, (box, operand_boxes) in reversed(stretch.boxes.items()):
                self.locate(each)
                inputs = [
                    parts[x] if x in parts else p.slice(self.tensors[x], *with_sizes(tuple(part), known))
                    for x, part in zip(each.operands, operand_boxes, strict=True)
                ]
                attrs = {name: box.shape if name == "shape" else value for name, value in each.attrs.items()}
                params = {name: with_sizes(value, known) for name, value in attrs.items()}
                parts[each.result] = bind(PRIMITIVES[each.name], *inputs, **params)
            return [p.update_slice(state[0], parts[op.result], with_sizes(stretch.boxes[op][0].starts, known))]

        return p.for_loop(with_sizes(stretch.bands, self.sizes), band, [p.zeros(type.dims, type.dtype)])
