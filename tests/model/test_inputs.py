import ml_dtypes
import numpy as np
import pytest

import tensorkiln as tk
from tensorkiln import errors
from tensorkiln.model.inputs import Converter, TensorSpec, parse_shape


def convert(value, dtype, shape=None):
    return Converter(TensorSpec(shape, dtype, "x"))(value)


GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    "value",
    [
        GRID.tolist(),
        GRID.astype(np.float64),
        GRID.astype(">f4"),
        GRID.astype(np.int64),
        GRID.astype(object),
        GRID.astype(np.complex64),
        GRID.astype(ml_dtypes.bfloat16),
        np.asfortranarray(GRID),
        np.repeat(GRID, 2, axis=1)[:, ::2],
        np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1).reshape(2, 3),
    ],
)
def test_numbers_come_out_packed(value):
    array = convert(value, np.float32, (None, 3))
    assert array.dtype == np.float32 and array.flags.c_contiguous and array.flags.aligned
    np.testing.assert_array_equal(array, GRID)


def test_an_array_that_fits_is_not_copied():
    assert convert(GRID, np.float32) is GRID


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([2.0, -3.0], np.int32, [2, -3]),
        ([2**64 - 1, 1], np.uint64, [2**64 - 1, 1]),
        ([2**62 + 1, 2.0], np.int64, [2**62 + 1, 2]),
        ([0, 1], np.bool_, [False, True]),
        ([], np.int32, []),
        ([np.inf, 1e-60], np.float32, [np.inf, 0]),
        (1.5, ml_dtypes.bfloat16, 1.5),
        ("é", object, "é".encode()),
        (bytearray(b"ab"), object, b"ab"),
        ([["a", b"b\0"]], object, [[b"a", b"b\0"]]),
        (np.array(["a", "bc"]), object, [b"a", b"bc"]),
        (np.array(["a", b"b"], object), object, [b"a", b"b"]),
    ],
)
def test_conversions_that_keep_the_meaning(value, dtype, expected):
    array = convert(value, dtype)
    assert array.dtype == dtype and array.tolist() == expected


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, np.int32),
        (np.array([1.5]), np.int32),
        (np.array([np.nan]), np.int64),
        ([np.inf], np.int64),
        (np.array([2.0**63]), np.int64),
        (2**31, np.int32),
        ([-1], np.uint8),
        (np.array([-1]), np.uint64),
        (np.array([2**63], np.uint64), np.int64),
        (2**70, np.int64),
        (2, np.bool_),
        (1e39, np.float32),
        (70000, np.float16),
        (1j, np.float32),
        ("1", np.float32),
        (None, np.float32),
        ({"a": 1}, np.float32),
        ([[1], [2, 3]], np.float32),
        ([1, 2], object),
        ([["a"], ["b", "c"]], object),
        ("\ud800", object),
    ],
)
def test_conversions_that_would_change_it_are_refused(value, dtype):
    with pytest.raises(errors.InvalidArgumentError, match="'x'"):
        convert(value, dtype)


def test_shapes_are_checked():
    with pytest.raises(errors.InvalidArgumentError, match=r"'x' must have the shape \[\?,4\], not \[2,3\]"):
        convert(GRID, np.float32, (None, 4))
    with pytest.raises(errors.InvalidArgumentError, match="batch axis"):
        convert(GRID[0], np.float32, (None, 3))


def test_shapes_as_users_give_them():
    assert parse_shape("x", [None, -1, "n", np.int64(3)]) == (None, None, None, 3)
    for wrong in (3, "13", [1.5], [-2]):
        with pytest.raises(errors.InvalidArgumentError, match="'x'"):
            parse_shape("x", wrong)


@pytest.mark.parametrize(
    ("value", "dtype", "blame"),
    [
        ([1.5, 2, None], np.float32, "not None at [2]"),
        ([[1.5, 2], ["n/a", 3]], np.float32, "not 'n/a' (str) at [1, 0]"),
        ([1, 2**70], np.int64, f"not {2**70} (int) at [1]"),
        (["a", float("nan")], "string", "not nan (float) at [1]"),
        ([["a"], ["b", "c"]], "string", "in rows of equal length"),
    ],
)
def test_an_error_blames_the_item_that_is_bad(value, dtype, blame):
    with pytest.raises(errors.InvalidArgumentError) as caught:
        convert(value, dtype)
    assert str(caught.value).endswith(blame)


def test_a_constant_blames_the_stray_item():
    with pytest.raises(errors.InvalidArgumentError, match=r"not 'n/a' \(str\) at \[2\]"):
        tk.constant([1.5, 2, "n/a"])


@pytest.mark.parametrize("options", [{"tags": 3}, {"tags": ["a", 3]}, {"input_shapes": [3]}, {"input_shapes": {3: []}}])
def test_an_option_of_the_wrong_type_is_named(options):
    with pytest.raises(errors.InvalidArgumentError, match=next(iter(options))):
        tk.load("model", **options)
