"""Traces an exported call once for each way that its guards can go, since an object file cannot compile more later.

A trace takes each guard the way that some made-up sizes do. For each guard in turn, sizes are then sought that pass
all before it and fail that one, and the call is traced again with those.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.export.exported_call import ExportedCall
from tensorkiln.export.host_ops import refusal
from tensorkiln.ir import sizes
from tensorkiln.ir.graph import Function, Location, TensorType, walk
from tensorkiln.ir.sizes import Claim, Condition, Dim, Symbol
from tensorkiln.jit.specialise import tied_sizes
from tensorkiln.ops.lowering import OpNotCompilable
from tensorkiln.primitives.core import interpreting
from tensorkiln.primitives.following import is_likely
from tensorkiln.primitives.tracing import Tracer
from tensorkiln.system.log import logger

MOST_VERSIONS = 8
_MOST_TRACES = 32
_STAND_INS = ((2, 64), (64, 64), (1, 1))  # for the first axis and for the others; a later pair is tried if one fails
_MOST_CONDITIONS_SHOWN = 4

Values: TypeAlias = dict[Symbol, int]


class Version(NamedTuple):
    """One way through the guards. `conditions` says in words when it applies."""

    function: Function
    conditions: str
    depends_on_data: bool


class _Test(NamedTuple):
    fact: Condition
    is_guard: bool
    location: Location | None


class _Trace(Tracer):
    """One trace of the call, in which `values` decide the guards.

    A size that comes from data, and has no value there, is computed from inputs of ones. `by_value` collects the guards
    that fix a size to one number. `tied` replaces open sizes, and `ranks` are the least ranks of the results.
    """

    def __init__(
        self,
        exported: ExportedCall,
        values: Values,
        tied: Mapping[int | str, int | str] = {},
        ranks: Sequence[int] = (),
    ) -> None:
        self.values, self.by_value = dict(values), dict[Claim, Location | None]()
        self._asked: Claim = True
        types, self.arrays = [], []
        for each in exported.inputs:
            shape = tuple(sizes.symbol(x) if isinstance(x, str) else x for x in (tied.get(x, x) for x in each.shape))
            types.append(TensorType(each.dtype, shape))
            self.arrays.append(np.broadcast_to(np.ones((), each.dtype), [self._value_of(size) for size in shape]))
        for state in exported.variables:
            types.append(TensorType(state.dtype, state.shape))
            zeros = np.broadcast_to(np.zeros((), state.dtype), state.shape)
            self.arrays.append(zeros if state.initial is None else state.initial)
        super().__init__(types, self.arrays)
        with interpreting(self):
            results = exported(*self.arguments)
            for at, rank in enumerate(ranks):
                if results[at].rank < rank:
                    results[at] = p.reshape(results[at], [*[1] * (rank - results[at].rank), *results[at].shape])
            self.function = self.finish(exported.function.name, results)
        outermost = set(self.function.body.ops)
        self.tests = [
            _Test(op.attrs["fact"], op.name == "guard", op.location)
            for op in walk(self.function.body)
            if op.name == "guard" or (op.name == "require" and op in outermost)
            if isinstance(op.attrs["fact"], Condition)
        ]

    def example(self, dim: Dim) -> int:
        for unknown in sizes.symbols_of(dim) - self.values.keys():
            try:
                self.values[unknown] = super().example(unknown.size)
            except p.NotCompilable:
                self.values[unknown] = _STAND_INS[0][0]
        value = self._value_of(dim)
        self._asked = value != 0 and sizes.equal(dim, value)  # the guard that follows if `static` is asking
        return value

    def guard(self, fact: Claim) -> None:
        if isinstance(fact, Condition) and fact == self._asked:
            self.by_value.setdefault(fact, self.location)
        super().guard(fact)

    def presume(self, fact: Claim) -> bool:
        """`values` decide in every branch, so that each way can get a version."""
        return False

    def expects(self, limit: Condition) -> bool:
        return is_likely(limit)

    def enforce(self, limit: Condition) -> None:
        """A second version for sizes that overflow would double the code of ordinary models, so they are refused."""
        depth = self.depth_of(limit)
        self.scopes[depth].known[limit] = True
        problem = {"message": "the sizes are too large: they overflow", "values": (), "error": "InvalidArgumentError"}
        self._emit("require", [], [], {"fact": limit, **problem}, depth=depth)

    def _value_of(self, dim: Dim) -> int:
        value = sizes.substitute(dim, self.values)
        assert isinstance(value, int)
        return value

    @property
    def guards(self) -> list[Condition]:
        return [test.fact for test in self.tests if test.is_guard]

    @property
    def ranks(self) -> list[int]:
        return [len(value.type.dims) for value in self.function.body.results]


def trace_versions(exported: ExportedCall) -> list[Version]:
    """The versions to compile, the most general first. A result whose rank varies gets leading axes of size 1."""
    traces = _explore(exported)
    entry = set(_stand_ins(exported, *_STAND_INS[0]))
    usable = [trace for trace in traces if _all_hold(trace.tests, trace.values)] or traces[:1]
    general = [trace for trace in usable if not any(_symbols(fact) <= entry for fact in trace.by_value)]
    if not general:
        fact, where = next(item for item in usable[0].by_value.items() if _symbols(item[0]) <= entry)
        names = ", ".join(sorted(map(str, _symbols(fact))))
        raise errors.InvalidArgumentError(f"{where} needs the open size {names} as a number; give it with --shape")
    for where in dict.fromkeys(general[0].by_value.values()):
        logger().warning("%s needs a value from the inputs, and has code for one only; set it with --constant", where)

    kept, versions = general[:MOST_VERSIONS], []
    ranks = [max(column) for column in zip(*(trace.ranks for trace in kept), strict=True)]
    for trace in kept:
        tied = tied_sizes(trace.function, trace.arrays)
        final = _Trace(exported, trace.values, tied, ranks) if tied or trace.ranks != ranks else trace
        conditions = [f"{name} == {size}" for name, size in tied.items()]
        conditions += [_in_words(test, entry) for test in final.tests if test.is_guard]
        shown = " and ".join(conditions[:_MOST_CONDITIONS_SHOWN])
        if len(conditions) > _MOST_CONDITIONS_SHOWN:
            shown += " ..."
        versions.append(Version(final.function, shown, any(not _symbols(fact) <= entry for fact in final.guards)))
    return versions


def _explore(exported: ExportedCall) -> list[_Trace]:
    """One trace for each distinct list of guards that is found. Each trace suggests the sizes for further ones."""
    starts = [_stand_ins(exported, *pair) for pair in _STAND_INS]
    entry, queue = set(starts[0]), collections.deque(starts[:1])
    traces: list[_Trace] = []
    problems: list[Exception] = []
    tried: list[Values] = []
    while len(tried) < _MOST_TRACES and sum(_all_hold(x.tests, x.values) for x in traces) < MOST_VERSIONS:
        if not queue and not traces:  # the model refuses these sizes, so try the next stand-ins
            queue += [x for x in starts if x not in tried][:1]
        if not queue:
            break
        values = queue.popleft()
        is_served = any(_all_hold(x.tests, x.values) and _takes_same_way(x, values) for x in traces)
        if values in tried or is_served:
            continue
        tried.append(values)
        try:
            trace = _Trace(exported, values)
        except (errors.InvalidArgumentError, errors.OutOfRangeError, p.NotCompilable) as problem:
            problems.append(problem)
            continue
        twin = next((x for x in traces if x.guards == trace.guards), None)
        if twin is None:
            traces.append(trace)
            queue += _other_ways(trace, entry)
        elif not _all_hold(twin.tests, twin.values):
            traces[traces.index(twin)] = trace
            queue += _other_ways(trace, entry)
    if not traces:
        raise _as_error(problems[0], exported)
    return traces


def _stand_ins(exported: ExportedCall, first: int, other: int) -> Values:
    """Made-up values for the open sizes: `first` for those on the first axis, and `other` for the rest."""
    values: Values = {}
    for each in exported.inputs:
        for axis, size in enumerate(each.shape):
            if isinstance(size, str):
                values.setdefault(Symbol(size), other if axis else first)
    return values


def _other_ways(trace: _Trace, entry: set[Symbol]) -> Iterator[Values]:
    """Values that turn each guard, or that mend the first requirement that is broken."""
    known = set(entry)
    for at, (fact, is_guard, _) in enumerate(trace.tests):
        is_broken = not is_guard and sizes.substitute_claim(fact, trace.values) is False
        if is_guard:
            known |= _symbols(fact)
        if is_broken or (is_guard and fact not in trace.by_value):
            wanted = fact if is_broken else sizes.negate(fact)
            values = {unknown: value for unknown, value in trace.values.items() if unknown in known}
            turned = (x for x in _nearby(values, fact) if sizes.substitute_claim(wanted, x) is not False)
            found = (x for x in turned if _all_hold(trace.tests[:at], x))
            yield from itertools.islice(found, 1)
        if is_broken:
            return


def _nearby(values: Values, fact: Condition) -> Iterator[Values]:
    """The values with one symbol of the fact changed, alone or with those that equal it. No size becomes zero."""
    for unknown in sorted(_symbols(fact) & values.keys(), key=lambda symbol: symbol.key):
        now = values[unknown]
        here, next_to = (sizes.substitute(fact.expression, values | {unknown: x}) for x in (now, now + 1))
        root = now - sizes.floor_div(here, next_to - here)  # exact if the fact is linear in it
        root = root if isinstance(root, int) and here != next_to else now
        for value in dict.fromkeys([root, root + 1, root - 1, 2 * now, *range(1, 9)]):
            if value != now and (value > 0 or unknown.is_from_data):
                yield values | {unknown: value}
                yield values | {other: value for other, size in values.items() if size == now}


def _all_hold(tests: Sequence[_Test], values: Values) -> bool:
    """Whether the values pass the tests. A test of a symbol that has no value counts as passed."""
    return not any(sizes.substitute_claim(test.fact, values) is False for test in tests)


def _takes_same_way(trace: _Trace, values: Values) -> bool:
    return all(sizes.substitute_claim(fact, values) is True for fact in trace.guards)


def _symbols(fact: Claim) -> frozenset[Symbol]:
    return fact.expression.symbols if isinstance(fact, Condition) else frozenset()


def _in_words(test: _Test, entry: set[Symbol]) -> str:
    terms = test.fact.expression.terms
    left = sizes.from_terms(term for term in terms if term[1] > 0)
    text = f"{left} {test.fact.relation} {left - test.fact.expression}"
    for unknown in sorted(_symbols(test.fact) - entry, key=lambda symbol: symbol.key, reverse=True):
        text = text.replace(str(unknown), "(a size from data)")
    return f"{text} at {test.location}" if test.location else text


def _as_error(problem: Exception, exported: ExportedCall) -> Exception:
    if isinstance(problem, OpNotCompilable):
        return refusal(exported.function, {problem.ops[0]: str(problem)}, problem.ops)
    if isinstance(problem, p.NotCompilable):
        return errors.UnimplementedError(f"'{exported.function.name}' cannot be compiled as a whole: {problem}")
    return problem
