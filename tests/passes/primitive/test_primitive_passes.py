"""Passes over primitives: text in, text out, and the same values from both."""

import re

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32
from tensorkiln.ir.graph import TensorType, walk
from tensorkiln.ir.parser import parse_function
from tensorkiln.ir.printer import print_function
from tensorkiln.ir.verifier import verify
from tensorkiln.passes.dead_code import remove_dead_code
from tensorkiln.passes.primitive.hoist_from_loops import hoist_from_loops
from tensorkiln.passes.primitive.simplify import simplify
from tensorkiln.passes.primitive.unify_sizes import unify_sizes
from tensorkiln.primitives.replay import evaluate
from tensorkiln.primitives.tracing import trace
from tensorkiln.primitives.verification import check_primitive


def canonical(function):
    for value in [*function.body.arguments, *(value for op in walk(function.body) for value in op.results)]:
        value.name = ""
    numbers = {}
    return re.sub(r"[%$]\w+", lambda name: f"%{numbers.setdefault(name[0], len(numbers))}", print_function(function))


def check(transform, before, after=None):
    """With no `after`, nothing may change."""
    original, result = parse_function(before), remove_dead_code(transform(parse_function(before)))
    verify(result, check_primitive)
    assert canonical(result) == canonical(parse_function(after or before))
    generator = np.random.default_rng(0)
    arguments = [
        generator.uniform(1, 3, [size if isinstance(size, int) else 5 for size in value.type.dims]).astype(
            value.type.dtype
        )
        for value in original.body.arguments
    ]
    for got, want in zip(evaluate(result, *arguments), evaluate(original, *arguments), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_two_rotations_merge():
    check(
        simplify,
        """func @f(%x: f32[n,3,5]):
          %a: f32[3,5,n] = transpose %x perm=[1,2,0]
          %b: f32[5,n,3] = transpose %a perm=[1,2,0]
          return %b""",
        """func @f(%x: f32[n,3,5]):
          %b: f32[5,n,3] = transpose %x perm=[2,0,1]
          return %b""",
    )


def test_constants_fold_and_equal_ops_are_shared():
    check(
        simplify,
        """func @f(%x: f32[n]):
          %c: f32[] = constant value=f32[]{3.0}
          %d: f32[] = mul %c, %c
          %a: f32[n] = sub %x, %d
          %b: f32[n] = sub %x, %d
          %y: f32[n] = mul %a, %b
          return %y""",
        """func @f(%x: f32[n]):
          %d: f32[] = constant value=f32[]{9.0}
          %a: f32[n] = sub %x, %d
          %y: f32[n] = mul %a, %a
          return %y""",
    )


def test_a_small_constant_does_not_fold_into_a_huge_one():
    check(
        simplify,
        """func @f():
          %c: f32[] = constant value=f32[]{3.0}
          %y: f32[1000,1000] = broadcast %c shape=[1000,1000]
          return %y""",
    )


SCALED_PRODUCT = """func @f(%x: f32[n,2]):
  %w: f32[2,2] = constant value=f32[2,2]{0.1,0.2,0.3,0.7}
  %d: f32[n,2] = dot %x, %w
  %b: f32[2] = constant value=f32[2]{1.0,2.0}
  %a: f32[n,2] = add %d, %b
  %s: f32[2] = constant value=f32[2]{2.0,SCALE}
  %y: f32[n,2] = mul %a, %s
  return %y"""


def test_a_bias_and_a_scale_become_one_multiply_add():
    function = remove_dead_code(simplify(parse_function(SCALED_PRODUCT.replace("SCALE", "4.0"))))
    assert [op.name for op in function.body.ops if op.operands] == ["dot", "multiply_add"]
    x = np.float32([[1, 2], [-3, 0.5]])
    original = parse_function(SCALED_PRODUCT.replace("SCALE", "4.0"))
    np.testing.assert_allclose(evaluate(function, x), evaluate(original, x), rtol=1e-6)


def test_a_scale_stays_if_it_is_not_finite_or_the_product_has_other_users():
    check(simplify, SCALED_PRODUCT.replace("SCALE", "inf"))
    check(simplify, SCALED_PRODUCT.replace("SCALE", "4.0") + ", %d")


def test_adding_a_float_zero_stays_for_the_sake_of_negative_zero():
    check(
        simplify, "func @f(%x: f32[n]):\n %z: f32[] = constant value=f32[]{0.0}\n %y: f32[n] = add %x, %z\n return %y"
    )


def test_guarded_sizes_become_one():
    function = unify_sizes(parse_function("func @f(%x: f32[n], %y: f32[m]):\n guard fact=m-n==0\n return %x"))
    assert [value.type.dims for value in function.body.arguments] == [(sizes.symbol("m"),)] * 2


LOOP = """func @f(%xs: f32[4,2,3], %w: f32[3,3], %h: f32[2,3]):
  %zero: i64[] = constant value=i64[]{0}
  BEFORE
  %one: i64[] = constant value=i64[]{1}
  %four: i64[] = constant value=i64[]{4}
  %count: i64[], %last: f32[2,3] = while %zero, %h
    region(%i: i64[], %a: f32[2,3]):
      %more: bool[] = lt %i, %four
      return %more
    region(%j: i64[], %b: f32[2,3]):
      INSIDE
      %next: f32[2,3] = add %b, %term
      %k: i64[] = add %j, %one
      return %k, %next
  return %last"""


def loop(inside, before=""):
    return LOOP.replace("INSIDE", inside).replace("BEFORE", before)


def test_an_invariant_leaves_its_loop():
    check(hoist_from_loops, loop("%term: f32[2,3] = exp %h"), loop("", "%term: f32[2,3] = exp %h"))
    check(hoist_from_loops, loop("%term: f32[2,3] = sqrt %b"))


def test_the_product_of_each_input_is_taken_for_all_at_once():
    step = """read_size %j symbol=$0
      %s: f32[1,2,3] = slice SEQUENCE starts=[$0,0,0] shape=[1,2,3] strides=[1,1,1]
      %ROW: f32[2,3] = reshape %s shape=[2,3]"""
    check(
        hoist_from_loops,
        loop(step.replace("SEQUENCE", "%xs").replace("ROW", "x") + "\n%term: f32[2,3] = dot %x, %w"),
        loop(
            step.replace("SEQUENCE", "%all").replace("ROW", "term"),
            """%flat: f32[8,3] = reshape %xs shape=[8,3]
            %product: f32[8,3] = dot %flat, %w
            %all: f32[4,2,3] = reshape %product shape=[4,2,3]""",
        ),
    )


def test_a_loop_value_that_only_its_update_reads_is_dropped():
    function = parse_function(loop("%term: f32[2,3] = exp %b").replace("return %last", "return %count"))
    assert [op.name for op in walk(remove_dead_code(function).body) if op.name != "constant"] == ["while", "lt", "add"]


def test_a_slice_finds_its_part_under_hundreds_of_concats():
    def grow(x):
        for _ in range(400):
            x = p.concat([x, -x[-1:]], 0)
        return [x[:2]]

    function = remove_dead_code(simplify(trace(grow, [TensorType(F32, (2,))])))
    assert function.body.results == function.body.arguments
