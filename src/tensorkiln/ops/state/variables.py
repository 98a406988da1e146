"""Reading and updating variables. An op on a reference variable is like its twin on a resource, but returns it."""

from __future__ import annotations

import operator
from collections.abc import Callable

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.gathers import gather_nd, take
from tensorkiln.ops.array.operands import flatten, require_least_rank, require_rank
from tensorkiln.ops.array.scatters import combine_at, scatter_slices
from tensorkiln.ops.array.slicing import Masks, strided_window
from tensorkiln.ops.core.context import Context, VariableHandle
from tensorkiln.ops.core.registry import Effect, tf_op
from tensorkiln.ops.core.values import narrowed


def _variable(handle: object) -> VariableHandle:
    return narrowed(handle, VariableHandle, "a variable")


def value_of(handle: object, dtype: DType, context: Context) -> p.Tensor:
    variable = _variable(handle)
    value = context.state[variable]
    found, wanted = dtypes.NAMES[value.dtype], dtypes.NAMES[dtype]
    p.require(value.dtype == dtypes.storage(dtype), "the variable '{}' is {}, not {}", variable.name, found, wanted)
    return value


def assigned(handle: object, value: p.Tensor, context: Context) -> VariableHandle | None:
    """Write a variable, and give what the op returns."""
    variable = _variable(handle)
    context.state[variable] = value
    return variable if context.op.results else None


@tf_op("VarHandleOp", "VariableV2", "Variable", effect=Effect.NAMES)
def handle(*, shared_name: str) -> VariableHandle:
    return VariableHandle(shared_name)


@tf_op("DisableCopyOnRead", effect=Effect.WRITES)
def disable_copy_on_read(resource: object) -> None:
    """A hint about buffers, which the compiler plans itself."""


@tf_op("VarIsInitializedOp", "IsVariableInitialized", effect=Effect.READS)
def is_initialized(resource: object, *, context: Context) -> p.Tensor:
    return p.constant(context.state.is_initialized(_variable(resource)))


@tf_op("ReadVariableOp", effect=Effect.READS)
def read(resource: object, *, dtype: DType, context: Context) -> p.Tensor:
    return value_of(resource, dtype, context)


@tf_op("VariableShape", effect=Effect.READS)
def variable_shape(input: object, *, out_type: DType, context: Context) -> p.Tensor:
    return p.from_sizes(list(context.state[_variable(input)].shape), out_type)


@tf_op("ResourceGather", effect=Effect.READS)
def gather(resource: object, indices: p.Tensor, *, dtype: DType, batch_dims: int, context: Context) -> p.Tensor:
    axis = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return take(value_of(resource, dtype, context), indices, axis, batch_dims)


@tf_op("ResourceGatherNd", effect=Effect.READS)
def gather_slices(resource: object, indices: p.Tensor, *, dtype: DType, context: Context) -> p.Tensor:
    return gather_nd(value_of(resource, dtype, context), indices)


@tf_op("AssignVariableOp", "Assign", effect=Effect.WRITES)
def assign(resource: object, value: p.Tensor, *, validate_shape: bool, context: Context) -> VariableHandle | None:
    if validate_shape and context.state.is_initialized(_variable(resource)):
        value = p.with_shape(value, context.state[_variable(resource)].shape, "a value")
    return assigned(resource, value, context)


def _define_update(combine: Callable[[p.Tensor, p.Tensor], p.Tensor], *names: str) -> None:
    @tf_op(*names, effect=Effect.WRITES)
    def update(resource: object, value: p.Tensor, *, context: Context) -> VariableHandle | None:
        old = value_of(resource, value.dtype, context)
        return assigned(resource, combine(old, p.with_shape(value, old.shape, "an update")), context)


_define_update(operator.add, "AssignAddVariableOp", "AssignAdd")
_define_update(operator.sub, "AssignSubVariableOp", "AssignSub")


@tf_op("ResourceCountUpTo", "CountUpTo", effect=Effect.WRITES)
def count_up_to(resource: object, *, limit: int, T: DType, context: Context) -> p.Tensor:
    count = value_of(resource, T, context)
    require_rank(count, 0, "the counter")
    p.require(p.size_of(count) < limit, "the limit of {} is reached", limit, error=errors.OutOfRangeError)
    context.state[_variable(resource)] = count + 1
    return count


def _divide_rows(x: p.Tensor, divisors: p.Tensor, indices: p.Tensor) -> p.Tensor:
    """One row after another, since an index may repeat and integer division does not commute with multiplying."""
    if dtypes.is_integer(x.dtype):
        p.check(p.ne(divisors, 0), "integer division by zero")
    rows = p.reshape(p.broadcast(divisors, (*indices.shape, *x.shape[1:])), (indices.size, *x.shape[1:]))

    def divide(step: Dim, state: p.Tensors) -> p.Tensors:
        at = p.size_of(flatten(indices)[step])
        quotient = p.slice_axis(state[0], 0, at, 1) / p.slice_axis(rows, 0, step, 1)
        return [p.update_slice(state[0], quotient, p.replaced([0] * x.rank, 0, at))]

    return p.for_loop(indices.size, divide, [x])[0]


def _define_scatter(combine: str, name: str) -> None:
    @tf_op(f"ResourceScatter{name}", f"Scatter{name}", effect=Effect.WRITES)
    def scatter(resource: object, indices: p.Tensor, updates: p.Tensor, *, context: Context) -> VariableHandle | None:
        x = value_of(resource, updates.dtype, context)
        require_least_rank(x, 1, "the variable")
        if updates.rank:
            updates = p.with_shape(updates, (*indices.shape, *x.shape[1:]), "updates")
        p.check_indices(indices, x.shape[0])
        x = _divide_rows(x, updates, indices) if combine == "div" else combine_at(x, updates, indices, combine=combine)
        return assigned(resource, x, context)


def _define_scatter_nd(combine: str, name: str) -> None:
    @tf_op(f"ResourceScatterNd{name}", f"ScatterNd{name}", effect=Effect.WRITES)
    def scatter_nd(
        ref: object, indices: p.Tensor, updates: p.Tensor, *, bad_indices_policy: str, context: Context
    ) -> VariableHandle | None:
        x = value_of(ref, updates.dtype, context)
        return assigned(ref, scatter_slices(x, indices, updates, combine, bad_indices_policy), context)


for _combine, _name in {"set": "Update", "add": "Add", "sub": "Sub", "max": "Max", "min": "Min"}.items():
    _define_scatter(_combine, _name)
    _define_scatter_nd(_combine, _name)
_define_scatter("mul", "Mul")
_define_scatter("div", "Div")


@tf_op("ResourceStridedSliceAssign", "StridedSliceAssign", effect=Effect.WRITES)
def assign_slice(
    ref: object, begin: p.Tensor, end: p.Tensor, strides: p.Tensor, value: p.Tensor, *, context: Context
) -> VariableHandle | None:
    x = value_of(ref, value.dtype, context)
    masks = Masks(*(context.op.attrs.get(f"{name}_mask", 0) for name in Masks._fields))
    return assigned(ref, strided_window(x.shape, begin, end, strides, masks).write(x, value), context)
