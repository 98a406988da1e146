"""Scoring in this process, while a thread reads ahead."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

from tensorkiln.scoring.readers.base import Chunk
from tensorkiln.scoring.scorer import InputTable, Scored, Scorer, ScoringPlan, TableInfo
from tensorkiln.scoring.subject import Subject

_CHUNKS_AHEAD = 2


def score_here(subject: Subject, plan: ScoringPlan, tables: Sequence[InputTable]) -> Generator[Scored]:
    def read() -> Generator[tuple[TableInfo, Chunk]]:
        for table in tables:
            yield from table.chunks(plan.batching.chunk_rows)

    scorer = Scorer(subject, plan)
    with contextlib.closing(read()) as chunks, ThreadPoolExecutor(1, "tensorkiln reader") as reader:
        ahead = collections.deque(reader.submit(next, chunks, None) for _ in range(_CHUNKS_AHEAD))
        while work := ahead.popleft().result():
            ahead.append(reader.submit(next, chunks, None))
            yield scorer(*work)
