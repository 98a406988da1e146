"""CTC prefix beam search. The last class is the blank."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.nn.ctc import check_logits, log_softmax
from tensorkiln.ops.strings.arrays import as_sparse, lengths_of
from tensorkiln.primitives import require

_NONE = -1  # the label and the parent of the empty prefix


class _Beam(NamedTuple):
    """Prefixes, best first, with the log probabilities of their paths that end in a blank and in a label."""

    ids: np.ndarray
    parents: np.ndarray
    labels: np.ndarray
    ending_blank: np.ndarray
    ending_label: np.ndarray

    @property
    def totals(self) -> np.ndarray:
        return np.logaddexp(self.ending_blank, self.ending_label)


class _Prefixes:
    """A tree of label sequences, in which each has one number however often it enters the beam."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, int], int] = {(_NONE, _NONE): 0}

    def extend(self, parents: np.ndarray, labels: np.ndarray) -> np.ndarray:
        pairs = zip(parents.tolist(), labels.tolist(), strict=True)
        return np.array([self._ids.setdefault(pair, len(self._ids)) for pair in pairs])

    def spell(self, ids: np.ndarray) -> list[list[int]]:
        links, sequences = list(self._ids), []
        for prefix in ids:
            labels = []
            while prefix:
                prefix, label = links[prefix]
                labels.append(label)
            sequences.append(labels[::-1])
        return sequences


def _stop_displaced(
    kept: np.ndarray, grown: np.ndarray, children: np.ndarray, parents: np.ndarray, labels: np.ndarray, width: int
) -> None:
    """Strike from `grown` the extensions that TensorFlow's search never tries.

    It tries them in row-major order. A prefix that has been pushed out of the beam by the time its parent's turn comes
    to its label is forgotten, and is not extended in this step.
    """
    if kept.size + grown.size <= width:
        return
    cutoff = np.partition(np.concatenate([kept, grown.ravel()]), -width)[-width]
    at_risk = (parents < children) & (kept[children] < cutoff)
    forgotten = set()
    turns = zip(parents[at_risk], labels[children[at_risk]], children[at_risk], strict=True)
    for parent, label, child in sorted(turns):
        tried = grown.ravel()[: parent * grown.shape[1] + label]
        better = np.count_nonzero(kept > kept[child]) + np.count_nonzero(tried > kept[child])
        if better >= width and parent not in forgotten:
            forgotten.add(child)
            grown[child] = -np.inf


def _advance(beam: _Beam, emissions: np.ndarray, width: int, prefixes: _Prefixes) -> _Beam:
    """The beam one time step on: the best `width` of its prefixes and of their extensions by one label."""
    count, totals, symbols = len(beam.ids), beam.totals, np.arange(len(emissions) - 1)
    # A label repeats only across a blank.
    grown = np.where(beam.labels[:, None] == symbols, beam.ending_blank[:, None], totals[:, None]) + emissions[:-1]
    ending_label = beam.ending_label + emissions[beam.labels]
    children, parents = np.nonzero(beam.parents[:, None] == beam.ids)
    ending_label[children] = np.logaddexp(ending_label[children], grown[parents, beam.labels[children]])
    grown[parents, beam.labels[children]] = -np.inf

    ending_blank = totals + emissions[-1]
    kept = np.logaddexp(ending_blank, ending_label)
    _stop_displaced(kept, grown, children, parents, beam.labels, width)

    ending_blank = np.concatenate([ending_blank, np.full(grown.size, -np.inf, grown.dtype)])
    ending_label = np.concatenate([ending_label, grown.ravel()])
    scores = np.concatenate([kept, grown.ravel()])
    best = np.argsort(-scores, kind="stable")[:width]
    best = best[(best < count) | (scores[best] > -np.inf)]
    parents = np.concatenate([beam.parents, np.repeat(beam.ids, len(symbols))])[best]
    labels = np.concatenate([beam.labels, np.tile(symbols, count)])[best]
    return _Beam(prefixes.extend(parents, labels), parents, labels, ending_blank[best], ending_label[best])


def _search(logits: np.ndarray, width: int, paths: int) -> tuple[list[list[int]], np.ndarray]:
    prefixes, certain = _Prefixes(), np.zeros(1, logits.dtype)
    beam = _Beam(np.array([0]), np.array([_NONE]), np.array([_NONE]), certain, certain - np.inf)
    with np.errstate(all="ignore"):
        for emissions in log_softmax(logits):
            beam = _advance(beam, emissions, width, prefixes)
        require(len(beam.ids) >= paths, "{} paths were asked for, but the beam holds only {}", paths, len(beam.ids))
        return prefixes.spell(beam.ids[:paths]), beam.totals[:paths]


@host_op("CTCBeamSearchDecoder", reason="it searches a tree of prefixes that grows with the data")
def ctc_beam_search_decoder(
    logits: np.ndarray, lengths: np.ndarray, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray], np.ndarray]:
    check_logits(logits, lengths)
    found: list[list[list[int]]] = [[] for _ in range(top_paths)]
    scores = np.empty((len(lengths), top_paths), logits.dtype)
    for row, length in enumerate(lengths):
        paths, scores[row] = _search(logits[: max(length, 0), row], beam_width, top_paths)
        for rank, path in enumerate(paths):
            found[rank].append([label for label, _ in itertools.groupby(path)] if merge_repeated else path)
    sparse = [as_sparse(np.fromiter(itertools.chain(*rows), np.int64), lengths_of(rows)) for rows in found]
    indices, values, shapes = map(list, zip(*sparse, strict=True))
    return indices, values, shapes, scores
