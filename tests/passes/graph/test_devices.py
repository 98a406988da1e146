"""Clusters for each device, and what is hoisted out of a replicated function."""

import textwrap

import pytest

from tensorkiln.ir.attributes import DEVICE
from tensorkiln.ir.graph import walk
from tensorkiln.ir.parser import parse_function
from tensorkiln.ir.verifier import verify
from tensorkiln.passes.graph.clustering import CLUSTER, form_clusters
from tensorkiln.passes.graph.split_replicated import split_replicated


def names(region):
    return " ".join(op.name for op in region.ops)


def clusters(text):
    function = form_clusters(parse_function(textwrap.dedent(text)), resolve=lambda name: name.removeprefix("home"))
    verify(function)
    assert all(op.name == CLUSTER for op in walk(function.body) if DEVICE in op.attrs)
    found = [op for op in walk(function.body) if op.name == CLUSTER]
    return [(op.attrs.get(DEVICE), names(op.regions[0])) for op in found]


def test_ops_of_one_device_join_unless_that_closes_a_cycle():
    assert clusters("""
        func @f(%x: f32[?]):
          %a: f32[*] = Exp %x _device="A"
          %b: f32[*] = Sin %x _device="B"
          %c: f32[*] = Cos %a _device="A"
          %d: f32[*] = Mul %b, %c _device="B"
          %e: f32[*] = Neg %d _device="A"
          return %e""") == [("A", "Exp Cos"), ("B", "Sin Mul"), ("A", "Neg")]


def test_constants_and_other_names_of_the_default_device_split_nothing():
    assert clusters("""
        func @f(%x: f32[?]):
          %c: f32[*] = Const value=f32[]{2.0} _device="A"
          %a: f32[*] = Mul %x, %c _device="home"
          %b: f32[*] = Sin %a _device="REPLICA"
          %d: f32[*] = Cos %b
          return %d""") == [(None, "Const Mul Sin Cos")]


@pytest.mark.parametrize(
    ("inner", "expected"), [("", [("A", "If")]), ('_device="B"', [("A", "Exp"), ("B", "Sin")])], ids=["same", "mixed"]
)
def test_control_flow_passes_its_device_on(inner, expected):
    text = f"""
        func @f(%p: bool[], %x: f32[?]):
          %y: f32[*] = If %p _device="A"
            region ():
              %a: f32[*] = Exp %x
              return %a
            region ():
              %b: f32[*] = Sin %x {inner}
              return %b
          return %y"""
    assert clusters(text) == expected


def hoisted(text, frozen=()):
    """The first argument differs among the replicas."""
    prelude, replica = split_replicated(parse_function(textwrap.dedent(text)), [0], frozen)
    verify(prelude)
    verify(replica)
    assert len(replica.body.arguments) == len(prelude.body.arguments) + len(prelude.body.results)
    return names(prelude.body), names(replica.body)


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("Exp %w", ("Exp Const Mul", "AddV2")),
        ('Exp %w _device="GPU:0"', ("Exp Const Mul", "AddV2")),
        ('Exp %w _device="REPLICA"', ("", "Exp Const Mul AddV2")),
        ("Exp %x", ("", "Exp Const Mul AddV2")),
        ("RandomShuffle %w", ("", "RandomShuffle Const Mul AddV2")),
        ("Const value=f32[]{1.0}", ("", "Const Const Mul AddV2")),
    ],
)
def test_what_is_hoisted(first, expected):
    text = f"""
        func @f(%x: f32[?], %w: f32[?]):
          %a: f32[*] = {first}
          %c: f32[*] = Const value=f32[]{{2.0}}
          %b: f32[*] = Mul %a, %c
          %y: f32[*] = AddV2 %x, %b
          return %y"""
    assert hoisted(text) == expected


def test_control_flow_stays_if_it_holds_an_op_on_the_virtual_device():
    text = """
        func @f(%x: f32[?], %p: bool[], %w: f32[?]):
          %a: f32[*] = If %p
            region ():
              %b: f32[*] = Exp %w {}
              return %b
            region ():
              return %w
          %y: f32[*] = Mul %x, %a
          return %y"""
    assert hoisted(text.format("")) == ("If", "Mul")
    assert hoisted(text.format('_device="REPLICA"')) == ("", "If Mul")


def test_a_read_is_hoisted_unless_it_follows_a_write():
    assert hoisted("""
        func @f(%x: f32[?]):
          %v: resource[*] = VarHandleOp shared_name="v"
          ^read, %before: f32[*] = ReadVariableOp %v
          ^write = AssignVariableOp %v, %x after [^read]
          %later: f32[*] = ReadVariableOp %v after [^write]
          %y: f32[*] = Mul %before, %later
          return %y after [^write]""") == (
        "VarHandleOp ReadVariableOp",
        "VarHandleOp AssignVariableOp ReadVariableOp Mul",
    )


def test_a_frozen_variable_stays_a_constant_of_the_replicas():
    text = """
        func @f(%x: f32[?]):
          %v: resource[*] = VarHandleOp shared_name="v"
          %w: f32[*] = ReadVariableOp %v
          %y: f32[*] = Mul %x, %w
          return %y"""
    assert hoisted(text) == ("VarHandleOp ReadVariableOp", "Mul")
    assert hoisted(text, ["v"]) == ("", "VarHandleOp ReadVariableOp Mul")


def test_an_op_stays_behind_the_assertion_that_guards_it():
    assert hoisted("""
        func @f(%p: bool[], %w: f32[?]):
          ^check = Assert %p
          %y: f32[*] = Exp %w after [^check]
          return %y""") == ("", "Assert Exp")
