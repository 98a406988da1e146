"""Derivatives of Python functions. Each is recorded as one op with a region, and compiled with what surrounds it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence, ValuesView

import numpy as np

from tensorkiln.eager import recording
from tensorkiln.eager.models import float_variables
from tensorkiln.eager.operations import apply
from tensorkiln.eager.recording import VariableLike, convert
from tensorkiln.eager.structures import Nest, NestFunction, flatten, map_leaves
from tensorkiln.eager.tensors import Operand, Tensor, TensorLike, has_gradient, misuse
from tensorkiln.eager.variables import Variable
from tensorkiln.ir import dtypes
from tensorkiln.ir.shapes import fits, show_shape
from tensorkiln.model.variables import ModelVariables
from tensorkiln.ops.core.names import CUSTOM_GRADIENT, GRADIENT

Positions = int | Sequence[int] | None


def grad(
    func: NestFunction, argnums: Positions = None, *, variables: Nest = None, has_aux: bool = False
) -> NestFunction:
    """A function with the parameters of `func`, which gives the gradient of the sum of what `func` returns.

    Args:
        argnums: The position of the argument to differentiate by, or several. An argument may be any structure of
            tensors and variables, and its gradient has that structure. The default is the first, unless `variables`
            are given.
        variables: A structure of variables to differentiate by, or a model's `variables` for all its floats by name.
            With `argnums` too, the gradient is a pair.
        has_aux: `func` returns a pair, whose second part is not differentiated. The result is `(gradient, that part)`.
    """
    both = value_and_grad(func, argnums, variables=variables, has_aux=has_aux)

    @functools.wraps(func, updated=())
    def gradient(*args: Nest, **kwargs: Nest) -> Nest:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def value_and_grad(
    func: NestFunction, argnums: Positions = None, *, variables: Nest = None, has_aux: bool = False
) -> NestFunction:
    """Like `grad`, for a function that gives the pair `(what func returns, its gradient)` from one forward pass."""
    _require_function(func)
    variables = _checked_variables(variables)
    chosen = 0 if argnums is None and variables is None else argnums
    positions = _positions(chosen)

    @functools.wraps(func, updated=())
    def evaluate(*args: Nest, **kwargs: Nest) -> tuple[Nest, Nest]:
        if kwargs and any(at >= len(args) for at in positions):
            args, kwargs = _by_position(func, args, kwargs)
        if not all(-len(args) <= at < len(args) for at in positions):
            raise misuse(
                f"argnums is {chosen}, but the call has {len(args)} arguments; "
                "to differentiate by variables that the function reads, name them in `variables`"
            )
        if len({at % len(args) for at in positions}) < len(positions):
            raise misuse(f"argnums {chosen} names one argument twice")

        def call(primals: Sequence[Nest], _: object) -> Nest:
            replaced = dict(zip((at % len(args) for at in positions), primals, strict=True))
            returned = func(*(replaced.get(at, arg) for at, arg in enumerate(args)), **kwargs)
            if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
                raise misuse("with has_aux, the function must return a pair")
            return returned

        def ones(returned: Nest) -> list[Tensor]:
            values = flatten(returned[0] if has_aux else returned)[0]
            if not values or not all(map(has_gradient, values)):
                found = ", ".join(dtypes.NAMES[value.dtype] for value in values) or "nothing"
                raise misuse(f"only floats have gradients, and the function returns {found}; cast it, or see has_aux")
            return [convert(1, value.dtype) for value in values]

        primals = (tuple(args[at] for at in positions), variables)
        value, (by_arguments, by_variables) = _differentiate(call, primals, ones)
        if chosen is None:
            return value, by_variables
        by_arguments = by_arguments[0] if isinstance(chosen, int) else by_arguments
        return value, by_arguments if variables is None else (by_arguments, by_variables)

    return evaluate


def _checked_variables(variables: Nest) -> Nest:
    if isinstance(variables, ModelVariables):
        return float_variables(variables)
    variables = list(variables) if isinstance(variables, Iterator | ValuesView) else variables
    if not all(isinstance(leaf, Variable) for leaf in flatten(variables)[0]):
        raise misuse("`variables` must hold tk.Variables; pass a tensor as an argument, and name it in `argnums`")
    return variables


def _positions(argnums: Positions) -> list[int]:
    positions = [] if argnums is None else list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(at, int) for at in positions):
        raise misuse("argnums takes the positions of arguments; give variables by keyword, as `variables`")
    return positions


def _by_position(func: NestFunction, args: Sequence[Nest], kwargs: dict[str, Nest]) -> tuple[Nest, dict[str, Nest]]:
    try:
        bound = inspect.signature(func).bind(*args, **kwargs)
    except TypeError as mismatch:
        raise misuse(f"the arguments do not fit the function: {mismatch}") from None
    return bound.args, bound.kwargs


def vjp(func: NestFunction, primals: Sequence[Nest], cotangents: Nest) -> tuple[Nest, tuple[Nest, ...]]:
    """`func(*primals)`, and for each primal the product of the `cotangents` with that result's Jacobian.

    The cotangents have the structure and the shapes of the result. A scalar serves for every element, and None for 0.
    """
    _require_function(func)
    if not isinstance(primals, list | tuple):
        raise misuse("primals must be a list or a tuple, with one item for each argument")

    def given(returned: Nest) -> list[Tensor]:
        values, structure = flatten(returned)
        pairs = zip(structure.leaves_of(cotangents, "the cotangents"), values, strict=True)
        return [_cotangent(cotangent, value) for cotangent, value in pairs]

    return _differentiate(func, tuple(primals), given)


def _cotangent(given: TensorLike, result: Tensor) -> Tensor:
    cotangent = convert(0 if given is None else given, result.dtype, "a cotangent")
    if cotangent.shape and not fits(cotangent.shape, result.shape):
        raise misuse(f"a cotangent must have the shape {show_shape(result.shape)}, not {show_shape(cotangent.shape)}")
    return cotangent


def _differentiate(
    func: NestFunction, primals: tuple[Nest, ...], cotangents_for: Callable[[Nest], list[Tensor]]
) -> tuple[Nest, Nest]:
    """`cotangents_for` is shown what `func` returns, and gives cotangents for its first leaves."""
    leaves, structure = flatten(primals)
    variables = list(dict.fromkeys(leaf for leaf in leaves if isinstance(leaf, Variable)))

    def merged(tensors: Sequence[Tensor], for_variable: Callable[[Variable], Operand]) -> Nest:
        remaining = iter(tensors)
        return structure.build(for_variable(x) if isinstance(x, Variable) else next(remaining) for x in leaves)

    def build() -> tuple[Nest, Nest]:
        recorder = recording.active_recorder()
        tensors = [_primal(leaf) for leaf in leaves if not isinstance(leaf, Variable)]
        for source in (*tensors, *variables):
            if not has_gradient(source):
                raise misuse(f"only floats have gradients, not {dtypes.NAMES[source.dtype]}; convert it with tk.cast")
        traced = recording.trace_call(lambda *inner: func(*merged(inner, lambda variable: variable)), tensors)
        cotangents = cotangents_for(traced.structure.build(traced.results))
        operands = [*tensors, *map(recorder.handle, variables), *cotangents]
        forms = [*traced.results, *tensors, *variables]
        results = recorder.record(GRADIENT, operands, forms, {"variables": len(variables)}, [traced.region])
        gradients = results[len(traced.results) :]
        by_variable = dict(zip(variables, gradients[len(tensors) :], strict=True))
        return traced.structure.build(results), merged(gradients, by_variable.__getitem__)

    return recording.staged(build, "gradient")


def _primal(value: TensorLike) -> Tensor:
    """A Python number is an argument of the graph too, so that another one costs no compilation."""
    return convert(np.float32(value) if type(value) is float else value, label="an argument")


def stop_gradient(input: Nest, name: str | None = None) -> Nest:
    """The same tensor, or structure of tensors, through which no gradient passes."""
    if isinstance(input, list | tuple) and all(isinstance(leaf, int | float) for leaf in flatten(input)[0]):
        return apply("StopGradient", input)
    return map_leaves(lambda leaf: apply("StopGradient", leaf), input)


def custom_gradient(func: NestFunction) -> NestFunction:
    """Decorate a function that returns `(result, gradient function)`, to have it differentiated by the latter.

    That takes a cotangent for each tensor of the result, and returns a gradient, or None, for each tensor among the
    positional arguments. The items of a dict come in the order of their keys. If `func` reads trainable variables, it
    is also given them as the keyword `variables`, and returns a pair: those gradients, and a list with the variables'.
    """
    _require_function(func)

    @functools.wraps(func, updated=())
    def call(*args: Nest, **kwargs: Nest) -> Nest:
        args = map_leaves(lambda leaf: convert(leaf) if _is_number(leaf) else leaf, args)
        recorder = recording.current_recorder()
        if recorder is None:
            return _result_and_rule(func(*args, **kwargs))[0]
        scope = recorder.scopes[-1]
        used_before, scope.variables = scope.variables, {}
        try:
            result, rule = _result_and_rule(func(*args, **kwargs))
            variables = [each for each in scope.variables if each.trainable and has_gradient(each)]
        finally:
            scope.variables = used_before | scope.variables
        leaves, structure = flatten(result, sorts_keys=True)
        outputs = [convert(leaf, label="a result") for leaf in leaves]
        inputs = [leaf for leaf in flatten(args, sorts_keys=True)[0] if isinstance(leaf, Tensor)]
        backward = recording.trace_region(functools.partial(_apply_rule, rule, inputs, variables), outputs)
        operands = [*outputs, *filter(has_gradient, inputs), *map(recorder.handle, variables)]
        return structure.build(recorder.record(CUSTOM_GRADIENT, operands, outputs, {}, [backward.region]))

    return call


def _result_and_rule(returned: Nest) -> tuple[Nest, NestFunction]:
    if not (isinstance(returned, tuple | list) and len(returned) == 2 and callable(returned[1])):
        raise misuse("a function with a custom gradient must return its result and the gradient function")
    return returned[0], returned[1]


def _apply_rule(
    rule: NestFunction, inputs: list[Tensor], variables: list[VariableLike], *cotangents: Tensor
) -> list[Tensor]:
    parameters = inspect.signature(rule).parameters
    if variables and "variables" not in parameters and all(x.kind != x.VAR_KEYWORD for x in parameters.values()):
        raise misuse(f"the function reads the variable '{variables[0].name}', so its gradient must take `variables`")
    returned = rule(*cotangents, variables=variables) if variables else rule(*cotangents)
    sources, gradients = [*inputs, *variables], flatten(returned, lambda node: node is None, sorts_keys=True)[0]
    if len(gradients) != len(sources):
        raise misuse(
            f"the gradient function must give {len(sources)} gradients, not {len(gradients)}: "
            "one, or None, for each tensor or number that is passed by position, and for each variable"
        )
    return [
        apply("ZerosLike", source) if gradient is None else convert(gradient, source.dtype, "a gradient")
        for source, gradient in zip(sources, gradients, strict=True)
        if has_gradient(source)
    ]


def _is_number(value: object) -> bool:
    return isinstance(value, Operand | np.ndarray | np.generic | float | int | complex)


def _require_function(func: object) -> None:
    if not callable(func):
        raise misuse(f"a function is needed, such as a lambda, not {type(func).__name__}")
