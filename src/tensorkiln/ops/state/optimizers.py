"""The optimiser ops. A rule maps variables, a gradient and scalars to the variables' new values.

Each rule serves its dense and sparse ops, on resource and reference variables. Its parameters have the names of their
inputs and attributes.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TypeAlias

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import require_least_rank, require_rank
from tensorkiln.ops.core.context import Context, VariableHandle
from tensorkiln.ops.core.registry import Effect, find_signature, tf_op
from tensorkiln.ops.core.signatures import OpSignature
from tensorkiln.ops.math.floats import sign
from tensorkiln.ops.state.variables import assigned, value_of
from tensorkiln.primitives import Tensor, Tensors

UpdateRule: TypeAlias = Callable[..., Tensors]


def _optimizer(*names: str) -> Callable[[UpdateRule], UpdateRule]:
    def register(rule: UpdateRule) -> UpdateRule:
        for name in names:
            for prefix in ("Apply", "ResourceApply", "SparseApply", "ResourceSparseApply"):
                if signature := find_signature(prefix + name):
                    _define(signature, rule)
        return rule

    return register


def _define(signature: OpSignature, rule: UpdateRule) -> None:
    count = len([port for port in signature.inputs if port.is_handle])
    wanted = inspect.signature(rule).parameters

    @tf_op(signature.name, effect=Effect.WRITES)
    def apply(*inputs: Tensor, T: DType, context: Context) -> VariableHandle | None:
        handles = inputs[:count]
        scalars = {port.name: value for port, value in zip(signature.inputs[count:], inputs[count:], strict=True)}
        grad, indices = scalars.pop("grad" if "grad" in scalars else "delta"), scalars.pop("indices", None)
        for name, scalar in scalars.items():
            require_rank(scalar, 0, name)
        options = {name: value for name, value in context.op.attrs.items() if name in wanted}
        var, *slots = (value_of(handle, T, context) for handle in handles)
        old = [var, *(p.with_shape(slot, var.shape, "a slot") for slot in slots)]

        def step(variables: Tensors, grad: Tensor) -> Tensors:
            return rule(*variables, p.with_shape(grad, variables[0].shape, "a gradient"), **scalars, **options)

        new = step(old, grad) if indices is None else _row_by_row(step, old, grad, indices)
        for handle, value in zip(handles[1:], new[1:], strict=True):
            assigned(handle, value, context)
        return assigned(handles[0], new[0], context)


def _row_by_row(step: UpdateRule, variables: Tensors, grad: Tensor, indices: Tensor) -> Tensors:
    """Apply a rule to the rows at `indices`. One whose index repeats is updated that many times."""
    require_least_rank(variables[0], 1, "the variable")
    require_rank(indices, 1, "indices")
    rows, *inner = variables[0].shape
    grad = p.with_shape(grad, (*indices.shape, *inner), "a gradient")
    p.check_indices(indices, rows)

    def update(position: Dim, state: Tensors) -> Tensors:
        at = p.size_of(indices[position])
        updated = step([p.slice_axis(x, 0, at, 1) for x in state], p.slice_axis(grad, 0, position, 1))
        return [p.update_slice(x, row, [at] + [0] * len(inner)) for x, row in zip(state, updated, strict=True)]

    return p.for_loop(indices.shape[0], update, variables)


def _shrunk(x: Tensor, amount: Tensor) -> Tensor:
    """`x` moved towards zero by `amount`, and no further than zero."""
    return sign(x) * p.maximum(abs(x) - p.maximum(amount, 0), 0)


def _averaged(average: Tensor, sample: Tensor, decay: Tensor) -> Tensor:
    return average + (sample - average) * (1 - decay)


@_optimizer("GradientDescent")
def gradient_descent(var: Tensor, grad: Tensor, *, alpha: Tensor) -> Tensors:
    return [var - grad * alpha]


@_optimizer("ProximalGradientDescent")
def proximal_gradient_descent(var: Tensor, grad: Tensor, *, alpha: Tensor, l1: Tensor, l2: Tensor) -> Tensors:
    return [_shrunk(var - grad * alpha, alpha * l1) / (1 + l2 * alpha)]


@_optimizer("Momentum")
def momentum(var: Tensor, accum: Tensor, grad: Tensor, *, lr: Tensor, momentum: Tensor, use_nesterov: bool) -> Tensors:
    accum = accum * momentum + grad
    return var - (grad + accum * momentum if use_nesterov else accum) * lr, accum


@_optimizer("KerasMomentum")
def keras_momentum(
    var: Tensor, accum: Tensor, grad: Tensor, *, lr: Tensor, momentum: Tensor, use_nesterov: bool
) -> Tensors:
    accum = accum * momentum - grad * lr
    return var + (accum * momentum - grad * lr if use_nesterov else accum), accum


@_optimizer("Adagrad", "AdagradV2")
def adagrad(
    var: Tensor, accum: Tensor, grad: Tensor, *, lr: Tensor, update_slots: bool, epsilon: p.Operand = 0
) -> Tensors:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (p.sqrt(accum) + epsilon), accum


@_optimizer("ProximalAdagrad")
def proximal_adagrad(var: Tensor, accum: Tensor, grad: Tensor, *, lr: Tensor, l1: Tensor, l2: Tensor) -> Tensors:
    accum = accum + grad * grad
    return *proximal_gradient_descent(var, grad, alpha=lr / p.sqrt(accum), l1=l1, l2=l2), accum


@_optimizer("AdagradDA")
def adagrad_dual_averaging(
    var: Tensor,
    total: Tensor,
    squares: Tensor,
    grad: Tensor,
    *,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    global_step: Tensor,
) -> Tensors:
    total, squares, steps = total + grad, squares + grad * grad, p.convert(global_step, var.dtype)
    return -lr * _shrunk(total, l1 * steps) / (l2 * steps * lr + p.sqrt(squares)), total, squares


@_optimizer("Adadelta")
def adadelta(
    var: Tensor, accum: Tensor, accum_update: Tensor, grad: Tensor, *, lr: Tensor, rho: Tensor, epsilon: Tensor
) -> Tensors:
    accum = _averaged(accum, grad * grad, rho)
    update = p.sqrt(accum_update + epsilon) / p.sqrt(accum + epsilon) * grad
    return var - update * lr, accum, _averaged(accum_update, update * update, rho)


def _adam_rate(lr: Tensor, beta1_power: Tensor, beta2_power: Tensor) -> Tensor:
    return lr * p.sqrt(1 - beta2_power) / (1 - beta1_power)


@_optimizer("Adam")
def adam(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    grad: Tensor,
    *,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
    use_nesterov: bool,
    **rate: Tensor,
) -> Tensors:
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    direction = _averaged(m, grad, beta1) if use_nesterov else m
    return var - direction * _adam_rate(**rate) / (p.sqrt(v) + epsilon), m, v


@_optimizer("AdamWithAmsgrad")
def amsgrad(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    vhat: Tensor,
    grad: Tensor,
    *,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
    **rate: Tensor,
) -> Tensors:
    m, v = _averaged(m, grad, beta1), _averaged(v, grad * grad, beta2)
    vhat = p.maximum(vhat, v)
    return var - m * _adam_rate(**rate) / (p.sqrt(vhat) + epsilon), m, v, vhat


@_optimizer("AdaMax")
def adamax(
    var: Tensor,
    m: Tensor,
    v: Tensor,
    grad: Tensor,
    *,
    beta1_power: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
) -> Tensors:
    m, v = _averaged(m, grad, beta1), p.maximum(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@_optimizer("RMSProp")
def rms_prop(
    var: Tensor, ms: Tensor, mom: Tensor, grad: Tensor, *, lr: Tensor, rho: Tensor, momentum: Tensor, epsilon: Tensor
) -> Tensors:
    ms = _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / p.sqrt(ms + epsilon)
    return var - mom, ms, mom


@_optimizer("CenteredRMSProp")
def centered_rms_prop(
    var: Tensor,
    mg: Tensor,
    ms: Tensor,
    mom: Tensor,
    grad: Tensor,
    *,
    lr: Tensor,
    rho: Tensor,
    momentum: Tensor,
    epsilon: Tensor,
) -> Tensors:
    mg, ms = _averaged(mg, grad, rho), _averaged(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / p.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@_optimizer("Ftrl", "FtrlV2")
def ftrl(
    var: Tensor,
    accum: Tensor,
    linear: Tensor,
    grad: Tensor,
    *,
    lr: Tensor,
    l1: Tensor,
    l2: Tensor,
    lr_power: Tensor,
    multiply_linear_by_lr: bool,
    l2_shrinkage: p.Operand = 0,
) -> Tensors:
    scale = lr if multiply_linear_by_lr else p.constant(1, lr.dtype)
    inverse_rate = p.constant(1, lr.dtype) if multiply_linear_by_lr else 1 / lr
    new_accum = accum + grad * grad
    before, after = p.pow(accum, -lr_power) * inverse_rate, p.pow(new_accum, -lr_power) * inverse_rate
    linear = linear + (grad + 2 * var * l2_shrinkage) * scale - (after - before) * var
    var = p.select(abs(linear) > l1 * scale, -_shrunk(linear, l1 * scale) / (after + 2 * l2 * scale), 0)
    return var, new_accum, linear


@_optimizer("AddSign")
def add_sign(
    var: Tensor, m: Tensor, grad: Tensor, *, lr: Tensor, alpha: Tensor, sign_decay: Tensor, beta: Tensor
) -> Tensors:
    m = _averaged(m, grad, beta)
    return var - lr * (alpha + sign_decay * sign(grad) * sign(m)) * grad, m


@_optimizer("PowerSign")
def power_sign(
    var: Tensor, m: Tensor, grad: Tensor, *, lr: Tensor, logbase: Tensor, sign_decay: Tensor, beta: Tensor
) -> Tensors:
    m = _averaged(m, grad, beta)
    return var - lr * p.exp(logbase * sign_decay * sign(grad) * sign(m)) * grad, m
