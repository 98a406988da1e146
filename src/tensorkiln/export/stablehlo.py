"""A model as one module of StableHLO, with its weights."""

from __future__ import annotations

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.export.exported_call import ExportedCall
from tensorkiln.export.guards import trace_versions
from tensorkiln.export.requests import make_request
from tensorkiln.formats.stablehlo import write_module
from tensorkiln.formats.stablehlo.expand import optimize_for_stablehlo
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, TensorType, symbols_in, types_of, with_sizes
from tensorkiln.model.call import Call
from tensorkiln.primitives.replay import Replay
from tensorkiln.primitives.tracing import trace
from tensorkiln.system.log import logger


def export_stablehlo(call: Call) -> str:
    """The variables that the model writes follow its inputs, and their new values follow its results."""
    exported = ExportedCall(call.session, make_request(call))
    written = [variable.name for variable in exported.variables if variable.is_written]
    if not exported.fetches and not written:
        raise errors.InvalidArgumentError("there is nothing to compute; fetch a tensor")
    version = trace_versions(exported)[0]
    if version.conditions:
        logger().warning("the module serves only calls where %s; its status reports any other", version.conditions)
    names = [each.name for each in exported.inputs] + [variable.name for variable in exported.variables]
    function = optimize_for_stablehlo(_checking_sizes(version.function, names))
    return write_module(
        function, argument_names=names, result_names=[*(x.name for x in exported.fetches), *written]
    ).text


def _checking_sizes(function: Function, names: list[str]) -> Function:
    """StableHLO's open sizes have no names, so those that must be equal are compared."""
    types = types_of(function.body.arguments)
    # They are also int32s, which settles some checks for overflow.
    bounded = {unknown: sizes.Symbol(unknown.text, 0, 2**31 - 1).size for unknown in symbols_in(types)}
    declared, seen = [with_sizes(type, bounded) for type in types], set[sizes.Dim]()

    def distinct(dim: sizes.Dim, label: str) -> sizes.Dim:
        is_repeated = dim in seen and not isinstance(dim, int)
        seen.add(dim)
        return sizes.symbol(label) if is_repeated else dim

    def checked(*arguments: p.Tensor) -> list[p.Tensor]:
        triples = zip(arguments, declared, names, strict=True)
        return Replay().region(function.body, [p.with_shape(x, type.dims, f"'{name}'") for x, type, name in triples])

    types = [
        TensorType(type.dtype, tuple(distinct(dim, f"__{at}_{axis}") for axis, dim in enumerate(type.dims)))
        for at, type in enumerate(declared)
    ]
    return trace(checked, types, name=function.name)
