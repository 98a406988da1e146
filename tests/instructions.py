"""The dot-product instructions of other CPUs, written out as their makers' manuals define them, for any CPU to run."""

import functools
import operator

from tensorkiln.codegen.builder import Builder
from tensorkiln.ir.dtypes import F32, I8, I16, I32, U8, U16, U32


def _integer_sums(left, right, left_dtype, right_dtype):
    products = left.reinterpreted(left_dtype).resized(I32) * right.reinterpreted(right_dtype).resized(I32)
    return _neighbours_added(products, 4 // left_dtype.itemsize)


def _neighbours_added(vector, count):
    parts = (vector.builder.shuffle(vector, range(at, vector.lanes, count)) for at in range(count))
    return functools.reduce(operator.add, parts)


def _bfloat16_sums(total, left, right):
    left, right = ((x.reinterpreted(U16).resized(U32) << 16).bits_as(F32) for x in (left, right))
    return total + _neighbours_added(left * right, 2)


DEFINITIONS = {
    "x86.avx512.vpdpbusd.512": lambda total, left, right: total + _integer_sums(left, right, U8, I8),
    "x86.avx512.vpdpwssd.512": lambda total, left, right: total + _integer_sums(left, right, I16, I16),
    "aarch64.neon.sdot.v4i32.v16i8": lambda total, left, right: total + _integer_sums(left, right, I8, I8),
    "x86.avx512.pmaddw.d.512": lambda left, right: _integer_sums(left, right, I16, I16),
    "x86.avx2.pmadd.wd": lambda left, right: _integer_sums(left, right, I16, I16),
    "x86.avx512bf16.dpbf16ps.512": _bfloat16_sums,
    "aarch64.neon.bfdot.v4f32.v8bf16": _bfloat16_sums,
}


def emulate(monkeypatch):
    real = Builder.instruction

    def instruction(self, intrinsic, dtype, lanes, *operands):
        if intrinsic in DEFINITIONS:
            return DEFINITIONS[intrinsic](*operands)
        return real(self, intrinsic, dtype, lanes, *operands)

    monkeypatch.setattr(Builder, "instruction", instruction)
