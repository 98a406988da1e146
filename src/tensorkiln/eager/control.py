"""Branches and loops. Outside a trace they are Python's; inside one they are ops with regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorkiln.eager.arrays import constant, reshape
from tensorkiln.eager.recording import TracedRegion, convert, current_recorder, holds_tensors, trace_region
from tensorkiln.eager.structures import Nest, NestFunction, Structure, flatten, map_leaves
from tensorkiln.eager.tensors import Form, Tensor, TensorLike, misuse
from tensorkiln.ir import dtypes
from tensorkiln.ir.shapes import Shape, common_shape, fits
from tensorkiln.model.inputs import TensorSpec, parse_shape


def cond(pred: TensorLike, true_fn: Callable[[], Nest], false_fn: Callable[[], Nest], name: str | None = None) -> Nest:
    """What one of two functions returns. Both must give the same structure and dtypes; only one runs."""
    _require_functions(true_fn=true_fn, false_fn=false_fn)
    recorder = current_recorder()
    if recorder is None or isinstance(pred, bool):
        return map_leaves(constant, true_fn() if _predicate(pred, "pred") else false_fn())
    chooser, then = _predicate(pred, "pred"), trace_region(true_fn)
    otherwise = trace_region(lambda: _like(false_fn(), then.structure, then.results, "what false_fn returns"))
    forms = [
        Form(a.dtype, common_shape(a.shape, b.shape)) for a, b in zip(then.results, otherwise.results, strict=True)
    ]
    return then.structure.build(recorder.record("If", [chooser], forms, {}, [then.region, otherwise.region]))


def while_loop(
    cond: Callable[..., TensorLike],
    body: NestFunction,
    loop_vars: Sequence[Nest],
    shape_invariants: Sequence[Nest] | None = None,
    *,
    parallel_iterations: int = 10,
    maximum_iterations: TensorLike = None,
    name: str | None = None,
) -> Nest:
    """Repeat `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds, and give the last values.

    A loop value keeps its dtype. Its sizes may change, with or without `shape_invariants`, a `TensorSpec` for each.
    `parallel_iterations` is ignored: the iterations run one after another.
    """
    _require_functions(cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise misuse("loop_vars must be a list or a tuple with at least one value")
    leaves, structure = flatten(loop_vars)
    values = list(map(constant, leaves))
    count = len(values)
    forms = [Form(value.dtype, value.shape) for value in values]
    if shape_invariants is not None:
        shapes = structure.leaves_of(shape_invariants, "shape_invariants")
        forms = [Form(value.dtype, _invariant(shape, value)) for value, shape in zip(values, shapes, strict=True)]
    if maximum_iterations is not None:  # what is left of them is one more loop value
        values.append(constant(maximum_iterations))
        forms.append(Form(values[-1].dtype, ()))

    def test(*state: Tensor) -> Tensor:
        verdict = _predicate(cond(*structure.build(state)), "what cond returns")
        return verdict & (state[count] > 0) if state[count:] else verdict

    def step(*state: Tensor) -> list[Tensor]:
        returned = body(*structure.build(state))
        if len(loop_vars) == 1 and not (isinstance(returned, list | tuple) and len(returned) == 1):
            returned = [returned]
        return [*_like(returned, structure, state[:count], "what body returns"), *(x - 1 for x in state[count:])]

    recorder = current_recorder()
    if recorder is None:
        while test(*values):
            values = step(*values)
        return structure.build(values)
    update, forms = _trace_until_steady(step, forms)
    return structure.build(
        recorder.record("While", values, forms, {}, [trace_region(test, forms).region, update.region])
    )


def _trace_until_steady(step: Callable[..., list[Tensor]], forms: list[Form]) -> tuple[TracedRegion, list[Form]]:
    """Python may have relied on a size that the body changes, so it is traced again without that size."""
    while True:
        update = trace_region(step, forms)
        relaxed = [Form(a.dtype, common_shape(a.shape, b.shape)) for a, b in zip(forms, update.results, strict=True)]
        if relaxed == forms:
            return update, forms
        forms = relaxed


def _invariant(given: Nest, initial: Tensor) -> Shape:
    shape = parse_shape("a loop value", given.shape if isinstance(given, TensorSpec) else given)
    if not fits(initial.shape, shape):
        raise misuse(f"a loop value of shape {initial.shape} does not fit its invariant {shape}")
    return common_shape(initial.shape, shape)


def _like(returned: Nest, structure: Structure, models: Sequence[Tensor], subject: str) -> list[Tensor]:
    pairs = list(zip(structure.leaves_of(returned, subject), models, strict=True))
    if any(isinstance(x, list | tuple) and holds_tensors(x) for x, _ in pairs):
        raise misuse(f"{subject} must be structured as {structure}, not as {flatten(returned)[1]}")
    return [convert(x, like.dtype, subject) if holds_tensors(x) else constant(x, like.dtype) for x, like in pairs]


def _predicate(value: TensorLike, label: str) -> Tensor:
    tensor = constant(value)
    if tensor.dtype == dtypes.BOOL and tensor.ndim and fits(tensor.shape, (1,) * tensor.ndim):
        return reshape(tensor, [])
    if tensor.dtype != dtypes.BOOL or not fits(tensor.shape, ()):
        raise misuse(f"{label} must be a boolean scalar, not {dtypes.NAMES[tensor.dtype]} of shape {tensor.shape}")
    return tensor


def _require_functions(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise misuse(f"{name} must be a function, such as a lambda, not {type(function).__name__}")
