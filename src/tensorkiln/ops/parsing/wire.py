"""Reads a large batch of examples with NumPy, which takes the same step in every record at once.

It knows only the encoding that protobuf's own writers give. Anything else, right or wrong, is `Irregular`.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from tensorkiln.ir.dtypes import F32, I64, STRING, U8, U64, DType
from tensorkiln.ops.strings.spans import Spans, cut_strings, overlapping

_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A  # the tags of fields that have a length
KIND_TAGS = {STRING: _FIRST, F32: _SECOND, I64: _THIRD}
_WORD = 8
_LONGEST_KEY = 512  # bytes; every name costs as much to compare as the longest key
_MASKS = np.array([(1 << 8 * count) - 1 for count in range(_WORD + 1)], U64)  # each keeps so many bytes of a word
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_FREE_STEPS, _ITEMS_PER_STEP = 64, 64  # a long walk that only a few records take part in is left to protobuf


class Irregular(Exception):
    """The batch is not encoded in the usual way, and must be left to protobuf."""


class KeyTable:
    """The names of the features that are wanted, each with a number."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self.rows = {key: row for row, key in enumerate(dict.fromkeys(keys))}
        sizes = np.array(list(map(len, self.rows)), I64)
        self._width = int(sizes.max(initial=0))
        if self._width > _LONGEST_KEY:
            raise Irregular
        # For each word, and each length of a name, the mask of the bytes that are the name's.
        lengths = np.arange(self._width + 1)
        self._masks = {at: _MASKS[(lengths - at).clip(0, _WORD)] for at in range(0, self._width, _WORD)}
        ends = sizes.cumsum()
        self._words = self._words_of(b"".join([*self.rows, bytes(_WORD)]), Spans(ends - sizes, ends))
        hashes = _hashes(self._words)
        self._order = hashes.argsort()
        self._hashes = hashes[self._order]
        _expect(self._hashes[1:] != self._hashes[:-1])

    def find(self, data: bytes, names: Spans) -> np.ndarray:
        """The number of each name, or the number of keys if it is none of them. A hash proposes, and bytes decide."""
        words = self._words_of(data, names)
        found = self._order.take(self._hashes[:-1].searchsorted(_hashes(words)))
        is_same = [ours.take(found) == theirs for ours, theirs in zip(self._words, words, strict=True)]
        return np.where(functools.reduce(operator.and_, is_same), found, len(self.rows))

    def _words_of(self, data: bytes, strings: Spans) -> list[np.ndarray]:
        """The lengths, and then as many bytes as the longest key has: eight at a time, and padded with zeros."""
        everywhere, lengths = overlapping(data, U64), strings.ends - strings.starts
        words, kept = [lengths.view(U64)], np.minimum(lengths, self._width)
        for at, masks in self._masks.items():
            words.append(everywhere[np.minimum(strings.starts + at, strings.ends)] & masks.take(kept))
        return words


