"""The instructions that multiply and add in a register tile, for each type of operand.

Bytes and bfloat16s are taken a *group* at a time along the depth. A column's weights of one group are one 32-bit word.

The weights are packed alike for every CPU, so one that lacks the instruction for a whole group widens them as it goes.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensorkiln.codegen.llvm.builder import BFLOAT, Reg
from tensorkiln.codegen.targets import X86_64, Target
from tensorkiln.ir.dtypes import F32, I8, I16, I32, I64, DType, is_bfloat16

WORD_BYTES = 4
_PAIR_SUMS = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}
# LLVM's intrinsic for each instruction, and the element type of its factors.
_DOT_PRODUCTS = {
    "vpdpbusd": ("x86.avx512.vpdpbusd.512", I32),
    "vpdpwssd": ("x86.avx512.vpdpwssd.512", I32),
    "sdot": ("aarch64.neon.sdot.v4i32.v16i8", I8),
    "vdpbf16ps": ("x86.avx512bf16.dpbf16ps.512", BFLOAT),
    "bfdot": ("aarch64.neon.bfdot.v4f32.v8bf16", BFLOAT),
}


class Multiplier:
    """How a tile takes one step along the depth. This base class is for plain floats."""

    group = 1
    parts = 1  # registers for each vector of sums

    def __init__(self, sums: DType, target: Target) -> None:
        self.sums, self.target = sums, target
        self.lanes = target.lanes(sums.itemsize)

    @property
    def spare_registers(self) -> int:
        """Those that hold no sum: for the left-hand element, and for a product that is not fused with its sum."""
        return 1 if self.target.has_fma else 2

    def width(self, columns: int) -> int:
        """The lanes of a vector for so many columns."""
        return 1 << (columns - 1).bit_length()

    def spread(self, left: Reg) -> Reg:
        """The left-hand elements of one group, for every column."""
        return left

    def split(self, weights: Reg) -> list[Reg]:
        """A vector of packed weights, as one factor for each of the `parts`."""
        return [weights]

    def add_products(self, total: Reg, left: Reg, weights: Reg) -> Reg:
        return total.builder.multiply_add(left, weights, total)

    def joined(self, parts: Sequence[Reg]) -> Reg:
        """The vector of sums that its `parts` add up to."""
        return parts[0]


class _ConvertedWeights(Multiplier):
    """For floats, with int8 weights that are converted as they are loaded."""

    spare_registers = 2

    def split(self, weights: Reg) -> list[Reg]:
        return [weights.cast("sitofp", self.sums)]


class _Grouped(Multiplier):
    """Takes each word of its operands as a group of narrow `_factors`."""

    _factors: DType

    def width(self, columns: int) -> int:
        return self.lanes

    def spread(self, left: Reg) -> Reg:
        return _in_every_lane(left, self.target).reinterpreted(self._factors)

    def split(self, weights: Reg) -> list[Reg]:
        return [weights.reinterpreted(self._factors)]


class _DotProducts(_Grouped):
    """One instruction adds a whole group's products to each column."""

    spare_registers = 1

    def __init__(self, sums: DType, target: Target, group: int, instruction: str) -> None:
        super().__init__(sums, target)
        self.group, (self._intrinsic, self._factors) = group, _DOT_PRODUCTS[instruction]

    def add_products(self, total: Reg, left: Reg, weights: Reg) -> Reg:
        return total.builder.instruction(self._intrinsic, self.sums, self.lanes, total, left, weights)


class _PairSums(_Grouped):
    """16-bit integers, whose products are added in pairs. Unlike those of bytes, these sums cannot saturate."""

    group, spare_registers, _factors = 2, 2, I16

    def add_products(self, total: Reg, left: Reg, weights: Reg) -> Reg:
        if self.target.triple != X86_64:
            return total + self._neighbours_added(left, weights)
        name = f"x86.{_PAIR_SUMS[self.target.vector_bytes]}"
        return total + total.builder.instruction(name, I32, self.lanes, left, weights)

    def _neighbours_added(self, left: Reg, weights: Reg) -> Reg:
        return _pairwise(left.resized(I32) * weights.resized(I32))


class _WidenedBytes(_PairSums):
    """Bytes, laid out as for the dot products, on a CPU that has none. A column has a sum for each half of a group."""

    group, parts = 4, 2

    def split(self, weights: Reg) -> list[Reg]:
        wide, half = weights.reinterpreted(I8).resized(I16), 2 * self.lanes
        return [wide.builder.shuffle(wide, range(start, start + half)) for start in (0, half)]

    def _neighbours_added(self, left: Reg, weights: Reg) -> Reg:
        return left.builder.instruction("aarch64.neon.saddlp.v4i32.v8i16", I32, self.lanes, left * weights)

    def joined(self, parts: Sequence[Reg]) -> Reg:
        return _pairwise(parts[0].builder.concatenate(parts))


def _in_every_lane(group: Reg, target: Target) -> Reg:
    word = group.reinterpreted(I32 if group.lanes * group.dtype.itemsize == WORD_BYTES else I64)
    return group.builder.like(word, word.dtype, target.lanes(word.dtype.itemsize))


def _pairwise(vector: Reg) -> Reg:
    even, odd = (vector.builder.shuffle(vector, range(start, vector.lanes, 2)) for start in (0, 1))
    return even + odd


def group_size(left: DType, right: DType) -> int:
    """How many steps along the depth a tile takes at once, on any target."""
    return 1 if left.kind == "f" else WORD_BYTES // right.itemsize


def multiplier_of_pairs(target: Target) -> Multiplier:
    """The multiplier for two 16-bit integer operands."""
    return _DotProducts(I32, target, 2, "vpdpwssd") if target.byte_dot == "vpdpbusd" else _PairSums(I32, target)


def choose_multiplier(left: DType, right: DType, target: Target) -> Multiplier:
    if is_bfloat16(left):
        return _DotProducts(F32, target, 2, target.bfloat16_dot)
    if left.kind == "f":
        return Multiplier(left, target) if left == right else _ConvertedWeights(left, target)
    return _WidenedBytes(I32, target) if left == I16 else _DotProducts(I32, target, 4, target.byte_dot)
