"""FarmHash in Python and as generated code. The ops that use it are compared with TensorFlow's in tests/ops."""

import numpy as np
import pytest

from tensorkiln.cache.store import configured_store
from tensorkiln.codegen.emit import farmhash as generator
from tensorkiln.codegen.objects.linker import link
from tensorkiln.codegen.targets import named_target
from tensorkiln.jit.native_hashing import NativeHasher
from tensorkiln.ops.strings.farmhash import Hasher


def test_both_give_tensorflows_bits_at_every_length():
    tf = pytest.importorskip("tensorflow")
    rng, lengths = np.random.default_rng(0), [*range(330), 4096, 10_001]
    texts = [text for length in lengths for text in (rng.bytes(length), b"\xff" * length, bytes(length))]
    expected = tf.fingerprint(tf.constant(texts)).numpy().view(np.uint64).ravel()
    for hasher in (Hasher(), NativeHasher(None)):
        np.testing.assert_array_equal(hasher(texts), expected, strict=True)
        assert hasher([]).shape == (0,)


def test_native_code_is_loaded_once_and_only_for_enough_work():
    hasher, loads = Hasher(), []
    hasher.load_native = lambda: loads.append(1) or NativeHasher(None)
    first = hasher([b"word"] * 10)
    assert not loads
    assert {*hasher([b"word"] * 5000), *hasher([b"word"])} == {*first} and loads == [1]
    with pytest.raises(TypeError):
        hasher([b"word", None])


def test_the_code_comes_from_the_cache_and_links_for_aarch64(monkeypatch):
    assert "tk_farmhash" in link(generator.compile_farmhash(named_target("aarch64"))).symbols
    expected = NativeHasher(configured_store())([b"word"])
    monkeypatch.delattr(generator, "compile_farmhash")
    assert NativeHasher(configured_store())([b"word"]) == expected
