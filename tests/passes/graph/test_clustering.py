import textwrap

import pytest

from tensorkiln.ir.graph import walk
from tensorkiln.ir.parser import parse_function
from tensorkiln.ir.printer import print_function
from tensorkiln.ir.verifier import verify
from tensorkiln.passes.graph.clustering import CLUSTER, form_clusters, host_ops


def clustered(text, forced=()):
    function = parse_function(textwrap.dedent(text))
    before = print_function(function)
    result = form_clusters(function, {op: "it was asked" for op in function.body.ops if op.name in forced})
    verify(result)
    assert print_function(function) == before
    return result


def outline(region):
    """A host op's name, a list of names for a cluster, and a dict for control flow on the host."""

    def shown(op):
        if op.name == CLUSTER:
            return [inner.name for inner in op.regions[0].ops]
        return {op.name: [outline(inner) for inner in op.regions]} if op.regions else op.name

    return [shown(op) for op in region.ops]


def test_a_numeric_function_is_one_cluster_of_the_arguments_that_it_uses():
    function = clustered("""
        func @f(%unused: string[*], %x: f32[?]):
          %c: f32[*] = Const value=f32[]{2.0}
          %y: f32[*] = Mul %x, %c
          return %y, %c, %y, %x""")
    assert outline(function.body) == [["Const", "Mul"]]
    assert function.body.ops[0].operands == function.body.arguments[1:]
    assert function.body.ops[0].results == function.body.results


def test_ops_that_are_not_adjacent_join_one_cluster():
    function = clustered("""
        func @f(%a: string[*], %b: string[*], %x: f32[*]):
          %early: f32[*] = Exp %x
          %p: f32[*] = StringToNumber %a
          %q: f32[*] = Mul %p, %early
          %r: f32[*] = StringToNumber %b
          %s: f32[*] = AddV2 %q, %r
          return %s""")
    assert outline(function.body) == ["StringToNumber", "StringToNumber", ["Exp", "Mul", "AddV2"]]


def test_a_cluster_closes_no_cycle_and_weights_are_copied_into_each():
    function = clustered("""
        func @f(%x: f32[*]):
          %h: resource[*] = VarHandleOp shared_name="w"
          %w: f32[*] = ReadVariableOp %h
          %t: f32[*] = Neg %w
          %a: f32[*] = Mul %x, %t
          %text: string[*] = AsString %a
          %b: f32[*] = StringToNumber %text
          %c: f32[*] = Sub %b, %t
          %d: f32[*] = AddV2 %a, %c
          return %d""")
    weights = ["VarHandleOp", "ReadVariableOp", "Neg"]
    assert outline(function.body) == [[*weights, "Mul"], "AsString", "StringToNumber", [*weights, "Sub", "AddV2"]]
    assert len(function.body.ops[0].results) == 1


def test_a_read_of_a_written_variable_stays_before_the_write():
    function = clustered("""
        func @f(%text: string[*]):
          %h: resource[*] = VarHandleOp shared_name="w"
          %old: f32[*], ^0 = ReadVariableOp %h
          %new: f32[*] = StringToNumber %text
          ^1 = AssignVariableOp %h, %new _xla_outside_compilation="0" after[^0]
          %y: f32[*] = Mul %old, %new after[^1]
          return %y after[^1]""")
    assert outline(function.body) == [
        ["VarHandleOp", "ReadVariableOp"],
        "StringToNumber",
        "VarHandleOp",
        "AssignVariableOp",
        ["Mul"],
    ]
    assert host_ops(function)[1][1] == "it is marked for outside compilation"


def test_order_holds_through_a_constant():
    function = clustered("""
        func @f(%text: string[*], %x: f32[*]):
          ^0 = PrintV2 %text
          %c: f32[*] = Const value=f32[]{2.0} after[^0]
          %y: f32[*] = Mul %x, %c
          return %y after[^0]""")
    assert outline(function.body) == ["PrintV2", ["Const", "Mul"]]


def test_the_host_looks_constants_up_and_computes_none():
    function = clustered("""
        func @f():
          %c: f32[*] = Const value=f32[]{2.0}
          %e: f32[*] = Exp %c
          %a: string[*] = AsString %c
          %b: string[*] = AsString %e
          return %a, %b""")
    assert outline(function.body) == [["Const", "Exp", "Identity"], "Const", "AsString", "AsString"]


def test_a_loop_with_a_host_op_has_clusters_inside():
    function = clustered("""
        func @f(%x: f32[*]):
          %limit: f32[*] = Const value=f32[]{9.0}
          %y: f32[*] = While %x
            region(%i: f32[*]):
              %more: bool[*] = Less %i, %limit
              return %more
            region(%j: f32[*]):
              %text: string[*] = AsString %j
              %k: f32[*] = StringToNumber %text
              %next: f32[*] = AddV2 %k, %limit
              return %next
          return %y""")
    condition, body = [["Const", "Less"]], ["AsString", "StringToNumber", ["Const", "AddV2"]]
    assert outline(function.body) == [{"While": [condition, body]}]


LISTS = """
    func @f(%shape: i32[*], %x: f32[*], %text: string[*]):
      %list: variant[*] = TensorListFromTensor %x, %shape
      %item: f32[*] = {}
      %longer: variant[*] = TensorListPushBack %list, %item
      %y: f32[*] = TensorListStack %longer, %shape
      return %y"""


def test_a_list_moves_whole_into_a_later_cluster():
    function = clustered(LISTS.format("StringToNumber %text"))
    assert outline(function.body) == [
        "StringToNumber",
        ["TensorListFromTensor", "TensorListPushBack", "TensorListStack"],
    ]


def test_a_list_that_lives_across_a_host_op_stays_on_the_host():
    between = "TensorListStack %list, %shape\n%s: string[*] = AsString %first\n%item: f32[*] = StringToNumber %s"
    function = clustered(LISTS.replace("%item: f32", "%first: f32").format(between))
    assert all(isinstance(step, str) for step in outline(function.body))


def test_a_forced_op_splits_its_cluster():
    text = """
        func @f(%x: f32[*]):
          %a: f32[*] = Exp %x
          %b: f32[*] = Neg %a
          %c: f32[*] = Log %b
          return %c"""
    assert outline(clustered(text, forced=["Neg"]).body) == [["Exp"], "Neg", ["Log"]]


def test_a_long_chain_with_many_host_ops():
    names = ["AsString", "StringToNumber", "Neg", "Exp"] * 1000
    lines = [
        f"%{at + 1}: {'string' if name == 'AsString' else 'f32'}[*] = {name} %{at}" for at, name in enumerate(names)
    ]
    function = clustered("\n".join(["func @f(%0: f32[*]):", *lines, f"return %{len(names)}"]))
    assert outline(function.body) == ["AsString", "StringToNumber", ["Neg", "Exp"]] * 1000


@pytest.mark.parametrize("folded", ["Squeeze %c squeeze_dims=[]", "MatrixDeterminant %c"])
def test_the_users_of_a_folded_op_still_wait_for_its_checks(folded):
    function = clustered(f"""
        func @f(%s: string[*]):
          %p: bool[*] = RegexFullMatch %s, %s
          %q: bool[*] = LogicalNot %p
          ^check = Assert %q, %q
          %c: f32[*] = Const value=f32[1,1]{{3.0}}
          %y: f32[*] = {folded} after[^check]
          %text: string[*] = AsString %y
          ^print = PrintV2 %text
          return after[^print]""")
    names = [op.name for op in walk(function.body)]
    assert "MatrixDeterminant" not in names and names.index("Assert") < names.index("PrintV2")
