"""Scoring on Ray Data: a task reads each table, a pool of actors scores the chunks, and they come back in order.

A block is one pickled chunk or result, so that Ray neither joins nor cuts them. Ray runs the work of a lost worker
again, and since only the driver writes, nothing is written twice. Our errors travel as results, in their turn.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import math
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockMetadata
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tensorkiln import errors
from tensorkiln.codegen.targets import host_target
from tensorkiln.distributed.cluster import joined
from tensorkiln.scoring.calling import Arrays
from tensorkiln.scoring.outputs import to_stream
from tensorkiln.scoring.readers.base import CHUNK_BYTES, Chunk
from tensorkiln.scoring.scorer import InputTable, Scored, Scorer, ScoringPlan, TableInfo
from tensorkiln.scoring.shipping import Parcel, pack, remove_from_node
from tensorkiln.scoring.subject import Subject

T = TypeVar("T")
_NODE_SECONDS = 120  # for a node to start a process and answer
_WORKERS_A_READER = 8
_BYTES_A_WORKER = 8 * CHUNK_BYTES  # in the object store, which the readers would otherwise fill


def score_on_ray(
    subject: Subject,
    plan: ScoringPlan,
    tables: Sequence[InputTable],
    example: Arrays | None,
    address: str,
    workers: int | None,
    threads: int,
) -> Generator[Scored]:
    if str(address).startswith("ray://"):
        raise errors.InvalidArgumentError(
            "Ray Data does not work through a ray:// address; run the job on one of the nodes, with --ray HOST:PORT"
        )
    with joined(address):
        cores = _nodes(threads)
        if not cores:
            raise errors.ResourceExhaustedError(f"no node of the Ray cluster has {threads} CPUs for a worker")
        workers = workers or min(sum(count // threads for count in cores.values()), _chunks_in(tables, plan))
        parcel, compilations = pack(subject, example, set(_on_nodes(cores, host_target)))
        try:
            with _configured(workers):
                for scored in _results(parcel, plan, tables, workers, threads):
                    if isinstance(scored, errors.Error):
                        raise scored
                    yield scored._replace(compilations=scored.compilations + compilations)
                    compilations = 0
        except ray.exceptions.RayError as problem:
            cause = str(problem).strip().splitlines()[-1]
            raise errors.UnavailableError(f"Ray could not finish the job, which can be resumed: {cause}") from problem
        finally:
            _on_nodes(_nodes(threads), functools.partial(remove_from_node, parcel.name))


def _results(
    parcel: Parcel, plan: ScoringPlan, tables: Sequence[InputTable], workers: int, threads: int
) -> Iterator[Scored | errors.Error]:
    chunks = ray.data.read_datasource(
        _Tables(tables, plan.batching.chunk_rows),
        num_cpus=0,  # the workers may hold them all
        concurrency=math.ceil(workers / _WORKERS_A_READER),
        override_num_blocks=len(tables),
    )
    results = chunks.map_batches(
        _Worker,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(size=workers),
        fn_constructor_args=(parcel, plan),
        num_cpus=threads,
    )
    for block in results.iter_batches(batch_size=None, batch_format="pyarrow"):
        yield from _unwrapped(block)


def _chunks_in(tables: Sequence[InputTable], plan: ScoringPlan) -> int:
    """About how many workers can have something to do. Only some formats say how many rows they have."""
    counts = (sys.maxsize if table.reader.rows is None else table.reader.rows - table.after for table in tables)
    return sum(count // plan.batching.chunk_rows + 1 for count in counts)


class _Tables(ray.data.Datasource):
    def __init__(self, tables: Sequence[InputTable], chunk_rows: int) -> None:
        super().__init__()
        self._tables, self._chunk_rows = tables, chunk_rows

    @property
    def supports_distributed_reads(self) -> bool:
        """Files without a URL are read on the driver's node, since others may not see them."""
        return all(table.reader.place.url for table in self._tables)

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *args: object, **options: object) -> list[ray.data.ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, exec_stats=None, input_files=None)
        return [ray.data.ReadTask(functools.partial(_read, each, self._chunk_rows), unknown) for each in self._tables]


def _read(table: InputTable, chunk_rows: int) -> Iterator[pa.Table]:
    try:
        for info, chunk in table.chunks(chunk_rows):
            # A pickled slice would take along all that it was cut from.
            yield _wrapped([(info, dataclasses.replace(chunk, rows=to_stream(chunk.rows)))])
    except errors.Error as problem:
        yield _wrapped([problem])


class _Worker:
    def __init__(self, parcel: Parcel, plan: ScoringPlan) -> None:
        self._parcel, self._plan, self._compilations = parcel, plan, 0
        self._threads = max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))

    @functools.cached_property
    def _subject(self) -> Subject:
        return self._parcel.open(self._threads)

    def __call__(self, block: pa.Table) -> pa.Table:
        return _wrapped([each if isinstance(each, errors.Error) else self._score(*each) for each in _unwrapped(block)])

    def _score(self, info: TableInfo, chunk: Chunk) -> Scored | errors.Error:
        rows = pa.ipc.open_stream(chunk.rows).read_next_batch()
        try:
            scored = Scorer(self._subject, self._plan)(info, dataclasses.replace(chunk, rows=rows))
        except errors.Error as problem:
            return problem
        before, self._compilations = self._compilations, self._subject.model.stats.compilations
        return scored._replace(compilations=self._compilations - before)


def _wrapped(items: Sequence[object]) -> pa.Table:
    """Objects as a block of Ray Data, pickled."""
    return pa.table({"item": pa.array(list(map(pickle.dumps, items)), pa.large_binary())})


def _unwrapped(block: pa.Table) -> list[Any]:
    return [pickle.loads(item.as_buffer()) for item in block["item"]] if len(block) else []


def _nodes(threads: int) -> dict[str, int]:
    """The CPUs of each node that has room for a worker."""
    cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    return {node: count for node, count in cores.items() if count >= threads}


def _on_nodes(nodes: Mapping[str, int], function: Callable[[], T]) -> list[T]:
    """Call a function on each node, and give the answers that come.

    A node that fails matters only if a worker needs it.
    """
    task = ray.remote(num_cpus=0)(lambda: function())
    pins = (NodeAffinitySchedulingStrategy(node, soft=False) for node in nodes)
    calls = [task.options(scheduling_strategy=pin).remote() for pin in pins]
    answers = []
    for call in ray.wait(calls, num_returns=len(calls), timeout=_NODE_SECONDS)[0] if calls else ():
        with contextlib.suppress(ray.exceptions.RayError):
            answers.append(ray.get(call))
    return answers


@contextlib.contextmanager
def _configured(workers: int) -> Iterator[None]:
    """Set Ray Data up to keep order, hold little and print nothing.

    Its settings belong to the process, so are put back.
    """
    context, logger = ray.data.DataContext.get_current().copy(), logging.getLogger("ray.data")
    level, held = logger.level, (workers + 1) * _BYTES_A_WORKER
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(object_store_memory=held)
    context.execution_options.preserve_order = True
    context.target_max_block_size = context.target_min_block_size = 1
    context.enable_progress_bars = context.print_on_execution_start = False
    logger.setLevel(logging.CRITICAL)
    try:
        with ray.data.DataContext.current(context), warnings.catch_warnings():
            # Only some formats say beforehand that they have too few rows for the workers.
            warnings.filterwarnings("ignore", "The minimum number of concurrent actors")
            yield
    finally:
        logger.setLevel(level)
