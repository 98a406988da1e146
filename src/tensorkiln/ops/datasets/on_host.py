"""Datasets that hold other datasets, earlier elements or files. Native code cannot carry those."""

from __future__ import annotations

import io
import itertools
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.errors import Error, UnimplementedError
from tensorkiln.ir.dtypes import I64, STRING, U64, DType
from tensorkiln.ir.graph import FunctionRef
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import Effect, host_op
from tensorkiln.ops.core.values import Values, as_arrays, as_tensors
from tensorkiln.ops.datasets.core import ZERO, Dataset, as_dataset, call_for_dataset
from tensorkiln.ops.datasets.generators import Elements, Pass, attempt, generated, successes
from tensorkiln.ops.parsing.binary import decode_compressed
from tensorkiln.ops.random.distributions import Stream
from tensorkiln.ops.random.generators import uniform_int
from tensorkiln.ops.strings.arrays import scalar
from tensorkiln.ops.tables.lookup import ON_TABLES, static_table_of

_MAKES_DATASETS = "it makes a dataset of each element"
_KEEPS_ELEMENTS = "it keeps earlier elements"
_AUTOMATIC = -1
_WHOLE_DATASET = -2  # as the size of a shuffle's buffer
_BLOCKS_AT_ONCE = 64


def _positive(number: np.ndarray, what: str) -> int:
    value: int = scalar(number, what)
    p.require(value > 0, "{} must be positive, not {}", what, value)
    return value


def _listed(elements: Sequence[Values]) -> Dataset:
    return generated(lambda run: iter(elements), p.constant(len(elements), I64))


@host_op("ListDataset", reason="its elements may differ in shape", effect=Effect.NONE)
def from_list(tensors: Values, *, output_types: tuple[DType, ...]) -> Dataset:
    width = len(output_types)
    p.require(len(tensors) % width == 0, "{} tensors do not make elements of {} components", len(tensors), width)
    return _listed([as_tensors(tensors[at : at + width]) for at in range(0, len(tensors), width)])


def _inner_datasets(source: Dataset, f: FunctionRef, captured: Values, run: Pass) -> Iterator[Elements | Error]:
    def opened(components: Values) -> Elements:
        return run.over(call_for_dataset(f, [*components, *as_tensors(captured)], run.context))

    return (outcome if isinstance(outcome, Error) else attempt(opened, outcome) for outcome in run.over(source))


@host_op("FlatMapDataset", reason=_MAKES_DATASETS)
def flat_map(input_dataset: object, captured: Values, *, f: FunctionRef) -> Dataset:
    source = as_dataset(input_dataset)

    def produce(run: Pass) -> Elements:
        for inner in _inner_datasets(source, f, captured, run):
            yield from [inner] if isinstance(inner, Error) else inner

    return generated(produce)


@host_op(
    *("InterleaveDataset", "ParallelInterleaveDatasetV2", "ParallelInterleaveDatasetV3", "ParallelInterleaveDatasetV4"),
    reason=_MAKES_DATASETS,
)
def interleave(
    input_dataset: object,
    captured: Values,
    cycle_length: np.ndarray,
    block_length: np.ndarray,
    *tuning: np.ndarray,
    f: FunctionRef,
) -> Dataset:
    message = "set cycle_length: without it, the order of the elements depends on the number of cores"
    p.require(scalar(cycle_length, "cycle_length") != _AUTOMATIC, message, error=UnimplementedError)
    source = as_dataset(input_dataset)
    slots, block = _positive(cycle_length, "cycle_length"), _positive(block_length, "block_length")

    def produce(run: Pass) -> Elements:
        """A slot whose dataset has ended loses its turn, and takes a new dataset at its next."""
        waiting = _inner_datasets(source, f, captured, run)
        cycle: deque[Elements | None] = deque()
        unopened = slots
        while unopened or cycle:
            inner = None if unopened else cycle.popleft()
            if inner is None and (opened := (yield from successes(waiting, 1))):
                (inner,) = opened
            unopened = 0 if inner is None else max(unopened - 1, 0)
            if inner is not None:
                given = 0
                while given < block and (taken := (yield from successes(inner, 1))):
                    given += 1
                    yield taken[0]
                cycle.append(inner if given == block else None)

    return generated(produce)


@host_op("WindowDataset", reason=_KEEPS_ELEMENTS)
def window(
    input_dataset: object, size: np.ndarray, shift: np.ndarray, stride: np.ndarray, drop_remainder: np.ndarray
) -> Dataset:
    source, hop, gap = as_dataset(input_dataset), _positive(shift, "the shift"), _positive(stride, "the stride")
    span = (_positive(size, "the size") - 1) * gap + 1
    least = span if scalar(drop_remainder, "drop_remainder") else 1

    def produce(run: Pass) -> Elements:
        elements = run.over(source)
        held = list(itertools.islice(elements, span))
        while len(held) >= least:
            failures = [outcome for outcome in held[::gap] if isinstance(outcome, Error)]
            columns = zip(*(outcome for outcome in held[::gap] if not isinstance(outcome, Error)), strict=True)
            yield failures[0] if failures else [_listed([[item] for item in column]) for column in columns]
            held = list(itertools.islice(itertools.chain(held, elements), hop, hop + span))

    return generated(produce, source.counted(lambda n: p.div(p.maximum(n - least + hop, 0), hop)))


