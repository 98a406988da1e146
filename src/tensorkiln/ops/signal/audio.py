"""Spectrograms and mel-frequency cepstral coefficients. Like TensorFlow's, they are computed in float64."""

from __future__ import annotations

import numpy as np

from tensorkiln import primitives as p
from tensorkiln.ir import sizes
from tensorkiln.ir.dtypes import F32, F64
from tensorkiln.ops.array.operands import resized
from tensorkiln.ops.core.registry import tf_op
from tensorkiln.ops.math.complex_numbers import squared_magnitude
from tensorkiln.ops.signal.fourier import dft
from tensorkiln.primitives import Tensor

_LEAST_BAND_ENERGY = 1e-12


@tf_op("AudioSpectrogram")
def audio_spectrogram(audio: Tensor, *, window_size: int, stride: int, magnitude_squared: bool) -> Tensor:
    """From `[samples, channels]` to `[channels, frames, frequencies]`."""
    p.require(audio.rank == 2, "the input must be [samples, channels], not of shape {}", audio.shape)
    p.require(window_size >= 2, "window_size must be at least 2, not {}", window_size)
    p.require(stride >= 1, "stride must be at least 1, not {}", stride)
    count = sizes.maximum((audio.shape[0] - window_size) // stride + 1, 0)
    frames = p.gather(p.transpose(audio, [1, 0]), p.iota(count)[:, None] * stride + p.iota(window_size), axis=1)
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(window_size) / window_size)
    length = 1 << (window_size - 1).bit_length()
    spectrum = dft(resized(p.convert(frames, F64) * p.constant(hann), length), length // 2 + 1)
    energy = p.convert(squared_magnitude(spectrum), F32)
    return energy if magnitude_squared else p.sqrt(energy)


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


def _triangular_filters(hertz: np.ndarray, lowest: float, highest: float, bands: int) -> np.ndarray:
    """The weights `[frequencies, bands]` of bands, evenly spaced in mels, that reach their neighbours' centres."""
    edges, spacing = np.linspace(_mel(lowest), _mel(highest), bands + 2, retstep=True)
    return np.maximum(1 - np.abs(_mel(hertz)[:, None] - edges[1:-1]) / spacing, 0)


def _cosine_basis(bands: int, count: int) -> np.ndarray:
    return np.sqrt(2 / bands) * np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(count)))


@tf_op("Mfcc")
def mfcc(
    spectrogram: Tensor,
    sample_rate: Tensor,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Tensor:
    lowest, highest = lower_frequency_limit, upper_frequency_limit
    bands, count = filterbank_channel_count, dct_coefficient_count
    p.require(spectrogram.rank == 3, "the spectrogram must have three axes, not shape {}", spectrogram.shape)
    rate, bins = p.int_of(p.with_shape(sample_rate, [], "a sample rate")), p.static(spectrogram.shape[2])
    p.require(rate > 0, "the sample rate must be positive, not {}", rate)
    p.require(bins >= 2, "the spectrogram must have at least two frequencies, not {}", bins)
    p.require(0 <= lowest < highest, "the frequency limits {} and {} are not an interval", lowest, highest)
    p.require(1 <= count <= bands, "{} coefficients cannot be taken from {} filterbank channels", count, bands)
    hertz_per_bin = rate / 2 / (bins - 1)
    first, end = int(1.5 + lowest / hertz_per_bin), int(highest / hertz_per_bin) + 1
    if end > bins:  # TensorFlow's answer to an upper limit above the Nyquist frequency
        return p.zeros((*spectrogram.shape[:2], count), F32)
    first = min(first, end)
    filters = _triangular_filters(np.arange(first, end) * hertz_per_bin, lowest, highest, bands)
    energies = p.dot(p.sqrt(p.convert(spectrogram[..., first:end], F64)), p.constant(filters))
    levels = p.log(p.maximum(energies, _LEAST_BAND_ENERGY))
    return p.convert(p.dot(levels, p.constant(_cosine_basis(bands, count))), F32)
