"""Softmax and the losses."""

from __future__ import annotations

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import I64
from tensorkiln.ops.array.operands import require_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import widen
from tensorkiln.primitives import Tensor


def _shifted(logits: Tensor) -> Tensor:
    """The logits less their row's maximum, so that exp cannot overflow."""
    p.require(logits.rank >= 1, "logits must have at least one axis")
    wide = widen(logits)
    return wide - p.reduce_max(wide, -1, keepdims=True)


@tf_op("Softmax")
def softmax(logits: Tensor) -> Tensor:
    powers = p.exp(_shifted(logits))
    return p.convert(powers * (1 / p.reduce_sum(powers, -1, keepdims=True)), logits.dtype)


@tf_op("LogSoftmax")
def log_softmax(logits: Tensor) -> Tensor:
    z = _shifted(logits)
    return p.convert(z - p.log(p.reduce_sum(p.exp(z), -1, keepdims=True)), logits.dtype)


@tf_op("SoftmaxCrossEntropyWithLogits")
def softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    shape = p.broadcast_shapes(logits.shape, labels.shape)
    p.require(len(shape) == 2, "logits {} and labels {} must broadcast to a matrix", logits.shape, labels.shape)
    wide, targets = p.broadcast(widen(logits), shape), widen(labels)
    loss = p.reduce_sum(targets * -log_softmax(wide), -1)
    return p.convert(loss, logits.dtype), p.convert(softmax(wide) - targets, logits.dtype)


@tf_op("SparseSoftmaxCrossEntropyWithLogits")
def sparse_softmax_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    require_rank(logits, 2, "logits")
    batch, classes = logits.shape
    p.require(classes >= 1, "logits of shape {} have no class", logits.shape)
    labels = p.with_shape(labels, [batch], "labels")
    p.check_indices(labels, classes, "label")
    wide = widen(logits)
    loss = -p.gather(log_softmax(wide), p.iota(batch), labels)
    targets = p.convert(p.eq(p.convert(labels, I64)[:, None], p.iota(classes)), wide.dtype)
    return p.convert(loss, logits.dtype), p.convert(softmax(wide) - targets, logits.dtype)


@tf_op("L2Loss")
def l2_loss(x: Tensor) -> Tensor:
    wide = widen(x)
    return p.convert(p.reduce_sum(wide * wide * 0.5), x.dtype)
