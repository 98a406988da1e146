"""Rewriting primitives by rules.

A function is replayed through a tracer that tries the rules at every `bind`. So replacements are rewritten in turn,
folded and shared, and keep their locations, and one sweep reaches a fixed point.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from tensorkiln.ir.graph import Attrs, Function, TensorType, types_of
from tensorkiln.ir.rewriter import count_uses
from tensorkiln.primitives.core import Application, Primitive, Tensor, Tensors, current_interpreter
from tensorkiln.primitives.replay import Replay
from tensorkiln.primitives.tracing import Tracer, retrace

_Rule = TypeVar("_Rule", bound=Callable[..., Tensor | None])


class Pattern:
    """Matches a primitive. An operand is another pattern, or a name under which the rule receives it.

    A keyword names a parameter likewise. `private` patterns match only values that nothing else uses.
    """

    def __init__(self, primitive: str, *operands: Pattern | str, private: bool = False, **params: str) -> None:
        self.primitive, self.operands, self.private, self.params = primitive, operands, private, params

    def match(self, source: Application, found: dict[str, object]) -> bool:
        """Whether `source` fits the pattern. If so, `found` has gained what the names in the pattern stand for."""
        if source.primitive.name != self.primitive:
            return False
        found.update({name: source.params[param] for param, name in self.params.items()})
        for pattern, operand in zip(self.operands, source.operands, strict=False):
            if isinstance(pattern, str):
                found[pattern] = operand
            elif not operand.source or (pattern.private and operand.shared) or not pattern.match(operand.source, found):
                return False
        return True


class Rules:
    """A set of rules, which are tried in the order of their definition."""

    def __init__(self) -> None:
        self._rules: defaultdict[str, list[tuple[Pattern, Callable[..., Tensor | None]]]] = defaultdict(list)

    def rule(self, *patterns: Pattern) -> Callable[[_Rule], _Rule]:
        """Register a function that returns a replacement, or None. A parameter `source` receives the matched op."""

        def register(rule: _Rule) -> _Rule:
            for pattern in patterns:
                self._rules[pattern.primitive].append((pattern, rule))
            return rule

        return register

    @staticmethod
    def joining(*parts: Rules) -> Rules:
        """The rules of several sets. Those of an earlier one are tried first."""
        joined = Rules()
        for part in parts:
            for name, entries in part._rules.items():
                joined._rules[name] += entries
        return joined

    def only(self, *rules: Callable[..., Tensor | None]) -> Rules:
        chosen = Rules()
        for name, entries in self._rules.items():
            chosen._rules[name] = [entry for entry in entries if entry[1] in rules]
        return chosen

    def replacement(self, source: Application) -> Tensor | None:
        for pattern, rule in self._rules.get(source.primitive.name, ()):
            found: dict[str, object] = {"source": source} if "source" in rule.__annotations__ else {}
            if pattern.match(source, found) and (result := rule(**found)) is not None:
                return result
        return None

    def apply(self, function: Function, tracer_class: type[RewritingTracer] | None = None) -> Function:
        tracer = (tracer_class or RewritingTracer)(self, function)
        return retrace(function, Replay(count_uses(function.body)), tracer)


class RewritingTracer(Tracer):
    def __init__(self, rules: Rules, function: Function) -> None:
        super().__init__(types_of(function.body.arguments))
        self._rules = rules

    def record(self, primitive: Primitive, operands: Tensors, params: Attrs, type: TensorType) -> Tensor:
        result = self._rules.replacement(Application(primitive, operands, params))
        # Sizes that are equal may be spelled differently, and users of the old value rely on its spelling.
        if result is not None and result.type == type:
            return result
        return super().record(primitive, operands, params, type)


def local_source(x: Tensor) -> Application | None:
    """How `x` was computed, if that was in the region being rewritten. Rewriting it then moves no work into a loop."""
    tracer = current_interpreter()
    assert isinstance(tracer, RewritingTracer)
    return x.source if x.source and x.value and tracer.depth_of_value(x.value) == len(tracer.scopes) - 1 else None
