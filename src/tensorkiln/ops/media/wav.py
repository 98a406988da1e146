"""WAV files of 16-bit PCM, the one kind that TensorFlow reads and writes."""

from __future__ import annotations

import io
import struct
import wave

import numpy as np

from tensorkiln.errors import InvalidArgumentError, ResourceExhaustedError
from tensorkiln.ir.dtypes import F32, I16, I32, STRING
from tensorkiln.ops.core.registry import host_op
from tensorkiln.ops.media.pixels import MAX_SAMPLES
from tensorkiln.ops.strings.arrays import quoted, scalar
from tensorkiln.primitives import require

_FORMAT = struct.Struct("<HHIIHH")
_PCM = 1
_FULL_SCALE = 2**15


def _read_chunks(data: bytes) -> tuple[bytes, memoryview]:
    """The format chunk and the samples. Python's `wave` would pass over the damage that TensorFlow reports."""
    if not (data.startswith(b"RIFF") and data.startswith(b"WAVE", 8)):
        raise InvalidArgumentError(f"{quoted(data[:12])} is not the start of a WAV file")
    chunks: dict[bytes, memoryview] = {}
    position = 12
    while position < len(data):
        kind, start = data[position : position + 4], position + 8
        position = start + int.from_bytes(data[position + 4 : start], "little")
        if start > len(data) or (kind in (b"fmt ", b"data") and (position > len(data) or kind in chunks)):
            raise InvalidArgumentError(f"the WAV file's chunk {quoted(kind)} is cut short or repeated")
        chunks[kind] = memoryview(data)[start:position]
    if len(chunks.get(b"fmt ", b"")) < _FORMAT.size or b"data" not in chunks:
        raise InvalidArgumentError("the WAV file lacks its format or its data")
    return bytes(chunks[b"fmt "]), chunks[b"data"]


@host_op("DecodeWav", reason="it decodes sound")
def decode_wav(contents: np.ndarray, *, desired_channels: int, desired_samples: int) -> tuple[np.ndarray, np.ndarray]:
    form, data = _read_chunks(scalar(contents, "contents"))
    encoding, channels, rate, byte_rate, frame_bytes, bits = _FORMAT.unpack_from(form)
    if encoding != _PCM or bits != 16:
        raise InvalidArgumentError(f"a WAV file must be 16-bit PCM, but this has {bits} bits in encoding {encoding}")
    if channels < 1 or frame_bytes != 2 * channels or byte_rate != frame_bytes * rate:
        raise InvalidArgumentError("the WAV file's channels, rate and sizes disagree")
    samples = np.frombuffer(data, I16, len(data) // frame_bytes * channels).reshape(-1, channels)
    length = len(samples) if desired_samples == -1 else desired_samples
    width = channels if desired_channels == -1 else desired_channels
    require(length >= 0 and width >= 0, "desired_samples and desired_channels must be -1 or more")
    if length * width >= MAX_SAMPLES:
        raise ResourceExhaustedError(f"sound of shape {[length, width]} is over the limit of {MAX_SAMPLES} samples")
    if width != channels:  # the last channel stands in for any that are missing
        samples = samples[:length, np.minimum(np.arange(width), channels - 1)]
    audio = np.zeros((length, width), F32)
    np.multiply(samples[:length], np.float32(1 / _FULL_SCALE), out=audio[: len(samples)])
    return audio, np.array(rate, I32)


@host_op("EncodeWav", reason="it encodes sound")
def encode_wav(audio: np.ndarray, sample_rate: np.ndarray) -> np.ndarray:
    rate = scalar(sample_rate, "sample_rate")
    if audio.ndim != 2 or not 0 < audio.shape[1] < 2**15 or not 0 < rate * audio.shape[1] < 2**31:
        raise InvalidArgumentError(f"sound of shape {list(audio.shape)} at the rate {rate} does not fit a WAV file")
    scaled = np.nan_to_num(audio.astype(float) * _FULL_SCALE)
    rounded = np.trunc(scaled + np.copysign(0.5, scaled))  # halves go away from zero
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((audio.shape[1], 2, rate, len(audio), "NONE", ""))
        writer.writeframes(rounded.clip(-_FULL_SCALE, _FULL_SCALE - 1).astype(I16).tobytes())
    return np.array(file.getvalue(), STRING)
