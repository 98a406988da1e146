"""The random ops. They differ in where their stream comes from: seeds, a key and a counter, or a variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from tensorkiln import errors
from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.attributes import JIT_COMPILED
from tensorkiln.ir.dtypes import I32, I64, U64, DType
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import checked_shape, count_of, flatten, require_rank, scalar_size, shape_from
from tensorkiln.ops.core.context import Context, VariableHandle, generator_name
from tensorkiln.ops.core.registry import Effect, tf_op
from tensorkiln.ops.random import distributions, rejection
from tensorkiln.ops.random.bounded_normal import MOST_ATTEMPTS, bounded_normal
from tensorkiln.ops.random.distributions import BLOCKS_FOR_EACH_OUTPUT, Stream, join_words
from tensorkiln.ops.state.variables import assigned, value_of
from tensorkiln.primitives import Dims, Tensor

Distribution: TypeAlias = Callable[[Stream, Dims, DType], Tensor]
_PHILOX, _THREEFRY, _AUTOMATIC = 1, 2, 3
_SCRAMBLING_KEY = 0x02461E293EC8F720
_STATE_SIZE = 3
_BINOMIAL_RESERVE = 50  # how many plain outputs' worth of a generator's stream a binomial one takes
_EQUAL_BATCH = 100  # TensorFlow cuts samples with the same parameters into batches of this many


def _require_philox(algorithm: Tensor) -> None:
    number = scalar_size(algorithm, "the algorithm")
    is_other = sizes.negate(sizes.equal(number, _THREEFRY))
    p.require(is_other, "of the algorithms only Philox runs on a CPU", error=errors.UnimplementedError)
    p.require(sizes.any_of(*(sizes.equal(number, known) for known in (_PHILOX, _AUTOMATIC))), "unknown algorithm")


def seeded_stream(seed: Tensor) -> Stream:
    """The stream of a stateless op. One round of Philox scrambles its two seeds into a key and a counter."""
    low, high = p.unstack(p.convert(p.with_shape(seed, [2], "a seed"), U64))
    words = p.unstack(p.philox(p.constant(_SCRAMBLING_KEY, U64), low, high))
    return Stream(join_words(*words[:2]), p.constant(0, U64), join_words(*words[2:]))


def _from_key(key: Tensor, counter: Tensor, alg: Tensor) -> Stream:
    _require_philox(alg)
    require_rank(counter, 1, "the counter")
    p.require(counter.shape[0] >= 2, "the counter needs two elements, not {}", counter.shape[0])
    return Stream(p.with_shape(key, [1], "a key")[0], counter[0], counter[1])


def own_stream(blocks: Dim, context: Context) -> Stream:
    """The op's own stream, which moves on by `blocks`."""
    variable = VariableHandle(generator_name(context.op))
    stream = Stream(*p.unstack(context.state[variable]))
    context.state[variable] = p.stack(stream.skipping(p.from_sizes(blocks, I64)))
    return stream


def _from_variable(resource: object, algorithm: Tensor, outputs: Tensor, context: Context) -> Stream:
    """The stream of a `tf.random.Generator`, whose state is the counter and then the key."""
    _require_philox(algorithm)
    state = value_of(resource, I64, context)
    require_rank(state, 1, "a generator's state")
    p.require(state.shape[0] >= _STATE_SIZE, "a generator's state needs 3 elements, not {}", state.shape[0])
    low, high, key = p.unstack(p.bitcast(state[:_STATE_SIZE], U64))
    stream = Stream(key, low, high)
    counter = p.stack(stream.skipping(outputs * BLOCKS_FOR_EACH_OUTPUT)[1:])
    assigned(resource, p.update_slice(state, p.bitcast(counter, I64), [0]), context)
    return stream


def _reserved(shape: Dims, context: Context) -> Stream:
    """The op's own stream, which moves on by as much as TensorFlow sets aside for a result of `shape`."""
    return own_stream(sizes.product(shape) * BLOCKS_FOR_EACH_OUTPUT, context)


def _count(shape: Dims) -> Tensor:
    return p.from_sizes(sizes.product(shape), I64)


