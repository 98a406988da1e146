"""Where each TensorFlow op's one definition is registered and found.

A definition takes the op's inputs by position (a list for a list input) and, by keyword, those of its attributes that
it names. Defaults come from the signature. It returns one item for each output of the signature (a list for a list
output): alone if there is one, as a tuple if there are several, and None if there is none.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from tensorkiln.errors import InternalError, InvalidArgumentError
from tensorkiln.ir.graph import Attrs, Function, Op
from tensorkiln.ops.core import extensions
from tensorkiln.ops.core.signatures import OpSignature, standard_signature

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Definition:
    """`host_reason` says why the op is a NumPy kernel over arrays. Without one it is a function over primitives."""

    name: str
    function: Callable[..., Any]
    host_reason: str | None = None
    is_staged: bool = False

    @functools.cached_property
    def signature(self) -> OpSignature:
        signature = find_signature(self.name)
        if signature is None:
            raise InternalError(f"{self.name} has a definition but no signature")
        return signature

    @functools.cached_property
    def keywords(self) -> tuple[str, ...]:
        code = self.function.__code__
        return code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]

    def __call__(self, operands: Sequence[Any], attrs: Attrs, context: Any = None) -> list[Any]:
        """From flat operands to flat results. A definition with the keyword `context` is given that."""
        return self.with_attrs(attrs, len(operands))(operands, context)

    def with_attrs(
        self, attrs: Attrs, count: int, is_settled: bool = False
    ) -> Callable[[Sequence[Any], Any], list[Any]]:
        """A function of `count` operands and the context, for an op that runs many times.

        `is_settled` promises that only the first operand differs from one call to the next.
        """
        known = {**self.signature.defaults, **attrs}
        try:
            groups = self.signature.group_inputs(range(count), known)
            keywords = {name: known[name] for name in self.keywords if name != "context"}
        except KeyError as missing:
            raise InvalidArgumentError(f"the attribute {missing} is missing") from None
        function: Callable[..., Any] = functools.partial(self.function, **keywords)
        if self.is_staged:
            function = _in_stages(function, is_settled)
        group = _grouper(groups) if any(port.is_list for port in self.signature.inputs) else None
        are_lists, wants_context = [port.is_list for port in self.signature.outputs], "context" in self.keywords
        has_one_result = are_lists == [False]

        def call(operands: Sequence[Any], context: Any) -> list[Any]:
            inputs = group(operands) if group else operands
            returned = function(*inputs, context=context) if wants_context else function(*inputs)
            if has_one_result:
                return [returned]
            results: list[Any] = []
            for is_list, output in zip(are_lists, [returned] if len(are_lists) == 1 else returned or (), strict=True):
                results.extend(output if is_list else [output])
            return results

        return call


def _grouper(groups: Sequence[int | list[int]]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """From flat operands to inputs. A list input takes a run of them."""
    places = [at if isinstance(at, int) else slice(at[0], at[-1] + 1) if at else slice(0) for at in groups]
    pick = operator.itemgetter(*places)
    return (lambda operands: pick(list(operands))) if len(places) > 1 else (lambda operands: [list(operands)])


def _in_stages(prepare: Callable[..., Callable[[Any], Any]], is_settled: bool) -> Callable[..., Any]:
    kept: Callable[[Any], Any] | None = None

    def function(first: Any, *rest: Any) -> Any:
        nonlocal kept
        kernel = kept or prepare(*rest)
        if is_settled:
            kept = kernel
        return kernel(first)

    return function


DEFINITIONS: dict[str, Definition] = {}


def _registering(names: Sequence[str], host_reason: str | None, is_staged: bool = False) -> Callable[[F], F]:
    def register(function: F) -> F:
        for name in names:
            if name in DEFINITIONS:
                raise InternalError(f"{name} is defined twice")
            DEFINITIONS[name] = Definition(name, function, host_reason, is_staged)
        return function

    return register


def tf_op(*names: str) -> Callable[[F], F]:
    """Define ops as a function over primitives. It also serves strings, on the host, through the evaluators."""
    return _registering(names, None)


def host_op(*names: str, reason: str) -> Callable[[F], F]:
    """Define ops as a kernel from NumPy arrays, which it must not change, to NumPy arrays.

    `reason` completes "It runs on the host because ...".
    """
    return _registering(names, reason)


def staged_host_op(*names: str, reason: str) -> Callable[[F], F]:
    """As `host_op`, but the function takes all the inputs except the first, and returns a kernel of that one.

    Where those inputs are constants, as a parser's keys are, it is called once for each node.
    """
    return _registering(names, reason, is_staged=True)


class CustomOp(NamedTuple):
    """A host op has a `definition`. A composite is `compute` on tensors, and `expand` gives that as graph IR."""

    signature: OpSignature
    definition: Definition | None = None
    compute: Callable[..., list[object]] | None = None
    expand: Callable[[Op], Function] | None = None


CUSTOM_OPS: dict[str, CustomOp] = {}  # `tensorkiln.extensions` fills it


def find_custom_op(name: str) -> CustomOp | None:
    if name not in CUSTOM_OPS:
        extensions.load_plug_ins(extensions.OPS_GROUP)
    return CUSTOM_OPS.get(name)


def find_signature(name: str) -> OpSignature | None:
    """TensorFlow's signature for an op, or else that of a custom op."""
    signature = standard_signature(name)
    custom = None if signature else find_custom_op(name)
    return custom.signature if custom else signature
