"""Random bits from a state that the model holds, bit for bit as XLA's Philox and Threefry generators give them."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import I64, U32, U64, DType
from tensorkiln.ops.array.operands import require_rank, shape_from
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.random.distributions import Stream, join_words
from tensorkiln.primitives import Dims, Tensor

_PHILOX, _THREEFRY, _AUTOMATIC = 1, 2, 3
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = 0x1BD11BDA


@tf_op("XlaRngBitGenerator")
def bit_generator(algorithm: Tensor, initial_state: Tensor, shape: Tensor, *, dtype: DType) -> tuple[Tensor, Tensor]:
    """The next state, and the bits. A state is the key and then the counter."""
    number = p.int_of(algorithm)
    p.require(number in (_PHILOX, _THREEFRY, _AUTOMATIC), "there is no algorithm {}", number)
    p.require(dtypes.is_integer(dtype), "random bits must be integers, not {}", dtype)
    require_rank(initial_state, 1, "the state")
    length = p.static(initial_state.shape[0])
    p.require(length in (2, 3), "the state must have 2 or 3 elements, not {}", length)
    generate = _threefry_bits if number == _THREEFRY else _philox_bits
    state, bits = generate(p.unstack(initial_state), shape_from(shape), is_wide=dtype.itemsize == 8)
    return p.stack(state[:length]), p.convert(bits, dtype)


def _philox_bits(state: list[Tensor], shape: Dims, is_wide: bool) -> tuple[list[Tensor], Tensor]:
    stream = Stream(state[0], state[1], state[2] if len(state) == 3 else state[0])
    count = sizes.product(shape) * (2 if is_wide else 1)
    words = p.reshape(stream.words(count), (*shape, 2) if is_wide else shape)
    following = stream.skipping(p.from_sizes(sizes.ceil_div(count, 4), I64))
    return list(following), join_words(words[..., 0], words[..., 1]) if is_wide else words


def _threefry_bits(state: list[Tensor], shape: Dims, is_wide: bool) -> tuple[list[Tensor], Tensor]:
    """Each counter gives two words: one wide number, or two neighbours along the first even axis, else the longest."""
    key, counter, *rest = state
    if is_wide:
        count = sizes.product(shape)
        bits = join_words(*_threefry(key, counter + p.iota(count, U64)))
    else:
        dims = [p.static(size) for size in shape] or [1]
        axis = next((axis for axis, size in enumerate(dims) if size % 2 == 0), dims.index(max(dims)))
        halved = p.replaced(dims, axis, (dims[axis] + 1) // 2)
        count = sizes.product(halved)
        pairs = p.stack(_threefry(key, counter + p.reshape(p.iota(count, U64), halved)), axis + 1)
        bits = p.slice_axis(p.reshape(pairs, p.replaced(dims, axis, 2 * halved[axis])), axis, 0, dims[axis])
    return [key, counter + p.as_tensor(count, U64), *rest], p.reshape(bits, shape)


def _threefry(key: Tensor, counter: Tensor) -> tuple[Tensor, Tensor]:
    """Threefry 2x32 with 20 rounds."""
    keys = [p.convert(key, U32), p.convert(key >> 32, U32)]
    keys.append(keys[0] ^ keys[1] ^ _KEY_PARITY)
    low, high = p.convert(counter, U32) + keys[0], p.convert(counter >> 32, U32) + keys[1]
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            low = low + high
            high = ((high << rotation) | (high >> (32 - rotation))) ^ low
        low, high = low + keys[group % 3], high + keys[(group + 1) % 3] + group
    return low, high
