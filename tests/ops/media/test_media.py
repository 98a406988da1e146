import io
import itertools
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from host_kernels import agree, run_kernel
from PIL import Image

from tensorkiln import errors


def picture(mode="RGB", size=(37, 29), seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (8, 8, 4), np.uint8)
    return Image.fromarray(noise).resize(size, Image.Resampling.BICUBIC).convert(mode)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def sampled(*factors, size=(37, 29)):
    """A JPEG with any sampling factors, such as 0x14. Its blocks are those of a grey one, since Pillow writes few."""
    across, down = np.transpose([divmod(each, 16) for each in factors])
    blocks = (across @ down) * -(-size[0] // (8 * across.max())) * -(-size[1] // (8 * down.max()))
    noise = np.random.default_rng(0).integers(80, 176, (8, 8 * blocks), np.uint8)
    data, count = saved(Image.fromarray(noise), "JPEG"), len(factors)
    frame, scan = data.index(b"\xff\xc0"), data.index(b"\xff\xda")
    return b"".join(
        [
            data[:frame] + b"\xff\xc0" + struct.pack(">HBHHB", 8 + 3 * count, 8, *size[::-1], count),
            *(bytes([name, each, 0]) for name, each in enumerate(factors, 1)),
            data[frame + 13 : scan] + b"\xff\xda" + struct.pack(">HB", 6 + 2 * count, count),
            *(bytes([name + 1, 0]) for name in range(count)),
            data[scan + 7 :],
        ]
    )


def adobe(data, transform):
    """With Adobe's segment in the place of JFIF's."""
    return data[:2] + b"\xff\xee\0\x0eAdobe\0\x64\0\0\0\0" + bytes([transform]) + data[20:]


JPEGS = {
    "420": saved(picture(), "JPEG"),
    "422": saved(picture(), "JPEG", subsampling=1),
    "444 progressive": saved(picture(), "JPEG", subsampling=0, progressive=True),
    "gray": saved(picture("L"), "JPEG"),
    "cmyk": saved(picture("CMYK"), "JPEG"),
    "cmyk without Adobe's marker": saved(picture("CMYK"), "JPEG").replace(b"Adobe", b"Other"),
    "tiny": saved(picture(size=(8, 2)), "JPEG"),
    "under a block": saved(picture(size=(5, 3)), "JPEG", subsampling=0),
    "rgb": saved(picture(), "JPEG", keep_rgb=True),
    "440": sampled(0x12, 0x11, 0x11),
    "411": sampled(0x41, 0x11, 0x11),
    "1x4": sampled(0x14, 0x11, 0x11),
    "3x1": sampled(0x31, 0x11, 0x11),
    "ycck": adobe(sampled(0x22, 0x11, 0x11, 0x22), 2),
    "JFIF 2": saved(picture(), "JPEG").replace(b"JFIF\0\1", b"JFIF\0\2"),
    "a bad profile": saved(picture(), "JPEG", icc_profile=b"x" * 9).replace(b"PROFILE\0\1", b"PROFILE\0\0"),
    "an unknown transform": adobe(saved(picture(), "JPEG"), 7),
    "bytes before the end": saved(picture(), "JPEG", progressive=True)[:-2] + b"extraneous bytes\xff\xd9",
}
UNUSUAL_SAMPLING = {
    "4x2": sampled(0x42, 0x11, 0x11),
    "each its own": sampled(0x22, 0x21, 0x12),
    "coarse luma": sampled(0x11, 0x22, 0x11),
    "coarse red and blue": adobe(sampled(0x11, 0x22, 0x21), 0),
    "narrow": sampled(0x22, 0x11, 0x12, size=(4, 19)),
    "inks": adobe(sampled(0x22, 0x11, 0x21, 0x12), 2),
}
WINDOWS = [[3, 5, 9, 8], [16, 16, 13, 21], [1, 8, 9, 8], [0, 0, 7, 6], [2, 16, 27, 10], [0, 0, 0, 1], [-1, 0, 2, 2]]
WINDOWS += [[1, 16, 5, 1], [1, 16, 5, 2], [1, 0, 5, 3], [0, 1, 4, 3]]


@pytest.mark.parametrize("name", JPEGS)
def test_jpeg(name):
    data = JPEGS[name]
    assert agree("ExtractJpegShape", contents=data)
    for channels, ratio, fancy, method in itertools.product(
        [0, 1, 3, 4], [1, 2, 4, 8], [True, False], ["", "INTEGER_ACCURATE"]
    ):
        agree("DecodeJpeg", contents=data, channels=channels, ratio=ratio, fancy_upscaling=fancy, dct_method=method)
    for window, ratio in itertools.product(WINDOWS, [1, 2, 4]):
        agree("DecodeAndCropJpeg", contents=data, crop_window=window, ratio=ratio)


@pytest.mark.parametrize("name", UNUSUAL_SAMPLING)
def test_jpeg_with_unusual_sampling(name):
    data = UNUSUAL_SAMPLING[name]
    assert agree("ExtractJpegShape", contents=data)
    for ratio, options in itertools.product(
        [1, 2, 4, 8], [{"fancy_upscaling": False}, {"dct_method": "INTEGER_ACCURATE"}]
    ):
        assert agree("DecodeJpeg", contents=data, ratio=ratio, **options)
        assert agree("DecodeJpeg", contents=data, ratio=ratio)
        agree("DecodeJpeg", contents=data, ratio=ratio, channels=1)
    # Asked to crop and halve a 4x2 file, TensorFlow's libjpeg enlarges only half of each row of chroma.
    for window, ratio in itertools.product(WINDOWS, [1] if name == "4x2" else [1, 2]):
        agree("DecodeAndCropJpeg", contents=data, crop_window=window, ratio=ratio)


def test_damaged_jpegs():
    data = saved(picture(size=(64, 64)), "JPEG")
    stray_bytes = data.replace(b"\xff\xdb", b"ab\xff\xdb", 1)
    for variant in (data + b"junk", stray_bytes, data[:-2] + bytes(40) + data[-2:]):
        assert agree("DecodeJpeg", contents=variant)
    for variant in (data[:-300], data[:100], data[:-2] + bytes(40)):
        assert not agree("DecodeJpeg", contents=variant)
    # What stands in for the missing part is arbitrary.
    (recovered,) = run_kernel("DecodeJpeg", contents=data[:-300], try_recover_truncated=True)
    np.testing.assert_array_equal(recovered[:16], tf.io.decode_jpeg(data[:-300], try_recover_truncated=True)[:16])


def chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def png(color_type, depth, *, transparent=False, interlaced=False, extra=b"", size=(11, 9)):
    """Pillow cannot write most of PNG's layouts."""
    rng = np.random.default_rng(0)
    samples = rng.integers(0, 2**depth, (9, 11, {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[color_type]))
    samples[1] = samples[1, :, :1]
    rows = b""
    for top, left, down, across in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        for row in samples[top::down, left::across]:
            rows += b"\0" + np.packbits(row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1).tobytes()
    if color_type == 3:
        extra += chunk(b"PLTE", rng.bytes(3 * 2**depth))
    if transparent:
        extra += chunk(b"tRNS", b"\x40" if color_type == 3 else samples[0, 0].astype(">u2").tobytes())
    header, stream = struct.pack(">IIBBBBB", *size, depth, color_type, 0, 0, interlaced), zlib.compress(rows)
    body = chunk(b"IDAT", stream[:9]) + chunk(b"IDAT", stream[9:]) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + extra + body


LAYOUTS = [(0, 1), (0, 2), (0, 4), (0, 8), (0, 16), (2, 8), (2, 16), (3, 1), (3, 4), (3, 8), (4, 8), (4, 16), (6, 8)]


@pytest.mark.parametrize(("color_type", "depth"), [*LAYOUTS, (6, 16)])
def test_png(color_type, depth):
    for options in ({}, {"interlaced": True}, {"transparent": color_type < 4}):
        for channels, dtype in itertools.product([0, 1, 3, 4], [tf.uint8, tf.uint16]):
            assert agree("DecodePng", contents=png(color_type, depth, **options), channels=channels, dtype=dtype)


@pytest.mark.parametrize(("color_type", "depth"), [(2, 8), (3, 8), (6, 8), (2, 16)])
def test_png_to_gray_heeds_gamma(color_type, depth):
    gammas = [chunk(b"gAMA", struct.pack(">I", gamma)) for gamma in (45455, 70000, 100000)]
    for extra, dtype in itertools.product([chunk(b"sRGB", b"\0"), *gammas], [tf.uint8, tf.uint16]):
        assert agree("DecodePng", contents=png(color_type, depth, extra=extra), channels=1, dtype=dtype)


def animation(kind, mode, **options):
    frames = [picture(mode), picture(mode), picture(mode, seed=1)]
    frames[1].paste(frames[2].crop((0, 0, 9, 9)), (5, 7))
    return saved(frames[0], kind, save_all=True, append_images=frames[1:], **options)


FILES = {
    "jpeg": JPEGS["420"],
    "png": saved(picture("RGBA"), "PNG"),
    "gif": saved(picture(), "GIF"),
    "transparent gif": saved(picture().quantize(7), "GIF", transparency=2, interlace=False),
    "animated gif": animation("GIF", "RGB"),
    "gif whose first frame is the smaller": saved(picture().quantize(4).crop((0, 0, 9, 9)), "GIF")[:-1]
    + b","
    + saved(picture().quantize(4), "GIF").split(b",", 1)[1],
    "bmp": saved(picture(), "BMP"),
    "gray bmp": saved(picture("L"), "BMP"),
    "bmp with alpha": saved(picture("RGBA"), "BMP"),
    "webp": saved(picture(), "WEBP"),
    "lossless webp": saved(picture("RGBA"), "WEBP", lossless=True),
    "webp with alpha": saved(picture("RGBA"), "WEBP"),
    "animated webp": animation("WEBP", "RGBA"),
    "opaque animated webp": animation("WEBP", "RGB"),
    "text": b"not an image",
    "empty": b"",
}


@pytest.mark.parametrize("name", FILES)
def test_every_op_on_every_format(name):
    data = FILES[name]
    agree("DecodeGif", contents=data)
    for channels in (0, 1, 2, 3, 4):
        for op in ("DecodeJpeg", "DecodePng", "DecodeBmp", "DecodeWebP"):
            agree(op, contents=data, channels=channels)
        for dtype, expand in itertools.product([tf.uint8, tf.uint16, tf.float32], [True, False]):
            agree("DecodeImage", contents=data, channels=channels, dtype=dtype, expand_animations=expand)
    agree("DecodeImage", contents=data[: len(data) // 2])


@pytest.mark.parametrize("name", list(FILES)[:-1])
def test_damage_gives_an_image_or_our_error(name):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(60):
        data = bytearray(FILES[name])
        data[rng.integers(min(len(data), rng.choice([40, 10_000])))] ^= 3
        try:
            assert run_kernel("DecodeImage", contents=bytes(data))[0].dtype == np.uint8
        except errors.Error:
            refused += 1
    assert refused


SMALL = picture(size=(17, 18))
SMALL_FILES = {
    "jpeg": saved(SMALL, "JPEG", optimize=True),
    "progressive jpeg": saved(SMALL.convert("L"), "JPEG", progressive=True),
    "jpeg with unusual sampling": sampled(0x21, 0x12, 0x11, size=(8, 8)),
    "png": png(3, 4, transparent=True, interlaced=True),
    "gif": saved(SMALL.quantize(4), "GIF", save_all=True, append_images=[SMALL.rotate(90).quantize(4)]),
    "bmp": saved(picture(size=(5, 3)), "BMP"),
    "webp": saved(SMALL, "WEBP"),
    "lossless webp": saved(picture("RGBA", size=(6, 5)), "WEBP", lossless=True),
    "animated webp": saved(SMALL.crop((0, 0, 8, 8)), "WEBP", save_all=True, append_images=[picture(size=(8, 8))]),
}


@pytest.mark.parametrize("name", SMALL_FILES)
def test_cut_at_every_length(name):
    data = SMALL_FILES[name]
    assert agree("DecodeImage", contents=data)
    for length in range(len(data)):
        agree("DecodeImage", contents=data[:length])


def test_pngs_with_sound_chunks_and_bad_content():
    whole = png(0, 8)
    start, end, rows = whole[:33], whole[-12:], bytes(12 * 9)
    stream, note = zlib.compress(rows), chunk(b"tEXt", b"a\0b")
    for body in (
        chunk(b"IDAT", zlib.compress(rows[:-12])),
        chunk(b"IDAT", zlib.compress(rows[:-1])),
        chunk(b"IDAT", stream[:-4]),
        chunk(b"IDAT", stream[:-1] + b"\xaa"),
        chunk(b"IDAT", stream[:5]) + note + chunk(b"IDAT", stream[5:]),
        chunk(b"ABCD", b"") + chunk(b"IDAT", stream),
        chunk(b"a1Cd", b"") + chunk(b"IDAT", stream),
        start[8:] + chunk(b"IDAT", stream),
    ):
        assert not agree("DecodePng", contents=start + body + end)
    for body in (
        chunk(b"IDAT", zlib.compress(rows * 2)),
        chunk(b"IDAT", stream + b"more"),
        chunk(b"abCd", b"") + chunk(b"IDAT", stream) + note,
    ):
        assert agree("DecodePng", contents=start + body + end)
    for body in (chunk(b"IDAT", stream) + chunk(b"ABCD", b""), chunk(b"abcd", b"") + chunk(b"IDAT", stream)):
        agree("DecodePng", contents=start + body + end)
    agree("DecodePng", contents=start[:8] + note + whole[8:])


def test_an_opaque_animation_on_a_larger_canvas():
    data = SMALL_FILES["animated webp"]
    assert agree("DecodeImage", contents=data[:24] + b"\x0b" + data[25:])


def test_huge_images_are_refused_by_their_headers():
    jpeg, gif = JPEGS["420"], FILES["gif"]
    for data in (
        png(2, 8, size=(50_000, 50_000)),
        jpeg.replace(struct.pack(">HH", 29, 37), struct.pack(">HH", 60_000, 60_000)),
        gif.replace(struct.pack("<HH", 37, 29), struct.pack("<HH", 60_000, 60_000)),
        FILES["bmp"].replace(struct.pack("<ii", 37, 29), struct.pack("<ii", 60_000, 60_000)),
        FILES["animated webp"][:24] + b"\xff\xff\0" * 2 + FILES["animated webp"][30:],
    ):
        with pytest.raises(errors.InvalidArgumentError, match="too large"):
            run_kernel("DecodeImage", contents=data)


def test_wav():
    audio = np.float32([[0, 1], [-1, 2], [0.5 / 2**15, -2.5 / 2**15], [0.3, -0.7]])
    assert agree("EncodeWav", audio=audio, sample_rate=8000)
    data = tf.audio.encode_wav(audio, 8000).numpy()
    for channels, samples in itertools.product([-1, 1, 3], [-1, 2, 6]):
        assert agree("DecodeWav", contents=data, desired_channels=channels, desired_samples=samples)
    for at, note in ((12, b"JUNK"), (36, b"LIST"), (len(data), b"LIST")):
        assert agree("DecodeWav", contents=data[:at] + note + b"\2\0\0\0ab" + data[at:])
    for damaged in (data[:-1], data[:30], data[:36], b"", data[:20] + b"\3" + data[21:], data + data[36:]):
        assert not agree("DecodeWav", contents=damaged)
