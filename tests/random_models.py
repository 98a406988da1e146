"""Seeded random TensorFlow graphs that stress integers, sizes and extreme values, compared with TensorFlow.

    python tests/random_models.py [--minutes 20] [--first SEED] [--count N]

Each graph runs on the evaluators and as code for fixed and for symbolic sizes, and every fourth on XLA too. It runs in
a worker process, so a crash or a hang is reported with its seed like any other failure.
"""

import argparse
import faulthandler
import itertools
import multiprocessing
import os
import random
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

os.environ.update(TENSORKILN_VERIFY="1", TF_ENABLE_ONEDNN_OPTS="0", TF_CPP_MIN_LOG_LEVEL="3")

import numpy as np
import tensorflow as tf
from oracle import assert_same, build_graph, evaluators_only

import tensorkiln as tk

PATIENCE = 120  # seconds for one graph, after which it counts as a hang
WIDE_TYPES = [tf.int32, tf.int64]
NARROW_TYPES = [tf.int8, tf.uint8, tf.int16, tf.uint16, tf.uint32, tf.uint64]
FLOORING = [tf.math.floordiv, tf.math.floormod]
MULTIPLIERS = [2, 3, 12, 65537, 100003, 16777619, 1103515245, 6364136223846793005]
EXTREME_FLOATS = [0.0, -0.0, np.inf, -np.inf, np.nan, 3e38, -1e30, -9999.0, 260.0, 2.0**31, 1e-30]


def draw_integer(chooser, dtype):
    """Small, at an end of the type's range, near a power of two, or anything."""
    low, high = dtype.min, dtype.max
    near_power = chooser.choice([-1, 1]) * 2 ** chooser.randrange(8 * dtype.size - 1) + chooser.randint(-1, 1)
    ends = [low, low + 1, high - 1, high]
    small = [chooser.randint(-6, 6) for _ in range(3)]
    return chooser.choice([*small, chooser.choice(ends), near_power, chooser.randint(low, high)])


def draw_shape(chooser):
    return chooser.choice([1, 2, 7, 13, 40, 150, 30011]), chooser.choice([1, 3, 4, 9]), 64 * chooser.randint(1, 4)


def draw_inputs(chooser, rows, columns, length):
    """A matrix of distinct numbers, two int32s and two int64s, and a vector with a few extreme values."""
    matrix = (np.arange(rows * columns, dtype=np.float32) % 1009).reshape(rows, columns)
    integers = [np.array([draw_integer(chooser, x) for _ in range(2)], x.as_numpy_dtype) for x in WIDE_TYPES]
    floats = np.array([chooser.randint(-9, 9) for _ in range(length)], np.float32)
    for _ in range(chooser.randint(1, 6)):
        floats[chooser.randrange(len(floats))] = chooser.choice(EXTREME_FLOATS)
    return [matrix, *integers, floats]