class Examples:
    """The features with some keys, in each of the serialized examples."""

    def __init__(self, serialized: list[bytes], keys: KeyTable) -> None:
        self._data = b"".join([*serialized, bytes(_WORD)])
        self._bytes = np.frombuffer(self._data, U8)
        lengths = np.fromiter(map(len, serialized), I64, len(serialized))
        ends = lengths.cumsum()
        self._keys = keys
        # A row for each key, and one for all others. Of two entries with one name, the later stays.
        self._starts, self._ends = np.zeros((2, len(keys.rows) + 1, len(serialized)), I64)
        for owners, entries in self._walk(self._sole(Spans(ends - lengths, ends), _FIRST)):
            names = self._field(entries.starts, _FIRST)
            features = self._field(names.ends, _SECOND)
            _expect(features.ends == entries.ends)
            places = keys.find(self._data, names) * len(serialized) + owners
            self._starts.ravel()[places], self._ends.ravel()[places] = features

    def read(self, keys: Sequence[bytes], dtype: DType) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values of one key after another. Then, by key and example, their count and whether there is a feature."""
        rows = [self._keys.rows[key] for key in keys]
        features = Spans(self._starts[rows].ravel(), self._ends[rows].ravel())
        lists = self._sole(features, KIND_TAGS[dtype])
        if dtype == STRING:
            values, counts = self._strings(lists)
        else:
            values, counts = (self._floats if dtype == F32 else self._integers)(self._sole(lists, _FIRST))
        return values, counts.reshape(len(keys), -1), (features.starts < features.ends).reshape(len(keys), -1)

    def _field(self, starts: np.ndarray, tag: int) -> Spans:
        """The content of the field that begins at each place. The caller must check where it ends."""
        try:
            _expect(self._bytes.take(starts) == tag)
            lengths, content = _varints(self._bytes, starts + 1, most_bytes=5)
        except IndexError:
            raise Irregular from None
        return Spans(content, content + lengths)

    def _sole(self, messages: Spans, tag: int) -> Spans:
        """The one field of each message, or nothing if the message is empty."""
        is_filled = messages.starts < messages.ends
        if is_filled.all():
            starts, ends = self._field(messages.starts, tag)
            _expect(ends == messages.ends)
        else:
            starts, filled = messages.starts.copy(), np.flatnonzero(is_filled)
            starts[filled] = self._sole(messages.at(filled), tag).starts
        return Spans(starts, messages.ends)

    def _walk(self, messages: Spans) -> Iterator[tuple[np.ndarray, Spans]]:
        """Step through messages that hold only a repeated first field.

        Step `n` gives the indices of the messages that have an item `n`, and those items.
        """
        owners = np.flatnonzero(messages.starts < messages.ends)
        (cursors, ends), allowance = messages.at(owners), _FREE_STEPS * _ITEMS_PER_STEP
        while len(owners):
            allowance += len(owners) - _ITEMS_PER_STEP
            items = self._field(cursors, _FIRST)
            cursors = items.ends
            _expect((cursors <= ends) & (allowance > 0))
            yield owners, items
            if not (goes_on := cursors < ends).all():
                owners, cursors, ends = owners[goes_on], cursors[goes_on], ends[goes_on]

    def _strings(self, lists: Spans) -> tuple[np.ndarray, np.ndarray]:
        steps, counts = list(self._walk(lists)), np.zeros(len(lists.starts), I64)
        for owners, _ in steps:
            counts[owners] += 1
        if len(steps) == 1:
            return cut_strings(self._data, steps[0][1]), counts
        firsts, strings = counts.cumsum() - counts, Spans(*np.empty((2, counts.sum()), I64))
        for step, (owners, items) in enumerate(steps):
            places = firsts[owners] + step
            strings.starts[places], strings.ends[places] = items
        return cut_strings(self._data, strings), counts

    def _floats(self, packed: Spans) -> tuple[np.ndarray, np.ndarray]:
        lengths = packed.ends - packed.starts
        _expect(lengths & 3 == 0)
        counts = lengths >> 2
        return overlapping(self._data, F32)[_progressions(packed.starts, counts, 4)], counts

    def _integers(self, packed: Spans) -> tuple[np.ndarray, np.ndarray]:
        lengths = packed.ends - packed.starts
        _expect((self._bytes[packed.ends - 1] < 0x80) | (lengths == 0))
        digits = self._bytes[_progressions(packed.starts, lengths, 1)]
        is_first = np.concatenate([[True], digits < 0x80])
        values, _ = _varints(digits, np.flatnonzero(is_first[:-1]), most_bytes=10)
        return values, np.diff(is_first.cumsum()[lengths.cumsum()], prepend=1)


def _expect(facts: np.ndarray) -> None:
    if not facts.all():
        raise Irregular


def _varints(data: np.ndarray, starts: np.ndarray, most_bytes: int) -> tuple[np.ndarray, np.ndarray]:
    """The base-128 integer at each place, and the place after it."""
    digits = data.take(starts)
    values, ends, longer = digits.astype(I64), starts + 1, np.flatnonzero(digits >= 0x80)
    values[longer] -= 0x80
    for shift in range(7, 7 * most_bytes, 7):
        if not len(longer):
            break
        digits = data.take(ends[longer])
        values[longer] |= (digits & 0x7F).astype(I64) << shift
        ends[longer] += 1
        longer = longer[digits >= 0x80]
    if len(longer):
        raise Irregular
    return values, ends


def _progressions(starts: np.ndarray, counts: np.ndarray, step: int) -> np.ndarray:
    """`counts[i]` places from each start on, `step` apart."""
    places = (starts - step * (counts.cumsum() - counts)).repeat(counts)
    places += np.arange(0, step * len(places), step)
    return places


def _hashes(words: Sequence[np.ndarray]) -> np.ndarray:
    hashes = words[0]
    for word in words[1:]:
        hashes = hashes * _HASH_FACTOR
        hashes ^= hashes >> np.uint64(32)
        hashes += word
    return hashes
