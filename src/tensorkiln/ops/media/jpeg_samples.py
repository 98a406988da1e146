"""The last steps of decoding a JPEG, in libjpeg's integer arithmetic: blending and colour conversion.

Samples are `[height, width, components]`. Before blending, a coarse component repeats each of its samples.
"""

from __future__ import annotations

import numpy as np

from tensorkiln.ir.dtypes import I16, I32, U8, U16
from tensorkiln.ops.media.jpeg_header import Jpeg

BLOCK = 8  # samples each way
# In 16 fractional bits: the matrix from Cb and Cr to R, G and B, and the weights of those in grey.
_CHROMA_TO_RGB = np.array([[0, -22554, 116130], [91881, -46802, 0]], I32)
_RGB_TO_GRAY = np.array([[19595], [38470], [7471]], I32)


def _repeats(jpeg: Jpeg, ratio: int) -> list[tuple[int, int]]:
    """How many pixels down and across a sample of each component covers.

    In an image that is scaled down, libjpeg scales a coarse component less, so that it has less to enlarge.
    """
    finest, result = np.max(jpeg.sampling, axis=0), []
    for factors in jpeg.sampling:
        repeats, spare = finest // factors, ratio
        while spare > 1 and not (repeats % 2).any():
            repeats, spare = repeats // 2, spare // 2
        result.append((int(repeats[0]), int(repeats[1])))
    return result


def blended_components(jpeg: Jpeg, ratio: int) -> dict[int, tuple[int, int]]:
    """The components that "fancy upscaling" blends, with their repeats: those at half the resolution, unless tiny."""
    is_wide = -(-jpeg.width // ratio) > 4
    kinds = [] if ratio == BLOCK else [(2, 1), (1, 2), (2, 2)] if is_wide else [(2, 1)]
    return {index: repeats for index, repeats in enumerate(_repeats(jpeg, ratio)) if repeats in kinds}


def _doubled(plane: np.ndarray, axis: int) -> np.ndarray:
    """Twice as many samples, each three parts its own and one part its nearer neighbour. The parts are not divided."""
    at = np.arange(2 * plane.shape[axis])
    neighbours = at // 2 + np.where(at % 2, 1, -1)
    return 3 * plane.take(at // 2, axis) + plane.take(neighbours, axis, mode="clip")


def blend(samples: np.ndarray, components: dict[int, tuple[int, int]]) -> np.ndarray:
    height, width, _ = samples.shape
    odd_rows, odd_columns = np.arange(height)[:, None] % 2, np.arange(width) % 2
    blended = samples.copy()
    for index, (down, across) in components.items():
        plane = samples[::down, ::across, index].astype(I16)
        # The rounding alternates, so that it has no bias.
        if across == 1:
            blended[..., index] = (_doubled(plane, 0)[:height] + 1 + odd_rows) >> 2
        elif down == 1:
            blended[..., index] = (_doubled(plane, 1)[:, :width] + 1 + odd_columns) >> 2
        else:
            blended[..., index] = (_doubled(_doubled(plane, 0)[:height], 1)[:, :width] + 8 - odd_columns) >> 4
    return blended


def inks_to_rgb(inks: np.ndarray, jpeg: Jpeg) -> np.ndarray:
    light = (inks if jpeg.is_adobe else ~inks).astype(U16)
    return (light[..., :3] * light[..., 3:] // 255).astype(U8)


def to_pixels(samples: np.ndarray, jpeg: Jpeg, channels: int) -> np.ndarray:
    """Samples as grey or RGB pixels."""
    if jpeg.components == 1 or (channels == 1 and jpeg.has_chroma):
        return samples[..., :1].repeat(channels, axis=-1)
    if channels == 1:
        return ((samples @ _RGB_TO_GRAY + 2**15) >> 16).astype(U8)
    if jpeg.has_chroma:
        shifts = ((samples[..., 1:3].astype(I32) - 128) @ _CHROMA_TO_RGB + 2**15) >> 16
        rgb = (samples[..., :1] + shifts).clip(0, 255).astype(U8)
        samples = rgb if jpeg.components == 3 else np.concatenate([~rgb, samples[..., 3:]], axis=-1)
    return inks_to_rgb(samples, jpeg) if jpeg.components == 4 else samples
