"""Batch normalisation and local response normalisation, with their gradients."""

from __future__ import annotations

import math

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import I64
from tensorkiln.ops.array.operands import along, require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import widen
from tensorkiln.ops.nn.windows import DataFormat
from tensorkiln.primitives import Tensor


def normalize(
    x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, epsilon: float, axis: int = -1
) -> Tensor:
    """Batch normalisation with given moments.

    The mean is subtracted first, as in TensorFlow. Folded into the offset, a large one would cancel the digits of `x`.
    """
    factor = along(scale, x, axis, "a scale") / p.sqrt(along(variance, x, axis, "a variance") + epsilon)
    return (x - along(mean, x, axis, "a mean")) * factor + along(offset, x, axis, "an offset")


def _batch_layout(x: Tensor, data_format: str) -> DataFormat:
    p.require(x.rank in (4, 5), "the input must have rank 4 or 5, not shape {}", x.shape)
    return DataFormat(data_format, x.rank)


def _per_channel(vector: Tensor, x: Tensor, what: str) -> Tensor:
    return along(widen(vector), x, -1, what)


def _channel_sums(x: Tensor) -> Tensor:
    return p.reduce_sum(x, range(x.rank - 1))


def _channel_means(x: Tensor) -> Tensor:
    return _channel_sums(x) / sizes.product(x.shape[:-1])


@tf_op("FusedBatchNorm", "FusedBatchNormV2")
def fused_batch_norm(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> tuple[Tensor, ...]:
    layout = _batch_layout(x, data_format)
    wide = layout.channels_last(widen(x))
    if not is_training:
        y = normalize(wide, scale, offset, mean, variance, epsilon)
        # TensorFlow reports NaN as the moments of an empty batch, even in inference.
        empty = p.eq(p.as_tensor(x.size, I64), 0)
        reported = (p.select(empty, math.nan, moment) for moment in (mean, variance))
        return p.convert(layout.restore(y), x.dtype), *reported, mean, variance

    batch_mean = _channel_means(wide)
    centred = wide - batch_mean
    batch_variance = _channel_means(centred * centred)
    factor = _per_channel(scale, wide, "a scale") / p.sqrt(batch_variance + epsilon)
    y = centred * factor + _per_channel(offset, wide, "an offset")

    def running(old: Tensor, new: Tensor) -> Tensor:
        if exponential_avg_factor == 1:  # the old value may then be empty
            return new
        return (1 - exponential_avg_factor) * _per_channel(old, wide, "a running moment") + exponential_avg_factor * new

    count = sizes.product(wide.shape[:-1])
    unbiased = batch_variance * (p.as_tensor(count, wide.dtype) / sizes.maximum(count - 1, 1))
    y = p.convert(layout.restore(y), x.dtype)
    return y, running(mean, batch_mean), running(variance, unbiased), batch_mean, batch_variance


@tf_op("FusedBatchNormV3")
def fused_batch_norm_v3(
    *inputs: Tensor, epsilon: float, exponential_avg_factor: float, data_format: str, is_training: bool
) -> tuple[Tensor, ...]:
    results = fused_batch_norm(
        *inputs,
        epsilon=epsilon,
        exponential_avg_factor=exponential_avg_factor,
        data_format=data_format,
        is_training=is_training,
    )
    return *results, p.zeros((), results[-1].dtype)


@tf_op("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def fused_batch_norm_grad(
    gradients: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    *_: Tensor,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> tuple[Tensor, ...]:
    layout = _batch_layout(x, data_format)
    dy = layout.channels_last(widen(p.with_shape(gradients, x.shape, "gradients")))
    centred = layout.channels_last(widen(x)) - _per_channel(mean, dy, "a mean")
    inverse_deviation = 1 / p.sqrt(_per_channel(variance, dy, "a variance") + epsilon)
    dx = dy
    if is_training:  # the moments depend on x too
        dx = dy - _channel_means(dy) - centred * (_channel_means(dy * centred) * inverse_deviation * inverse_deviation)
    dx = layout.restore(dx * (_per_channel(scale, dy, "a scale") * inverse_deviation))
    unused = p.zeros([0], dy.dtype)
    return p.convert(dx, x.dtype), _channel_sums(dy * centred) * inverse_deviation, _channel_sums(dy), unused, unused


@tf_op("BatchNormWithGlobalNormalization")
def global_batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    beta: Tensor,
    gamma: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    require_rank(x, 4, "the input")
    scale = gamma if scale_after_normalization else p.full(x.shape[-1:], 1, x.dtype)
    y = normalize(widen(x), widen(scale), widen(beta), widen(mean), widen(variance), variance_epsilon)
    return p.convert(y, x.dtype)


@tf_op("BatchNormWithGlobalNormalizationGrad")
def global_batch_norm_grad(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    gamma: Tensor,
    gradients: Tensor,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> tuple[Tensor, ...]:
    require_rank(x, 4, "the input")
    dy = widen(p.with_shape(gradients, x.shape, "gradients"))
    variance = _per_channel(variance, x, "a variance") + variance_epsilon
    inverse_deviation = 1 / p.sqrt(variance)
    factor = inverse_deviation * (_per_channel(gamma, x, "a scale") if scale_after_normalization else 1)
    d_beta = _channel_sums(dy)
    moment = _channel_sums(dy * (widen(x) - _per_channel(mean, x, "a mean")))
    d_gamma = moment * inverse_deviation if scale_after_normalization else p.zeros(moment.shape, moment.dtype)
    results = dy * factor, -d_beta * factor, -0.5 * moment * factor / variance, d_beta, d_gamma
    return tuple(p.convert(result, x.dtype) for result in results)


def _neighbourhood_sums(x: Tensor, radius: int) -> Tensor:
    """For each channel, the sum over those within `radius` of it."""
    require_rank(x, 4, "the input")
    p.require(radius >= 0, "depth_radius must not be negative, but is {}", radius)
    reach = min(radius, sizes.greatest(x.shape[-1]))
    margin = (0, 0, 0, math.floor(reach))
    return p.reduce_window(p.pad(x, margin, margin), "add", (1, 1, 1, 2 * margin[-1] + 1), (1, 1, 1, 1))


def _inverse_power(x: Tensor, exponent: float) -> Tensor:
    """`x ** -exponent`. Square roots, which cost far less than `pow`, serve the exponents that models use."""
    if exponent == 1:
        return 1 / x
    if exponent == 0.5:
        return 1 / p.sqrt(x)
    if exponent == 0.75:
        return 1 / (p.sqrt(x) * p.sqrt(p.sqrt(x)))
    return p.exp(p.log(x) * -exponent)


@tf_op("LRN")
def lrn(x: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Tensor:
    wide = widen(x)
    norm = bias + alpha * _neighbourhood_sums(wide * wide, depth_radius)
    return p.convert(wide * _inverse_power(norm, beta), x.dtype)


@tf_op("LRNGrad")
def lrn_grad(
    gradients: Tensor, x: Tensor, y: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    wide = widen(x)
    dy, y = widen(p.with_shape(gradients, x.shape, "gradients")), widen(p.with_shape(y, x.shape, "an output"))
    norm = bias + alpha * _neighbourhood_sums(wide * wide, depth_radius)
    through_norms = -2 * alpha * beta * wide * _neighbourhood_sums(dy * y / norm, depth_radius)
    return p.convert(dy * _inverse_power(norm, beta) + through_norms, x.dtype)