def _define(sample: Distribution, stateless: str, on_generator: str, stateful: str) -> None:
    @tf_op(stateless)
    def from_seed(shape: Tensor, seed: Tensor, *, dtype: DType) -> Tensor:
        return sample(seeded_stream(seed), shape_from(shape), dtype)

    @tf_op(f"{stateless}V2")
    def from_key(shape: Tensor, key: Tensor, counter: Tensor, alg: Tensor, *, dtype: DType) -> Tensor:
        return sample(_from_key(key, counter, alg), shape_from(shape), dtype)

    @tf_op(on_generator, effect=Effect.WRITES)
    def from_variable(resource: object, algorithm: Tensor, shape: Tensor, *, dtype: DType, context: Context) -> Tensor:
        dims = shape_from(shape)
        return sample(_from_variable(resource, algorithm, _count(dims), context), dims, dtype)

    @tf_op(stateful, effect=Effect.DRAWS)
    def from_hidden_variable(shape: Tensor, *, dtype: DType, context: Context) -> Tensor:
        dims = shape_from(shape)
        return sample(_reserved(dims, context), dims, dtype)


_define(distributions.uniform, "StatelessRandomUniform", "StatefulUniform", "RandomUniform")
_define(distributions.normal, "StatelessRandomNormal", "StatefulStandardNormalV2", "RandomStandardNormal")
_define(distributions.truncated_normal, "StatelessTruncatedNormal", "StatefulTruncatedNormal", "TruncatedNormal")
_define(distributions.full_integers, "StatelessRandomUniformFullInt", "StatefulUniformFullInt", "NonDeterministicInts")


@tf_op("RandomUniformInt", effect=Effect.DRAWS)
def uniform_int(shape: Tensor, minval: Tensor, maxval: Tensor, *, context: Context) -> Tensor:
    dims = shape_from(shape)
    return distributions.integers(_reserved(dims, context), dims, minval, maxval)


@tf_op("StatelessRandomUniformInt")
def stateless_uniform_int(shape: Tensor, seed: Tensor, minval: Tensor, maxval: Tensor) -> Tensor:
    return distributions.integers(seeded_stream(seed), shape_from(shape), minval, maxval)


@tf_op("StatelessRandomUniformIntV2")
def stateless_uniform_int_v2(
    shape: Tensor, key: Tensor, counter: Tensor, alg: Tensor, minval: Tensor, maxval: Tensor
) -> Tensor:
    return distributions.integers(_from_key(key, counter, alg), shape_from(shape), minval, maxval)


@tf_op("StatefulUniformInt", effect=Effect.WRITES)
def stateful_uniform_int(
    resource: object, algorithm: Tensor, shape: Tensor, minval: Tensor, maxval: Tensor, *, context: Context
) -> Tensor:
    dims = shape_from(shape)
    return distributions.integers(_from_variable(resource, algorithm, _count(dims), context), dims, minval, maxval)


@tf_op("RandomShuffle", effect=Effect.DRAWS)
def shuffle(value: Tensor, *, context: Context) -> Tensor:
    words = sizes.maximum(value.shape[0] - 1, 0) if value.rank else 0
    return distributions.shuffled(own_stream(sizes.ceil_div(words, 4), context), value)


@tf_op("StatelessShuffle")
def stateless_shuffle(value: Tensor, key: Tensor, counter: Tensor, alg: Tensor) -> Tensor:
    return distributions.shuffled(_from_key(key, counter, alg), value)


@tf_op("Multinomial", effect=Effect.DRAWS)
def multinomial(logits: Tensor, num_samples: Tensor, *, output_dtype: DType, context: Context) -> Tensor:
    require_rank(logits, 2, "logits")
    count = count_of(num_samples, "num_samples")
    words = 2 * 4 * sizes.ceil_div(count, 4)  # two for a sample, in whole blocks
    return distributions.categorical(_reserved((logits.shape[0], words), context), logits, count, output_dtype)


@tf_op("StatelessMultinomial")
def stateless_multinomial(
    logits: Tensor, num_samples: Tensor, seed: Tensor, *, output_dtype: DType, context: Context
) -> Tensor:
    count = count_of(num_samples, "num_samples")
    if not context.op.attrs.get(JIT_COMPILED):
        return distributions.categorical(seeded_stream(seed), logits, count, output_dtype)
    stream = seeded_stream(p.convert(seed, U64) & 0xFFFFFFFF)  # XLA does not extend a seed's sign
    return distributions.gumbel_categorical(stream, logits, count, output_dtype)


@tf_op("RandomGamma", effect=Effect.DRAWS)
def gamma(shape: Tensor, alpha: Tensor, *, context: Context) -> Tensor:
    dims = checked_shape((*shape_from(shape), *alpha.shape))
    return rejection.gamma(_reserved(dims, context), dims, alpha)


@tf_op("StatelessRandomGammaV2")
def stateless_gamma(shape: Tensor, seed: Tensor, alpha: Tensor) -> Tensor:
    return rejection.gamma(seeded_stream(seed), shape_from(shape), alpha)


@tf_op("StatelessRandomGammaV3")
def stateless_gamma_v3(shape: Tensor, key: Tensor, counter: Tensor, alg: Tensor, alpha: Tensor) -> Tensor:
    return rejection.gamma(_from_key(key, counter, alg), shape_from(shape), alpha)


