"""The dot-product instructions of other CPUs, written out as their makers' manuals define them, for any CPU to run."""

import functools
import operator

from tensorkiln.codegen.llvm.builder import Builder
from tensorkiln.ir.dtypes import F32, I8, I16, I32, I64, U8, U16, U32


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


class MatrixUnit:
    """Intel's eight matrix registers and their shapes, on one function's stack."""

    def __init__(self, b):
        self.b, self.shapes, self.registers = b, b.stack(64), b.stack(8 << 10)

    def _shape(self, register):
        """Its rows, and the words in each."""
        rows = self.b.load(self.b.offset(self.shapes, 48 + register.number, 1), U8)
        width = self.b.load(self.b.offset(self.shapes, 8 + register.number, 2), U16)
        return rows.resized(I64), width.resized(I64) >> 2

    def _word(self, register, row, word=0):
        return self.b.offset(self.registers, row * 16 + word + 256 * register.number, 4)

    def ldtilecfg(self, record):
        self.b.copy(self.shapes, record, self.b.constant(64))

    def tilerelease(self):
        self.b.store(self.shapes, self.b.constant(0, I32, 16))

    def tilezero(self, register):
        with self.b.loop(0, 16) as row:
            self.b.store(self._word(register, row), self.b.constant(0, I32, 16))

    def tileloadd64(self, register, address, stride):
        rows, words = self._shape(register)
        with self.b.loop(0, rows) as row:
            self.b.copy(self._word(register, row), self.b.offset(address, row * stride, 1), words * 4)

    def tilestored64(self, register, address, stride):
        rows, words = self._shape(register)
        with self.b.loop(0, rows) as row:
            self.b.copy(self.b.offset(address, row * stride, 1), self._word(register, row), words * 4)

    def _multiply(self, add_products, dtype, sums, left, right):
        b, (rows, words) = self.b, self._shape(left)
        with b.loop(0, rows) as row, b.loop(0, words) as step:
            total, word = b.load(self._word(sums, row), dtype, 16), b.load(self._word(left, row, step), I32)
            weights = b.load(self._word(right, step), I32, 16)
            b.store(self._word(sums, row), add_products(total, b.like(word, I32, 16), weights))

    tdpbusd = functools.partialmethod(_multiply, DEFINITIONS["x86.avx512.vpdpbusd.512"], I32)
    tdpbf16ps = functools.partialmethod(_multiply, _bfloat16_sums, F32)


def emulate(monkeypatch):
    real, real_call, unit_of = Builder.instruction, Builder.call, functools.cache(MatrixUnit)

    def call(self, callee, result, *arguments):
        if hasattr(MatrixUnit, name := str(callee).removeprefix("llvm.x86.")):
            return getattr(unit_of(self), name)(*arguments)
        return real_call(self, callee, result, *arguments)

    def instruction(self, intrinsic, dtype, lanes, *operands):
        if intrinsic in DEFINITIONS:
            return DEFINITIONS[intrinsic](*operands)
        return real(self, intrinsic, dtype, lanes, *operands)

    monkeypatch.setattr(Builder, "instruction", instruction)
    monkeypatch.setattr(Builder, "call", call)