@host_op("DummyMemoryCache", "DummySeedGenerator", reason=_KEEPS_ELEMENTS, effect=Effect.NONE)
def unused_handle() -> object:
    """It tells the dataset that takes it to keep its own state."""
    return object()


@host_op("CacheDataset", "CacheDatasetV2", reason=_KEEPS_ELEMENTS, effect=Effect.NONE)
def cache(input_dataset: object, filename: np.ndarray, *handle: object) -> Dataset:
    """Once a pass has reached the end, later ones repeat its elements, even those that were drawn at random."""
    message = "a dataset can be cached only in memory, since a model may not write files"
    p.require(not scalar(filename, "the file name"), message, error=UnimplementedError)
    source = as_dataset(input_dataset)
    complete: list[Values] | None = None

    def remember(run: Pass) -> Elements:
        nonlocal complete
        elements, seen = run.over(source), list[Values]()
        while taken := (yield from successes(elements, 1)):
            seen += taken
            yield taken[0]
        complete = seen

    return generated(lambda run: remember(run) if complete is None else iter(complete), source.cardinality)


@host_op("UniqueDataset", reason=_KEEPS_ELEMENTS)
def unique(input_dataset: object) -> Dataset:
    source = as_dataset(input_dataset)

    def produce(run: Pass) -> Elements:
        elements, seen = run.over(source), set()
        while taken := (yield from successes(elements, 1)):
            (components,) = taken
            p.require(len(components) == 1, "its elements must have one component, not {}", len(components))
            (array,) = as_arrays(components)
            if (key := (array.shape, *array.flat)) not in seen:
                seen.add(key)
                yield components

    return generated(produce)


def _random_words(seeds: Sequence[int]) -> Iterator[int]:
    key, high = (p.constant(seed % 2**64, U64) for seed in seeds)
    return Stream(key, p.constant(0, U64), high).each_word(_BLOCKS_AT_ONCE)


@host_op("ShuffleDataset", "ShuffleDatasetV3", reason=_KEEPS_ELEMENTS, effect=Effect.DRAWS)
def shuffle(
    input_dataset: object,
    buffer_size: np.ndarray,
    seed: np.ndarray,
    seed2: np.ndarray,
    *handle: object,
    reshuffle_each_iteration: bool,
    context: Context,
) -> Dataset:
    """With seeds, the order is TensorFlow's."""
    source, seeds = as_dataset(input_dataset), [scalar(seed, "a seed"), scalar(seed2, "a seed")]
    room = None if scalar(buffer_size, "buffer_size") == _WHOLE_DATASET else _positive(buffer_size, "buffer_size")
    if not any(seeds):
        seeds = list(p.ints_of(uniform_int(p.constant([2]), ZERO, p.constant(2**62, I64), context=context)))
    seeds_of_passes = _random_words(seeds)

    def produce(run: Pass) -> Elements:
        words = _random_words(list(itertools.islice(seeds_of_passes, 2)) if reshuffle_each_iteration else seeds)
        elements = run.over(source)
        held = deque((yield from successes(elements, room)))
        while held:
            chosen = next(words) % len(held)
            held[0], held[chosen] = held[chosen], held[0]
            yield held.popleft()
            held.extend((yield from successes(elements, 1)))

    return generated(produce, source.cardinality)


@host_op("TextLineDataset", reason="it reads files", effect=Effect.NONE)
def text_lines(
    filenames: np.ndarray, compression_type: np.ndarray, buffer_size: np.ndarray, *, context: Context
) -> Dataset:
    p.require(filenames.ndim <= 1, "the file names must be a scalar or a vector, not of shape {}", filenames.shape)
    compression = scalar(compression_type, "compression_type").decode(errors="replace")

    def produce(run: Pass) -> Elements:
        for name in filenames.flat:
            stored = np.array(context.host.read_file(name), STRING)
            # TensorFlow drops every carriage return, not only those at the ends of lines.
            text = decode_compressed(stored, compression_type=compression).item().replace(b"\r", b"")
            for line in io.BytesIO(text):
                yield [p.constant(np.array(line.removesuffix(b"\n"), STRING))]

    return generated(produce)


@host_op("InitializeTableFromDataset", reason=ON_TABLES, effect=Effect.WRITES)
def initialize_table(handle: np.ndarray, dataset: object, *, context: Context) -> None:
    pairs = []
    for outcome in Pass(context).over(as_dataset(dataset)):
        if isinstance(outcome, Error):
            raise outcome
        pairs.append(as_arrays(outcome))
    p.require(all([x.ndim for x in pair] == [0, 0] for pair in pairs), "each element must be a key and a value")
    table = static_table_of(handle)
    empty = np.zeros(0, table.key_dtype), np.zeros(0, table.value_dtype)
    table.load(*(map(np.stack, zip(*pairs, strict=True)) if pairs else empty))