@tf_op("RandomPoisson", "RandomPoissonV2", effect=Effect.DRAWS)
def poisson(shape: Tensor, rate: Tensor, *, dtype: DType, context: Context) -> Tensor:
    dims = checked_shape((*shape_from(shape), *rate.shape))
    return rejection.poisson(_reserved(dims, context), dims, rate, dtype)


@tf_op("StatelessRandomPoisson")
def stateless_poisson(shape: Tensor, seed: Tensor, lam: Tensor, *, dtype: DType) -> Tensor:
    return rejection.poisson(seeded_stream(seed), shape_from(shape), lam, dtype)


@tf_op("StatelessRandomBinomial")
def stateless_binomial(shape: Tensor, seed: Tensor, counts: Tensor, probs: Tensor, *, dtype: DType) -> Tensor:
    return rejection.binomial(seeded_stream(seed), shape_from(shape), counts, probs, dtype)


@tf_op("StatefulRandomBinomial", effect=Effect.WRITES)
def stateful_binomial(
    resource: object, algorithm: Tensor, shape: Tensor, counts: Tensor, probs: Tensor, *, dtype: DType, context: Context
) -> Tensor:
    dims, batches = shape_from(shape), sizes.product(p.broadcast_shapes(counts.shape, probs.shape))
    reserved = p.from_sizes(_BINOMIAL_RESERVE * (sizes.product(dims) + 3 * batches), I64)
    return rejection.binomial(_from_variable(resource, algorithm, reserved, context), dims, counts, probs, dtype)


@tf_op("ParameterizedTruncatedNormal", effect=Effect.DRAWS)
def parameterized_truncated_normal(
    shape: Tensor, means: Tensor, stdevs: Tensor, minvals: Tensor, maxvals: Tensor, *, context: Context
) -> Tensor:
    """Each parameter is a scalar, or has an element for each index of the first axis."""
    dims, parameters = shape_from(shape), (means, stdevs, minvals, maxvals)
    p.require(len(dims) >= 1, "the shape must have at least one axis")
    for each in parameters:
        p.require(each.rank <= 1, "a parameter must be a scalar or a vector, not of shape {}", each.shape)
    rows, count = dims[0], sizes.product(dims[1:])
    if not (minvals.rank or maxvals.rank) and all(p.decide(sizes.equal(each.size, 1)) for each in (means, stdevs)):
        rows, count = sizes.ceil_div(sizes.product(dims), _EQUAL_BATCH), _EQUAL_BATCH
    stream = own_stream(rows * (MOST_ATTEMPTS // 2) * (count + 3), context)
    samples = bounded_normal(stream, count, *(p.broadcast(each, [rows]) for each in parameters))
    return distributions.leading(samples, dims)


@tf_op("StatelessParameterizedTruncatedNormal")
def stateless_parameterized_truncated_normal(
    shape: Tensor, seed: Tensor, means: Tensor, stddevs: Tensor, minvals: Tensor, maxvals: Tensor
) -> Tensor:
    dims, parameters = shape_from(shape), (means, stddevs, minvals, maxvals)
    batch = p.broadcast_shapes(*(each.shape for each in parameters))
    count = rejection.samples_for_each(dims, batch)
    samples = bounded_normal(seeded_stream(seed), count, *(flatten(p.broadcast(each, batch)) for each in parameters))
    return p.reshape(p.transpose(samples, (1, 0)), dims)


@tf_op("StatelessRandomGetAlg", effect=Effect.NONE)
def get_algorithm() -> Tensor:
    return p.constant(_PHILOX, I32)


@tf_op("StatelessRandomGetKeyCounter")
def get_key_counter(seed: Tensor) -> tuple[Tensor, Tensor]:
    key, *counter = seeded_stream(seed)
    return p.stack([key]), p.stack(counter)


@tf_op("StatelessRandomGetKeyCounterAlg")
def get_key_counter_algorithm(seed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return *get_key_counter(seed), get_algorithm()


@tf_op("RngSkip", effect=Effect.WRITES)
def skip(resource: object, algorithm: Tensor, delta: Tensor, *, context: Context) -> None:
    read_and_skip(resource, algorithm, delta, context=context)


@tf_op("RngReadAndSkip", effect=Effect.WRITES)
def read_and_skip(resource: object, alg: Tensor, delta: Tensor, *, context: Context) -> Tensor:
    require_rank(delta, 0, "delta")
    key, low, high = _from_variable(resource, alg, delta, context)
    return p.bitcast(p.stack([low, high, key]), I64)
