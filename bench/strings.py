"""Time parsing and string ops beside TensorFlow, each as a graph of its own, on one record and on a large batch."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import tensorkiln as tk
from harness import Options, Table, time_calls

BATCHES = (1, 4096)
# One case of each kind. `--only` names others.
SHOWN = (
    *("example", "csv", "to_number", "split", "lower", "punctuation", "groups"),
    *("full_match", "ngrams", "hash_fast", "hash_strong", "table", "map_fn"),
)

rng = random.Random(0)
VOCABULARY = sorted({"".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5000)})
NUMBERS, COUNTS, NAMES = ([f"{kind}_feature_{at}" for at in range(8)] for kind in ("float", "int", "text"))


def word() -> str:
    return rng.choice(VOCABULARY)


def sentence() -> str:
    return " ".join(word().title() + rng.choice(["", "", "", ",", "!"]) for _ in range(rng.randint(5, 25)))


def page() -> str:
    return "<br />".join(sentence() for _ in range(3))


def example(presence: float = 1.0) -> bytes:
    message = tf.train.Example()
    features = message.features.feature
    for number, count, name in zip(NUMBERS, COUNTS, NAMES, strict=True):
        if rng.random() < presence:
            features[number].float_list.value.append(rng.random())
            features[count].int64_list.value.append(rng.randrange(1000))
            features[name].bytes_list.value.append(word().encode())
    features["ids"].int64_list.value.extend(rng.sample(range(50_000), rng.randint(0, 10)))
    return message.SerializeToString()


def parse_example(records: tf.Tensor) -> object:
    features = {"ids": tf.io.VarLenFeature(tf.int64)}
    for keys, dtype, default in ((NUMBERS, tf.float32, 0.0), (COUNTS, tf.int64, 0), (NAMES, tf.string, "")):
        features |= dict.fromkeys(keys, tf.io.FixedLenFeature([], dtype, default))
    return tf.io.parse_example(records, features)


def csv_line(quote: str = "") -> str:
    fields = [(f"{rng.random():.4f}", rng.choice(["", *"1234"]), quote + word() + quote) for _ in range(6)]
    return ",".join(field for group in fields for field in group)


def parse_csv(lines: tf.Tensor) -> object:
    return tf.io.decode_csv(lines, [0.0, 0, ""] * 6)


def look_up(words: tf.Tensor) -> tf.Tensor:
    rows = tf.lookup.KeyValueTensorInitializer(VOCABULARY, np.arange(len(VOCABULARY)))
    return tf.lookup.StaticHashTable(rows, -1).lookup(words)


def embed(text: tf.Tensor) -> tf.Tensor:
    ids = tf.strings.split(text).to_sparse()
    table = tf.Variable(np.ones((1000, 16), np.float32))
    return tf.nn.safe_embedding_lookup_sparse(table, ids.with_values(tf.strings.to_hash_bucket_fast(ids.values, 1000)))


def name_classes(words: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.Variable(VOCABULARY), tf.strings.length(words))


def cross(words: tf.Tensor) -> object:
    return tf.sparse.cross_hashed([words[:, None], words[::-1, None]], 1000)


# How to make one record, and the graph over a vector of them.
CASES: dict[str, tuple[Callable[[], str | bytes], Callable[[tf.Tensor], object]]] = {
    "example": (example, parse_example),
    "example_gaps": (lambda: example(0.7), parse_example),
    "csv": (csv_line, parse_csv),
    "csv_quoted": (lambda: csv_line('"'), parse_csv),
    "to_number": (lambda: f"{rng.random():.4f}", tf.strings.to_number),
    "as_string": (word, lambda words: tf.as_string(tf.strings.length(words))),
    "equal": (word, lambda words: tf.not_equal(words, "")),
    "gather": (word, name_classes),
    "split": (sentence, tf.strings.split),
    "split_v1": (sentence, tf.compat.v1.string_split),
    "characters": (sentence, lambda text: tf.strings.unicode_split(text, "UTF-8")),
    "lower": (sentence, tf.strings.lower),
    "lower_utf8": (sentence, lambda text: tf.strings.lower(text, "utf-8")),
    "substr": (sentence, lambda text: tf.strings.substr(text, 0, 10)),
    "join": (word, lambda words: tf.strings.join([words, "x", words], "_")),
    "punctuation": (sentence, lambda text: tf.strings.regex_replace(text, r"[[:punct:]]", "")),
    "non_letters": (sentence, lambda text: tf.strings.regex_replace(text, r"[^a-zA-Z ]+", " ")),
    "tags": (page, lambda text: tf.strings.regex_replace(text, "<br />", " ")),
    "groups": (sentence, lambda text: tf.strings.regex_replace(text, r"([,!])", r" \1 ")),
    "full_match": (word, lambda words: tf.strings.regex_full_match(words, r"e.*[a-n]")),
    "ngrams": (sentence, lambda text: tf.strings.ngrams(tf.strings.split(text), [1, 2])),
    "hash_fast": (word, lambda words: tf.strings.to_hash_bucket_fast(words, 1000)),
    "hash": (word, lambda words: tf.strings.to_hash_bucket(words, 1000)),
    "hash_strong": (word, lambda words: tf.strings.to_hash_bucket_strong(words, 1000, [1, 2])),
    "table": (word, look_up),
    "cross": (word, cross),
    "embed": (sentence, embed),
    "map_fn": (word, lambda words: tf.map_fn(tf.strings.length, words, fn_output_signature=tf.int32)),
}


def calls_of(name: str, batch: int) -> tuple[Callable[[], object], Callable[[], object]]:
    """Ours and TensorFlow's, once they are seen to agree."""
    record, function = CASES[name]
    records = np.array([tf.compat.as_bytes(record()) for _ in range(batch)], object)
    with tf.Graph().as_default() as graph:
        feed = tf.compat.v1.placeholder(tf.string, [None], name="records")
        fetches = [tensor.name for tensor in tf.nest.flatten(function(feed), expand_composites=True)]
        setup = [tf.compat.v1.global_variables_initializer().name, tf.compat.v1.tables_initializer().name]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.pb")
        path.write_bytes(graph.as_graph_def().SerializeToString())
        model = tk.load(path, cache=False)
    session = tf.compat.v1.Session(graph=graph)
    session.run(setup)
    model.run(setup)
    run_theirs = session.make_callable(fetches, [feed])
    for ours, theirs in zip(model.run(fetches, {"records": records}), run_theirs(records), strict=True):
        np.testing.assert_array_equal(ours, theirs, name)
    return lambda: model.run(fetches, {"records": records}), lambda: run_theirs(records)


def measure(options: Options) -> Table:
    table = Table(["Graph", *(f"Batch of {batch:,}" for batch in BATCHES)])
    for name in filter(CASES.__contains__, options.only or SHOWN):
        times = [time_calls(calls_of(name, batch), options.for_short_calls()) for batch in BATCHES]
        table.rows.append([f"`{name}`", *(f"{theirs / ours:.2f}" for ours, theirs in times)])
    return table
