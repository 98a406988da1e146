"""Reading and updating variables. A reference variable's op is its resource twin, but for returning the handle."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import dtypes
from tensorkiln.ir.dtypes import DType
from tensorkiln.ops.array.gathers import gather_nd, take
from tensorkiln.ops.array.operands import flatten, require_least_rank, require_rank
from tensorkiln.ops.array.scatters import combine_at, scatter_slices
from tensorkiln.ops.array.slicing import Masks, strided_window
from tensorkiln.ops.core.context import Context, VariableHandle
from tensorkiln.ops.core.registry import tf_op


def _variable(handle: Any) -> VariableHandle:
    p.require(isinstance(handle, VariableHandle), "its input is not a variable")
    return handle


def value_of(handle: Any, dtype: DType, context: Context) -> p.Tensor:
    value = context.state[_variable(handle)]
    is_right = value.dtype == dtypes.storage(dtype)
    p.require(is_right, "the variable '{}' is {}, not {}", handle.name, dtypes.NAMES[value.dtype], dtypes.NAMES[dtype])
    return value


def assigned(handle: Any, value: p.Tensor, context: Context) -> VariableHandle | None:
    """Write a variable, and give what the op returns."""
    context.state[_variable(handle)] = value
    return handle if context.op.results else None


@tf_op("VarHandleOp", "VariableV2", "Variable")
def handle(*, shared_name: str) -> VariableHandle:
    return VariableHandle(shared_name)


@tf_op("DisableCopyOnRead")
def disable_copy_on_read(resource: Any) -> None:
    """A hint about buffers, which the compiler plans itself."""


@tf_op("VarIsInitializedOp", "IsVariableInitialized")
def is_initialized(resource: Any, *, context: Context) -> p.Tensor:
    return p.constant(context.state.is_initialized(_variable(resource)))


@tf_op("ReadVariableOp")
def read(resource: Any, *, dtype: DType, context: Context) -> p.Tensor:
    return value_of(resource, dtype, context)


@tf_op("VariableShape")
def variable_shape(input: Any, *, out_type: DType, context: Context) -> p.Tensor:
    return p.from_sizes(list(context.state[_variable(input)].shape), out_type)


@tf_op("ResourceGather")
def gather(resource: Any, indices: p.Tensor, *, dtype: DType, batch_dims: int, context: Context) -> p.Tensor:
    axis = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    return take(value_of(resource, dtype, context), indices, axis, batch_dims)


@tf_op("ResourceGatherNd")
def gather_slices(resource: Any, indices: p.Tensor, *, dtype: DType, context: Context) -> p.Tensor:
    return gather_nd(value_of(resource, dtype, context), indices)


@tf_op("AssignVariableOp", "Assign")
def assign(resource: Any, value: p.Tensor, *, validate_shape: bool, context: Context) -> VariableHandle | None:
    if validate_shape and context.state.is_initialized(_variable(resource)):
        value = p.with_shape(value, context.state[resource].shape, "a value")
    return assigned(resource, value, context)


def _define_update(combine: Callable[[p.Tensor, p.Tensor], p.Tensor], *names: str) -> None:
    @tf_op(*names)
    def update(resource: Any, value: p.Tensor, *, context: Context) -> VariableHandle | None:
        old = value_of(resource, value.dtype, context)
        return assigned(resource, combine(old, p.with_shape(value, old.shape, "an update")), context)


_define_update(operator.add, "AssignAddVariableOp", "AssignAdd")
_define_update(operator.sub, "AssignSubVariableOp", "AssignSub")


@tf_op("ResourceCountUpTo", "CountUpTo")
def count_up_to(resource: Any, *, limit: int, T: DType, context: Context) -> p.Tensor:
    count = value_of(resource, T, context)
    require_rank(count, 0, "the counter")
    p.require(p.size_of(count) < limit, "the limit of {} is reached", limit, error=errors.OutOfRangeError)
    context.state[resource] = count + 1
    return count


def _divide_rows(x: p.Tensor, divisors: p.Tensor, indices: p.Tensor) -> p.Tensor:
    """One row after another, since an index may repeat and integer division does not commute with multiplying."""
    if dtypes.is_integer(x.dtype):
        p.check(p.ne(divisors, 0), "integer division by zero")
    rows = p.reshape(p.broadcast(divisors, (*indices.shape, *x.shape[1:])), (indices.size, *x.shape[1:]))

    def divide(step: Any, state: p.Tensors) -> p.Tensors:
        at = p.size_of(flatten(indices)[step])
        quotient = p.slice_axis(state[0], 0, at, 1) / p.slice_axis(rows, 0, step, 1)
        return [p.update_slice(state[0], quotient, p.replaced([0] * x.rank, 0, at))]

    return p.for_loop(indices.size, divide, [x])[0]


def _define_scatter(combine: str, name: str) -> None:
    @tf_op(f"ResourceScatter{name}", f"Scatter{name}")
    def scatter(resource: Any, indices: p.Tensor, updates: p.Tensor, *, context: Context) -> VariableHandle | None:
        x = value_of(resource, updates.dtype, context)
        require_least_rank(x, 1, "the variable")
        if updates.rank:
            updates = p.with_shape(updates, (*indices.shape, *x.shape[1:]), "updates")
        p.check_indices(indices, x.shape[0])
        x = _divide_rows(x, updates, indices) if combine == "div" else combine_at(x, updates, indices, combine=combine)
        return assigned(resource, x, context)


def _define_scatter_nd(combine: str, name: str) -> None:
    @tf_op(f"ResourceScatterNd{name}", f"ScatterNd{name}")
    def scatter_nd(
        ref: Any, indices: p.Tensor, updates: p.Tensor, *, bad_indices_policy: str, context: Context
    ) -> VariableHandle | None:
        x = value_of(ref, updates.dtype, context)
        return assigned(ref, scatter_slices(x, indices, updates, combine, bad_indices_policy), context)


for _combine, _name in {"set": "Update", "add": "Add", "sub": "Sub", "max": "Max", "min": "Min"}.items():
    _define_scatter(_combine, _name)
    _define_scatter_nd(_combine, _name)
_define_scatter("mul", "Mul")
_define_scatter("div", "Div")


@tf_op("ResourceStridedSliceAssign", "StridedSliceAssign")
def assign_slice(
    ref: Any, begin: p.Tensor, end: p.Tensor, strides: p.Tensor, value: p.Tensor, *, context: Context
) -> VariableHandle | None:
    x = value_of(ref, value.dtype, context)
    masks = Masks(*(context.op.attrs.get(f"{name}_mask", 0) for name in Masks._fields))
    return assigned(ref, strided_window(x.shape, begin, end, strides, masks).write(x, value), context)