class Recipe:
    """Builds one graph. With `precise`, long sums are float64, as TensorFlow's own float32 ones are no reference."""

    def __init__(self, seed, precise):
        self.random, self.precise = random.Random(seed), precise

    def build(self, matrix, int32s, int64s, floats):
        self.leaves = [*tf.unstack(int32s, 2), *tf.unstack(int64s, 2)]
        self.matrix = matrix
        chain = matrix
        steps = [self.sliced] * 4 + [self.gathered, self.windowed, self.padded, self.tiled, self.joined, self.rolled]
        steps += [self.pooled, self.shuffled, self.reshaped, self.masked, self.filled, self.ranged, self.looped]
        for step in self.random.choices(steps, k=self.random.randint(1, 5)):
            chain = step(chain)
        others = [self.integer(3), self.repeated(matrix), self.extreme(floats), self.long_sum(matrix)]
        return [chain, *self.random.sample(others, 2)]

    # Integers

    def literal(self, dtype):
        return tf.constant(draw_integer(self.random, dtype), dtype)

    def integer(self, depth=2, dtype=None):
        """A scalar made from data and sizes by arithmetic that often overflows."""
        dtype = dtype or self.random.choice(WIDE_TYPES)
        if not depth:
            size = tf.shape(self.matrix, self.random.choice(WIDE_TYPES))[self.random.randrange(2)]
            return tf.cast(self.random.choice([*self.leaves, size, size, tf.size(self.matrix)]), dtype)
        a = self.integer(depth - 1, dtype)

        def other():
            return self.integer(self.random.randrange(depth), dtype) if self.random.random() < 0.6 else literal

        literal = self.literal(dtype)
        multiplier = tf.cast(tf.constant(self.random.choice(MULTIPLIERS), tf.int64), dtype)
        divisor = self.random.choice([-7, -2, 2, 3, 11, 65536, dtype.max])
        operations = [
            lambda: a * multiplier + literal,
            lambda: a * other(),
            lambda: a + other(),
            lambda: other() - a,
            lambda: self.random.choice([tf.negative, tf.abs, tf.square])(a),
            lambda: self.random.choice([tf.minimum, tf.maximum])(a, other()),
            lambda: self.random.choice([*FLOORING, tf.truncatediv, tf.truncatemod])(a, divisor),
            # TensorFlow itself may trap on the least integer over -1.
            lambda: self.random.choice(FLOORING)(tf.maximum(a, dtype.min + 1), other()),
            lambda: tf.cast(tf.cast(a, self.random.choice(NARROW_TYPES + WIDE_TYPES)), dtype),
            lambda: tf.cast(tf.cast(a, self.random.choice(NARROW_TYPES)) * 77 + 100, dtype),
            lambda: tf.where(a < other(), a, literal),
            lambda: self.random.choice([tf.reduce_sum, tf.reduce_prod])(tf.stack([a, other()])),
        ]
        return self.random.choice(operations)()

    def below(self, limit, dtype=None):
        value = self.integer(self.random.randint(1, 3), dtype)
        return value % tf.cast(limit, value.dtype)

    def bound(self, dtype):
        choices = [lambda: None, lambda: self.literal(dtype), lambda: self.integer(self.random.randrange(3), dtype)]
        return self.random.choice([*choices, lambda: self.below(11, dtype) - 5])()

    # Steps from a matrix to a matrix

    def sliced(self, x):
        dtype = self.random.choice(WIDE_TYPES)
        stride = tf.constant(self.random.choice([1, 1, 1, -1, 2, -3, dtype.max]), dtype)
        begin, end = self.bound(dtype), self.bound(dtype)
        edges = [[tf.constant(0, dtype) if edge is None else edge] for edge in (begin, end)]
        return tf.strided_slice(x, *edges, [stride], begin_mask=int(begin is None), end_mask=int(end is None))

    def gathered(self, x):
        x = tf.pad(x, [[0, 1], [0, 0]])
        row = self.below(tf.shape(x)[0])
        return self.random.choice(
            [lambda: tf.gather(x, row)[None], lambda: x[row][None], lambda: tf.gather(x, [row])]
        )()

    def windowed(self, x):
        start = self.below(tf.shape(x)[0] + 1, tf.int32)
        return tf.slice(x, [start, 0], [self.below(tf.shape(x)[0] - start + 2, tf.int32) - 1, -1])

    def padded(self, x):
        dtype = self.random.choice(WIDE_TYPES)
        none = tf.constant(0, dtype)
        return tf.pad(x, [[self.below(5, dtype), self.below(3, dtype)], [none, none]], constant_values=7)

    def tiled(self, x):
        return tf.tile(x, [self.below(4, tf.int32), 1])

    def joined(self, x):
        return tf.concat([self.sliced(x), x], 0)

    def rolled(self, x):
        return tf.roll(x, self.integer(dtype=tf.int32) // 2, 0)

    def pooled(self, x):
        padding, stride = self.random.choice(["SAME", "VALID"]), self.random.randint(1, 2)
        return tf.nn.max_pool1d(tf.pad(x, [[1, 2], [0, 0]])[None], 3, stride, padding)[0]

    def shuffled(self, x):
        return tf.reshape(tf.transpose(x), tf.shape(x))

    def reshaped(self, x):
        rows, columns = tf.unstack(tf.shape(x))
        return tf.reshape(tf.stack([x, -x]), [self.random.choice([rows * 2, -1]), columns])

    def masked(self, x):
        return tf.boolean_mask(x, tf.range(tf.shape(x)[0]) % 3 >= self.below(3, tf.int32))

    def filled(self, x):
        return tf.concat([x, tf.fill([self.below(6, tf.int32), tf.shape(x)[1]], 2.0)], 0)

    def ranged(self, x):
        """A few steps, however long each is and wherever they start."""
        dtype = self.random.choice(WIDE_TYPES)
        start, limit = (self.integer(self.random.randrange(2), dtype) // 2 for _ in range(2))
        step = tf.abs(limit - start) // 4 + 1
        steps = tf.range(start, limit, tf.where(start <= limit, step, -step))
        return tf.concat([x, tf.cast(steps % 101, tf.float32)[:, None] + tf.zeros(tf.shape(x)[1:])], 0)

    def looped(self, x):
        """The counter may start anywhere, and the state is a hash."""
        x, dtype = tf.pad(x, [[0, 1], [0, 0]]), self.random.choice(WIDE_TYPES)
        start, rows = self.integer(1, dtype), tf.shape(x, dtype)[0]

        def step(i, state, total):
            state = state * 1103515245 + i
            return i + 1, state, total + x[state % rows] + x[(i + 1) % rows]

        state = [start, self.integer(1, dtype), tf.zeros(tf.shape(x)[1:])]
        return tf.while_loop(lambda i, *_: tf.not_equal(i, start + 3), step, state)[2][None]

    # Other results

    def repeated(self, x):
        """One step many times, which nests its sizes deeply."""
        k = self.below(3, tf.int32) + 1
        steps = [
            lambda x: x[k:-k],
            lambda x: x[1:-1],
            lambda x: x[::2],
            lambda x: x[-2::-1],
            lambda x: tf.pad(x[k:], [[1, 0], [0, 0]]),
            lambda x: tf.concat([x[-3:], x[1:-2]], 0),
            lambda x: x[: tf.shape(x)[0] * 7 // 8],
            self.shuffled,
            self.pooled,
        ]
        pattern = self.random.sample(steps, self.random.randint(1, 2))
        for step in pattern * self.random.randint(2, 8):
            x = step(x)
        return x

    def extreme(self, x):
        finite = tf.where(tf.math.is_finite(x), x, 0.0)
        image = tf.tile(tf.reshape(finite, [1, -1, 8, 1]), [1, 1, 1, 16])
        choices = [
            lambda: x * 2 / tf.reverse(x, [0]) - x,
            lambda: tf.where(x > 0, x, x * 0),
            lambda: tf.cast(tf.clip_by_value(finite, -1e6, 1e6), self.random.choice(NARROW_TYPES[:4])),
            lambda: tf.math.top_k(tf.where(tf.math.is_nan(x), 1.0, x), 5).values,
            lambda: tf.cumsum(tf.abs(x)),
            lambda: tf.nn.conv2d(tf.minimum(tf.abs(image), 1e30), tf.ones([3, 3, 16, 16]), 1, "SAME"),
            lambda: tf.reduce_logsumexp(tf.reshape(finite, [-1, 8]), 1),
        ]
        return self.random.choice(choices)()

    def long_sum(self, x):
        """Of up to two million positive numbers."""
        many = tf.tile(x * 0.001 + 0.1, [self.random.choice([1, 8]), 1])
        reduce = self.random.choice([tf.reduce_sum, tf.reduce_mean, tf.math.reduce_euclidean_norm])
        total = reduce(tf.cast(many, tf.float64) if self.precise else many, self.random.choice([0, None]))
        return tf.cast(total, tf.float32)


def compare(seed):
    """Code must also meet inputs that it was not made for: the second call has new values, and the last new sizes."""
    chooser = random.Random(f"inputs {seed}")
    first, last = draw_shape(chooser), draw_shape(chooser)
    calls = [draw_inputs(chooser, *shape) for shape in (first, first, last)]
    ours, theirs = (build_graph(Recipe(seed, precise).build, *calls[0]) for precise in (False, True))
    evaluated, models = ours.load(), {"symbolic sizes": ours.load(symbolic=True), "fixed sizes": ours.load()}
    if seed % 4 == 0:
        models["XLA"] = ours.load(device="XLA_CPU:0")
    for number, arrays in enumerate(calls):
        feeds = dict(zip(ours.feeds, arrays, strict=True))
        try:
            expected = theirs._replace(feeds=feeds).run_in_tensorflow()
        except tf.errors.OpError as refusal:
            expected = refusal
        with evaluators_only():
            _check(evaluated, ours.fetches, feeds, expected, f"call {number} on the evaluators")
        for way, model in itertools.islice(models.items(), 1 if arrays is calls[-1] else None):
            _check(model, ours.fetches, feeds, expected, f"call {number} with {way}")


def _check(model, fetches, feeds, expected, context):
    try:
        results = model.run(fetches, feeds)
    except tk.errors.Error as problem:
        assert type(problem).__name__ == type(expected).__name__, f"{context}: {problem!r}"
        return
    assert isinstance(expected, list), f"{context} gave an answer, and TensorFlow says: {expected.message[:300]}"
    for name, got, want in zip(fetches, results, expected, strict=True):
        assert_same(got, want, rtol=1e-4, context=f"{context}, {name}")


def _problem_with(seed):
    faulthandler.enable(sys.__stderr__)
    faulthandler.dump_traceback_later(PATIENCE, exit=True, file=sys.__stderr__)
    try:
        compare(seed)
    except Exception:
        return traceback.format_exc(limit=-3)
    finally:
        faulthandler.cancel_dump_traceback_later()
    return None


def search(seeds):
    """Yields each seed, with what went wrong or None. A worker that dies is replaced."""
    seeds = iter(seeds)
    while True:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            for seed in seeds:
                try:
                    yield seed, worker.submit(_problem_with, seed).result()
                except BrokenProcessPool:
                    yield seed, "the process crashed or hung"
                    break
            else:
                return


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, help="stop after this many graphs")
    options = parser.parse_args()
    end, drawn, failed = time.monotonic() + 60 * options.minutes, 0, 0
    seeds = itertools.islice(itertools.count(options.first), options.count)
    for seed, problem in search(itertools.takewhile(lambda _: time.monotonic() < end, seeds)):
        drawn, failed = drawn + 1, failed + bool(problem)
        if problem:
            print(f"seed {seed}: {problem}", flush=True)
    print(f"{failed} of {drawn} graphs failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
