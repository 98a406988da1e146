"""JPEG, through libjpeg-turbo as in TensorFlow.

simplejpeg offers all of TensorFlow's options, but takes only the usual sampling factors and cannot tell a warning from
an error. Pillow takes any file that libjpeg does, but cannot combine the fast transform with blending, which is
TensorFlow's default. So what simplejpeg refuses goes through Pillow, and `jpeg_samples` finishes it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tensorkiln.errors import InvalidArgumentError, UnimplementedError
from tensorkiln.ops.media.jpeg_header import END_OF_IMAGE, Jpeg, read_jpeg
from tensorkiln.ops.media.jpeg_samples import BLOCK, blend, blended_components, inks_to_rgb, to_pixels
from tensorkiln.ops.media.pixels import check_size
from tensorkiln.primitives import require

_MODES = {1: "L", 3: "RGB", 4: "CMYK"}  # Pillow's, by the number of components


class JpegOptions(NamedTuple):
    ratio: int = 1
    fancy_upscaling: bool = True
    try_recover_truncated: bool = False
    acceptable_fraction: float = 1.0
    dct_method: str = ""

    @property
    def is_fast(self) -> bool:
        return self.dct_method != "INTEGER_ACCURATE"

    def size(self, jpeg: Jpeg) -> tuple[int, int]:
        """The height and width of the result."""
        return -(-jpeg.height // self.ratio), -(-jpeg.width // self.ratio)

    def blended(self, jpeg: Jpeg) -> dict[int, tuple[int, int]]:
        return blended_components(jpeg, self.ratio) if self.fancy_upscaling else {}


def _open(data: bytes, channels: int, options: JpegOptions) -> tuple[Jpeg, int]:
    """The file, and the number of channels to decode it to."""
    require(options.ratio in (1, 2, 4, 8), "ratio must be 1, 2, 4 or 8, not {}", options.ratio)
    if options.dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise InvalidArgumentError(f"dct_method must be INTEGER_FAST or INTEGER_ACCURATE, not '{options.dct_method}'")
    jpeg = read_jpeg(data + END_OF_IMAGE if options.try_recover_truncated else data)
    channels = channels or min(jpeg.components, 3)
    if jpeg.components not in _MODES or channels == 4 or (channels, jpeg.components) == (1, 4):
        raise InvalidArgumentError(f"a JPEG of {jpeg.components} components cannot be decoded to {channels} channels")
    check_size(jpeg.height, jpeg.width, jpeg.components)
    if not jpeg.has_end():
        if options.acceptable_fraction < 1:
            raise UnimplementedError("a truncated JPEG is decoded only with try_recover_truncated")
        raise InvalidArgumentError("the JPEG data is cut short")
    return jpeg, channels


def _through_simplejpeg(jpeg: Jpeg, channels: int, options: JpegOptions, strict: bool) -> np.ndarray | None:
    """Grey, RGB or CMYK pixels, or None if simplejpeg refuses the file. Unless `strict`, it goes on after errors."""
    import simplejpeg

    height, width = options.size(jpeg)
    if options.ratio > 1 and max(jpeg.height, jpeg.width) < BLOCK:
        return None  # it picks a scale by the size that results, and here several give the same
    try:
        return simplejpeg.decode_jpeg(
            jpeg.file(),
            colorspace="GRAY" if channels == 1 else "CMYK" if jpeg.components == 4 else "RGB",
            fastdct=options.is_fast,
            fastupsample=not options.fancy_upscaling,
            min_height=height if options.ratio > 1 else 0,
            min_width=width if options.ratio > 1 else 0,
            strict=strict,
        )
    except (ValueError, KeyError):
        return None


def _through_pillow(jpeg: Jpeg, options: JpegOptions) -> np.ndarray:
    """Unconverted samples, which are blended exactly if the transform is the accurate one."""
    from PIL import Image

    mode, (height, width) = _MODES[jpeg.components], options.size(jpeg)
    file = jpeg._replace(has_chroma=False).file()
    try:
        image = Image.frombytes(mode, (width, height), file, "jpeg", mode, "", options.ratio, options.is_fast)
    except ValueError as problem:
        raise InvalidArgumentError(f"the JPEG data is damaged: {problem}") from None
    return np.asarray(image).reshape(height, width, -1)


def _unblended(jpeg: Jpeg, options: JpegOptions) -> np.ndarray:
    """The samples before blending, in which a coarse component repeats each of its own."""
    samples = _through_pillow(jpeg, options)  # which also refuses a damaged file
    if options.is_fast or not blended_components(jpeg, options.ratio):
        return samples
    unconverted, plainly = jpeg._replace(has_chroma=False), options._replace(fancy_upscaling=False)
    repeated = _through_simplejpeg(unconverted, 3, plainly, strict=False)
    if repeated is None:
        raise UnimplementedError(
            "with INTEGER_ACCURATE, a JPEG with unusual sampling factors is decoded only whole and with fancy_upscaling"
        )
    return repeated


def _decode(jpeg: Jpeg, channels: int, options: JpegOptions) -> np.ndarray:
    image = _through_simplejpeg(jpeg, channels, options, strict=True)
    if image is not None:
        return inks_to_rgb(image, jpeg) if jpeg.components == 4 else image
    if options.fancy_upscaling and not options.is_fast:
        return to_pixels(_through_pillow(jpeg, options), jpeg, channels)
    return to_pixels(blend(_unblended(jpeg, options), options.blended(jpeg)), jpeg, channels)


def decode_jpeg(data: bytes, channels: int, options: JpegOptions) -> np.ndarray:
    return _decode(*_open(data, channels, options), options)


def decode_jpeg_window(data: bytes, channels: int, options: JpegOptions, window: list[int]) -> np.ndarray:
    """A crop of the image. TensorFlow decodes only the columns of blocks that it meets, so its sides act as edges."""
    jpeg, channels = _open(data, channels, options)
    (top, left, height, width), size = window, options.size(jpeg)
    if not (0 <= top < top + height <= size[0] and 0 <= left < left + width <= size[1]):
        raise InvalidArgumentError(f"the window {window} is not inside the image, of size {list(size)}")
    rows, right, blended = slice(top, top + height), left + width, options.blended(jpeg)
    image = _decode(jpeg, channels, options)[rows, left:right].copy()
    start = left - left % (max(across for _, across in jpeg.sampling) * BLOCK // options.ratio)
    is_narrow = right - start <= 2  # then a component at half the width has one column, and is not blended at all
    has_new_edge = is_narrow or left == start > 0 or (right < size[1] and right % 2 == 0)
    if has_new_edge and any(across == 2 for _, across in blended.values()):
        samples = _unblended(jpeg, options)
        blended = {index: repeats for index, repeats in blended.items() if repeats[1] == 1 or not is_narrow}
        for column in (left, right - 1):
            first = max(start, column - column % 2 - 2)
            strip = blend(samples[:, first : min(right, column + 3)], blended)
            image[:, column - left] = to_pixels(strip[rows], jpeg, channels)[:, column - first]
    return image
