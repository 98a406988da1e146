"""Non-maximum suppression: a loop that takes the best box left, and rescores all the others in one vector pass."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, I32, I64
from tensorkiln.ir.sizes import Dim
from tensorkiln.ops.array.operands import pad_axis, require_rank, resized, with_rank
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.floats import widen
from tensorkiln.primitives import Operand, Tensor, Tensors

# Given the candidates' indices, a function from one candidate's position among them to its overlap with each.
Overlaps = Callable[[Tensor], Callable[[Tensor], Tensor]]
# From scores, and overlaps with the box just taken, to new scores.
Rescore = Callable[[Tensor, Tensor], Tensor]

_OUT = -math.inf  # the score of a box that can no longer be taken


class Selection(NamedTuple):
    """The first `taken` of the `indices` and `scores` are those chosen, best first. Zeros follow them."""

    indices: Tensor
    scores: Tensor
    taken: Tensor

    def resized(self, length: Dim) -> Selection:
        return Selection(resized(self.indices, length), resized(self.scores, length), self.taken)

    def trimmed(self) -> Selection:
        count = sizes.clamp(p.size_of(self.taken), 0, self.indices.shape[0])
        return Selection(self.indices[:count], self.scores[:count], self.taken)


def _where(mask: Tensor) -> Tensor:
    """The indices at which a vector is true. Unlike in `true_positions`, they are int32 and of a bounded number."""
    length, ones = mask.shape[0], p.convert(mask, I32)
    places = p.select(mask, p.scan(ones, "add", 0) - 1, -1)
    packed = p.scatter(p.zeros([length], I32), p.iota(length, I32), places)
    return packed[: sizes.clamp(p.size_of(p.reduce_sum(ones)), 0, length)]


def _select(scores: Tensor, limit: Dim, least_score: Operand, overlaps: Overlaps, rescore: Rescore) -> Selection:
    """Take the best box up to `limit` times, as long as its score is above `least_score`."""
    room = sizes.minimum(limit, scores.shape[0])
    candidates = _where(scores > least_score)
    overlap_with, places = overlaps(candidates), p.iota(candidates.shape[0], I32)

    def more(state: Tensors) -> Tensor:
        best, *_, count = state
        return (best > least_score) & (count < room)

    def take_best(state: Tensors) -> Tensors:
        best, remaining, indices, taken_scores, count = state
        place = p.reduce_min(p.select(p.eq(remaining, best), places, candidates.shape[0]))
        remaining = p.select(p.eq(places, place), _OUT, rescore(remaining, overlap_with(place)))
        indices = p.scatter(indices, p.gather(candidates, place), count)
        return [p.reduce_max(remaining), remaining, indices, p.scatter(taken_scores, best, count), count + 1]

    remaining = p.gather(scores, candidates)
    start = [p.reduce_max(remaining), remaining, p.zeros([room], I32), p.zeros([room], F32), p.constant(0, I32)]
    return Selection(*p.while_loop(more, take_best, start)[2:])


def _intersection_over_union(boxes: Tensor) -> Overlaps:
    def among(candidates: Tensor) -> Callable[[Tensor], Tensor]:
        y1, x1, y2, x2 = (p.gather(side, candidates) for side in p.unstack(widen(boxes), 1))
        top, left, bottom, right = p.minimum(y1, y2), p.minimum(x1, x2), p.maximum(y1, y2), p.maximum(x1, x2)
        areas = (bottom - top) * (right - left)

        def overlap_with(place: Tensor) -> Tensor:
            height = p.minimum(bottom, p.gather(bottom, place)) - p.maximum(top, p.gather(top, place))
            width = p.minimum(right, p.gather(right, place)) - p.maximum(left, p.gather(left, place))
            shared = p.maximum(height, 0) * p.maximum(width, 0)
            return p.select(shared > 0, shared / (areas + p.gather(areas, place) - shared), 0)

        return overlap_with

    return among


def _suppress_above(threshold: Tensor) -> Rescore:
    return lambda scores, overlap: p.select(overlap > threshold, _OUT, scores)


def _softened(hard: Rescore, sigma: Tensor) -> Rescore:
    """Soft suppression, in which a score shrinks by a Gaussian of the overlap. If `sigma` is zero, `hard` applies."""
    p.check(sigma >= 0, "soft_nms_sigma must not be negative")

    def rescore(scores: Tensor, overlap: Tensor) -> Tensor:
        soft = p.select(scores > _OUT, scores * p.exp(-0.5 / sigma * overlap * overlap), _OUT)
        return p.select(sigma > 0, soft, hard(scores, overlap))

    return rescore


def _number(tensor: Tensor, what: str) -> Tensor:
    return widen(p.with_shape(tensor, (), what))


def _iou_threshold(tensor: Tensor) -> Tensor:
    threshold = _number(tensor, "iou_threshold")
    p.check((threshold >= 0) & (threshold <= 1), "iou_threshold must be between 0 and 1")
    return threshold


def _limit(tensor: Tensor, what: str = "max_output_size", least: int = 0) -> Dim:
    limit = p.size_of(p.with_shape(tensor, (), what))
    p.require(limit >= least, "{} must be at least {}, not {}", what, least, limit)
    return limit


def _select_boxes(
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor | None = None,
    soft_nms_sigma: Tensor | None = None,
    *,
    is_padded: bool = False,
) -> Selection:
    """What every version of NonMaxSuppression does. Each later one has more of these inputs."""
    require_rank(boxes, 2, "boxes")
    boxes = p.with_shape(boxes, (boxes.shape[0], 4), "boxes")
    scores = widen(p.with_shape(scores, boxes.shape[:1], "scores"))
    limit, rescore = _limit(max_output_size), _suppress_above(_iou_threshold(iou_threshold))
    if soft_nms_sigma is not None:
        rescore = _softened(rescore, _number(soft_nms_sigma, "soft_nms_sigma"))
    least_score = _OUT if score_threshold is None else _number(score_threshold, "score_threshold")
    chosen = _select(scores, limit, least_score, _intersection_over_union(boxes), rescore)
    return chosen.resized(limit) if is_padded else chosen.trimmed()


@tf_op("NonMaxSuppression")
def non_max_suppression(boxes: Tensor, scores: Tensor, max_output_size: Tensor, *, iou_threshold: float) -> Tensor:
    return _select_boxes(boxes, scores, max_output_size, p.constant(iou_threshold, F32)).indices


@tf_op("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def non_max_suppression_v3(*inputs: Tensor) -> Tensor:
    return _select_boxes(*inputs).indices


@tf_op("NonMaxSuppressionV4")
def non_max_suppression_v4(*inputs: Tensor, pad_to_max_output_size: bool) -> tuple[Tensor, Tensor]:
    chosen = _select_boxes(*inputs, is_padded=pad_to_max_output_size)
    return chosen.indices, chosen.taken


@tf_op("NonMaxSuppressionV5")
def non_max_suppression_v5(*inputs: Tensor, pad_to_max_output_size: bool) -> tuple[Tensor, Tensor, Tensor]:
    chosen = _select_boxes(*inputs, is_padded=pad_to_max_output_size)
    return chosen.indices, p.convert(chosen.scores, inputs[1].dtype), chosen.taken


@tf_op("NonMaxSuppressionWithOverlaps")
def non_max_suppression_with_overlaps(
    overlaps: Tensor, scores: Tensor, max_output_size: Tensor, overlap_threshold: Tensor, score_threshold: Tensor
) -> Tensor:
    require_rank(scores, 1, "scores")
    overlaps = p.with_shape(overlaps, scores.shape * 2, "overlaps")

    def among(candidates: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda place: p.gather(overlaps, candidates, p.gather(candidates, place))

    rescore = _suppress_above(_number(overlap_threshold, "overlap_threshold"))
    least_score = _number(score_threshold, "score_threshold")
    return _select(scores, _limit(max_output_size), least_score, among, rescore).trimmed().indices


def _select_for_each_class(
    boxes: Tensor, scores: Tensor, limit: Dim, least_score: Tensor, rescore: Rescore
) -> list[Tensor]:
    """Indices and scores, each `[batch, classes, limit]`. A slot that no box fills scores minus infinity."""
    batch, _, classes = scores.shape
    boxes, scores = p.move_axis(boxes, 2, 1), p.move_axis(scores, 2, 1)

    def one_class(step: Dim, found: Tensors) -> Tensors:
        image, label = p.from_sizes(step // classes, I64), p.from_sizes(step % classes, I64)
        # Where the classes share their boxes, the label is clamped to that one set.
        overlaps = _intersection_over_union(p.gather(boxes, image, label))
        chosen = _select(p.gather(scores, image, label), limit, least_score, overlaps, rescore).resized(limit)
        taken_scores = p.select(p.iota(limit, I32) < chosen.taken, chosen.scores, _OUT)
        return [p.scatter(found[0], chosen.indices, image, label), p.scatter(found[1], taken_scores, image, label)]

    shape = (batch, classes, limit)
    return p.for_loop(batch * classes, one_class, [p.zeros(shape, I32), p.zeros(shape, F32)])


@tf_op("CombinedNonMaxSuppression")
def combined_non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_size_per_class: Tensor,
    max_total_size: Tensor,
    iou_threshold: Tensor,
    score_threshold: Tensor,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[Tensor, ...]:
    require_rank(boxes, 4, "boxes")
    require_rank(scores, 3, "scores")
    (batch, count, classes), sets = scores.shape, boxes.shape[2]
    boxes = p.with_shape(boxes, (batch, count, sets, 4), "boxes")
    p.require(sizes.any_of(sizes.equal(sets, 1), sizes.equal(sets, classes)), "{} boxes for {} classes", sets, classes)
    per_class = _limit(max_output_size_per_class, "max_output_size_per_class", least=1)
    total = _limit(max_total_size, "max_total_size", least=1)
    total = sizes.minimum(total, per_class * classes) if pad_per_class else total
    limit = sizes.minimum(per_class, count)
    rescore = _suppress_above(_iou_threshold(iou_threshold))
    found = _select_for_each_class(boxes, scores, limit, _number(score_threshold, "score_threshold"), rescore)
    indices, found_scores = (p.reshape(part, (batch, classes * limit)) for part in found)

    kept = sizes.minimum(total, classes * limit)
    image, order = p.iota(batch)[:, None], p.argsort(found_scores, kept, descending=True)
    labels, best_scores = order // limit, p.gather(found_scores, image, order)
    best_boxes = p.gather(boxes, image, p.gather(indices, image, order), labels)
    valid = best_scores > _OUT

    def padded(x: Tensor) -> Tensor:
        return pad_axis(p.select(with_rank(valid, x.rank), x, 0), 1, 0, total - kept)

    best_boxes = p.clip(best_boxes, 0, 1) if clip_boxes else best_boxes
    valid_count = p.reduce_sum(p.convert(valid, I32), 1)
    return padded(best_boxes), padded(best_scores), padded(p.convert(labels, F32)), valid_count
