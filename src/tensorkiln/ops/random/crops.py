"""A random crop that covers enough of some object, as image models take for augmentation.

Sizes are worked out in float32, and words are drawn only where there is a choice, so that seeds give TensorFlow's crop.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir.dtypes import F32, I64
from tensorkiln.ops.core.context import Context
from tensorkiln.ops.core.registry import DEFINITIONS, Effect, host_op
from tensorkiln.ops.random.distributions import Stream
from tensorkiln.ops.random.generators import own_stream, seeded_stream

Crop: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]  # for `Slice`, a start and a size; and as a bounding box
_REASON = "it tries one crop after another"
_BLOCKS_AT_ONCE = 8


class _Limits(NamedTuple):
    aspect_ratio_range: Sequence[float]
    area_range: Sequence[float]
    max_attempts: int
    use_image_if_no_bounding_boxes: bool


def _below(words: Iterator[int], limit: int) -> int:
    """Uniform from 0 to `limit - 1`. The few words that would favour small results are passed over."""
    return next(word for word in words if word >= 2**32 % limit) % limit


def _propose(words: Iterator[int], rows: int, columns: int, limits: _Limits) -> tuple[int, int, int, int] | None:
    """The top, left, bottom and right of a crop with a random aspect ratio, if one of that ratio fits."""
    narrowest, widest = np.array(limits.aspect_ratio_range, F32)
    ratio = np.float32(next(words) % 2**23 / 2**23) * (widest - narrowest) + narrowest
    least, most = np.array(limits.area_range, F32) * np.float32(columns) * np.float32(rows)
    if not 0 < least <= most:
        return None

    def width_at(height: int) -> int:
        return round(np.float32(height) * ratio)

    def area_at(height: int) -> np.float32:
        return np.float32(height * width_at(height))

    lowest, highest = (round(np.sqrt(area / ratio)) for area in (least, most))
    if width_at(highest) > columns:
        highest = int((columns + 0.5 - 1e-7) / float(ratio))
        if width_at(highest) > columns:
            highest -= 1
    highest = min(highest, rows)
    height = lowest + _below(words, highest - lowest + 1) if lowest < highest else highest
    if area_at(height) < least:  # rounding may have left the area just outside its range
        height += 1
    if area_at(height) > most:
        height -= 1
    width = width_at(height)
    if not (least <= area_at(height) <= most and 0 < width <= columns and 0 < height <= rows):
        return None
    top, left = (_below(words, room) if room else 0 for room in (rows - height, columns - width))
    return top, left, top + height, left + width


def _covers(crop: Sequence[int], objects: np.ndarray, fraction: np.ndarray) -> bool:
    overlaps = np.maximum(np.minimum(objects[:, 2:], crop[2:]) - np.maximum(objects[:, :2], crop[:2]), 0).prod(1)
    areas = (objects[:, 2:] - objects[:, :2]).prod(1)
    return bool((overlaps[areas >= 1].astype(F32) / areas[areas >= 1].astype(F32) >= fraction).any())


def _check(image_size: np.ndarray, boxes: np.ndarray, fraction: np.ndarray, limits: _Limits) -> None:
    ratios, areas = limits.aspect_ratio_range, limits.area_range
    p.require(len(ratios) == 2 and min(ratios) > 0, "aspect_ratio_range must be two positive numbers, not {}", ratios)
    p.require(len(areas) == 2 and 0 < min(areas) <= max(areas) <= 1, "area_range must be two in (0, 1], not {}", areas)
    p.require(limits.max_attempts > 0, "max_attempts must be positive, not {}", limits.max_attempts)
    is_size = image_size.shape == (3,) and all(0 <= size < 2**31 - 1 for size in image_size[:2].tolist())
    p.require(is_size, "image_size must be a height, a width and a depth, not {}", image_size.tolist())
    p.require(boxes.shape[2:] == (4,), "the bounding boxes must have shape [batch,boxes,4], not {}", boxes.shape)
    p.require(bool(((boxes >= 0) & (boxes <= 1)).all()), "the coordinates of bounding boxes must be from 0 to 1")
    p.require(not fraction.ndim and bool(fraction >= 0), "min_object_covered must be a scalar that is not negative")
    has_objects = boxes.size > 0 or limits.use_image_if_no_bounding_boxes
    p.require(has_objects, "there are no bounding boxes, and use_image_if_no_bounding_boxes is not set")


def _sample(stream: Stream, image_size: np.ndarray, boxes: np.ndarray, fraction: np.ndarray, limits: _Limits) -> Crop:
    _check(image_size, boxes, fraction, limits)
    rows, columns = image_size[:2].tolist()
    whole, scale, words = (0, 0, rows, columns), np.array([rows, columns] * 2, F32), stream.each_word(_BLOCKS_AT_ONCE)
    objects = (boxes.reshape(-1, 4) * scale).astype(I64) if boxes.size else np.array([whole])
    proposals = (_propose(words, rows, columns, limits) for _ in range(limits.max_attempts))
    top, left, bottom, right = crop = next((x for x in proposals if x and _covers(x, objects, fraction)), whole)
    with np.errstate(invalid="ignore"):  # an empty image
        box = np.array([[crop]], F32) / scale
    start, size = np.array([[top, left, 0], [bottom - top, right - left, -1]]).astype(image_size.dtype)
    return start, size, box


def _limits_of(context: Context) -> _Limits:
    attrs = DEFINITIONS[context.op.name].signature.defaults | context.op.attrs
    return _Limits(*(attrs[name] for name in _Limits._fields))


@host_op("SampleDistortedBoundingBox", reason=_REASON, effect=Effect.DRAWS)
def sample_crop(image_size: np.ndarray, boxes: np.ndarray, *, min_object_covered: float, context: Context) -> Crop:
    return sample_crop_v2(image_size, boxes, np.array(min_object_covered, F32), context=context)


@host_op("SampleDistortedBoundingBoxV2", reason=_REASON, effect=Effect.DRAWS)
def sample_crop_v2(image_size: np.ndarray, boxes: np.ndarray, fraction: np.ndarray, *, context: Context) -> Crop:
    limits = _limits_of(context)
    return _sample(own_stream(limits.max_attempts, context), image_size, boxes, fraction, limits)


@host_op("StatelessSampleDistortedBoundingBox", reason=_REASON)
def stateless_sample_crop(
    image_size: np.ndarray, boxes: np.ndarray, fraction: np.ndarray, seed: np.ndarray, *, context: Context
) -> Crop:
    return _sample(seeded_stream(p.constant(seed)), image_size, boxes, fraction, _limits_of(context))
