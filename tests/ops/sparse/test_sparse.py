"""The sparse, ragged and set ops against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_matches_tensorflow
from single_ops import ints, normal, phasors, words
from single_ops import literal_call as call

from tensorkiln import errors
from tensorkiln.ops.sparse.ragged import row_lengths


def longs(*items):
    return np.array(items, np.int64)


SHAPE = longs(4, 5)
A = (longs([0, 1], [0, 4], [2, 0], [2, 1]), np.array([1, -2, 3, 4], np.float32), SHAPE)
B = (longs([0, 4], [1, 1], [2, 1]), np.array([2, -5, 1], np.float32), SHAPE)
SHUFFLED = (A[0][[3, 0, 2, 1]], *A[1:])
WORDS = (A[0], words(4), SHAPE)
EMPTY = (np.zeros((0, 2), np.int64), normal(0), SHAPE)
OUTSIDE = (longs([0, 5]), normal(1), SHAPE)
LABELS = (A[0], ints(7, 3, 3, 3), SHAPE)
OTHER_LABELS = (B[0], ints(3, 1, 2), SHAPE)
SPLITS, INNER_SPLITS = longs(0, 2, 2, 3), longs(0, 1, 4, 4)

SPARSE = [
    call("SparseToDense", A[0], SHAPE, A[1], 9.0),
    call("SparseToDense", A[0], SHAPE, WORDS[1], b"-"),
    call("SparseToDense", SHUFFLED[0], SHAPE, True, False, validate_indices=False),
    call("SparseToDense", np.array(2), longs(3), 1, 0),
    call("SparseToDense", EMPTY[0], longs(0, 0), EMPTY[1], 1.0),
    call("SparseReshape", A[0], SHAPE, longs(2, -1, 2)),
    call("SparseReshape", EMPTY[0], longs(3, 0), longs(3, -1)),
    call("SparseFillEmptyRows", *SHUFFLED, 9.0),
    call("SparseFillEmptyRows", *WORDS, b"-"),
    call("SparseFillEmptyRows", *EMPTY, 9.0),
    call("SparseFillEmptyRows", *EMPTY[:2], longs(0, 2), 9.0),
    call("SparseFillEmptyRowsGrad", longs(3, 0), normal(5)),
    call("SparseTensorDenseAdd", *A, normal(4, 5)),
    call("SparseTensorDenseMatMul", *A, normal(5, 3)),
    call("SparseTensorDenseMatMul", A[0], phasors(4), SHAPE, phasors(3, 4), adjoint_a=True, adjoint_b=True),
    call("SparseDenseCwiseMul", *A, normal(4, 1)),
    call("SparseDenseCwiseDiv", *LABELS, ints(-2, 2, 0, 0, 4)),
    call("SparseBincount", *LABELS, 5, normal(4)),
    call("SparseReorder", *SHUFFLED),
    call("SparseConcat", *map(list, zip(A, EMPTY, B, strict=True)), concat_dim=-1),
    call("SparseSlice", *WORDS, longs(0, 1), longs(9, 3)),
    call("SparseSlice", *A, longs(7, 1), longs(2, 3)),
    call("SparseSliceGrad", normal(2), A[0], longs(0, 1), longs([0, 0], [2, 0])),
    call("SparseSplit", np.array(-1), *A, num_split=3),
    call("SparseAdd", *A, *B, 2.0),
    call("SparseAdd", *EMPTY, *EMPTY, 0.0),
    call("SparseAddGrad", normal(2), A[0], B[0], longs([0, 1], [2, 1])),
    call("SparseSparseMaximum", *A, *B),
    call("SparseSparseMinimum", *A, *EMPTY),
    call("SparseReduceSum", *SHUFFLED, [0, -1]),
    call("SparseReduceSum", *EMPTY, [1]),
    call("SparseReduceMax", *B, [1], keep_dims=True),
    call("SparseReduceSumSparse", *A, [0], keep_dims=True),
    call("SparseReduceMaxSparse", *A, [1]),
    call("SparseSoftmax", *SHUFFLED),
    call("SparseSoftmax", *EMPTY),
    call("DenseCountSparseOutput", ints([1, 1, 9], [4, 0, 1]), normal(2, 3), binary_output=False, maxlength=5),
    call("DenseCountSparseOutput", ints(1, 1, 3), normal(0), binary_output=True, minlength=6),
    call("SparseCountSparseOutput", *LABELS, normal(0), binary_output=False),
    call("RaggedCountSparseOutput", SPLITS, ints(2, 2, 0), normal(3), binary_output=False),
    call("SerializeSparse", *A),
    call("SerializeManySparse", *A),
]

SETS = [
    call("DenseToDenseSetOperation", words(2, 1, 3), words(2, 1, 2), set_operation="a-b"),
    call("DenseToDenseSetOperation", ints([1], [2]), ints([3], [4]), set_operation="intersection"),
    call("DenseToSparseSetOperation", ints([3], [1], [0], [3]), *LABELS, set_operation="b-a"),
    call("SparseToSparseSetOperation", *LABELS, *OTHER_LABELS, set_operation="union"),
    call("SetSize", *LABELS),
    call("EditDistance", *LABELS, *OTHER_LABELS),
    call("EditDistance", *OTHER_LABELS, *LABELS),
    call("EditDistance", *WORDS, B[0], words(3), longs(6, 5), normalize=False),
]

RAGGED = [
    call("RaggedRange", ints(0, 5, 9), np.array(5, np.int32), ints(2, 1, -3), Tsplits=np.int32),
    call("RaggedRange", *map(np.array, (0.0, 1.0, 0.3))),
    call("RaggedGather", [SPLITS, INNER_SPLITS], normal(4, 2), ints([2, 0], [0, 1]), OUTPUT_RAGGED_RANK=3),
    call("RaggedTensorToSparse", [SPLITS, INNER_SPLITS], normal(4, 2)),
    call("RaggedBincount", SPLITS, ints(1, 1, 0), 2, normal(0)),
    call("RaggedFillEmptyRows", longs(2, 0, 2), normal(3), np.array(4), 9.0),
    call(
        "RaggedTensorToTensor",
        np.array(-1),
        words(4),
        b"",
        [SPLITS, INNER_SPLITS],
        row_partition_types=["ROW_SPLITS"] * 2,
    ),
    call(
        "RaggedTensorToTensor",
        longs(2, 3, 1, -1),
        normal(4, 2),
        normal(2),
        [SPLITS, INNER_SPLITS],
        row_partition_types=["ROW_SPLITS"] * 2,
    ),
    call(
        "RaggedTensorToTensor",
        longs(-1, -1),
        normal(3),
        9.0,
        [np.array(4), longs(0, 2, 2)],
        row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"],
    ),
    call("RaggedTensorToTensor", longs(-1, 2), normal(0), 9.0, [longs(0)], row_partition_types=["ROW_SPLITS"]),
]

INVALID = [
    call("SparseToDense", SHUFFLED[0], SHAPE, 1, 0),
    call("SparseToDense", OUTSIDE[0], SHAPE, 1, 0, validate_indices=False),
    call("SparseToDense", A[0], SHAPE, normal(3), 0.0),
    call("SparseReshape", A[0], SHAPE, longs(3, -1)),
    call("SparseReshape", EMPTY[0], longs(0, 3), longs(0, -1)),
    call("SparseFillEmptyRows", *A[:2], longs(2, 5), 0.0),
    call("SparseTensorDenseMatMul", *OUTSIDE, normal(5, 3)),
    call("SparseTensorDenseAdd", *A, normal(4, 4)),
    call("SparseDenseCwiseAdd", *A, normal(4)),
    call("SparseConcat", [A[0], A[0]], [A[1], A[1]], [SHAPE, longs(5, 5)], concat_dim=1),
    call("SparseSplit", np.array(0), *A, num_split=5),
    call("SparseAdd", *A, *B[:2], longs(4, 6), 0.0),
    call("SparseReduceSum", *A, [2]),
    call("SetSize", SHUFFLED[0], *LABELS[1:]),
    call("DenseToDenseSetOperation", ints([1]), ints([1], [2]), set_operation="union"),
    call("RaggedRange", ints(0), ints(5), ints(0)),
    call("RaggedGather", [SPLITS], normal(3), ints(3), OUTPUT_RAGGED_RANK=1),
    call("RaggedTensorToSparse", [longs(0, 2, 1)], normal(1)),
    call("RaggedBincount", SPLITS, ints(1, 1), 2, normal(0)),
]


@pytest.mark.parametrize("case", SPARSE + SETS + RAGGED, ids=str)
def test_gives_tensorflows_result(case):
    case.check(shapes="unknown", symbolic=True)


@pytest.mark.parametrize("case", INVALID, ids=str)
def test_refuses_what_tensorflow_refuses(case):
    case.check_refused()


@pytest.mark.parametrize("out_type", [tf.string, tf.variant])
def test_serialized_sparse_tensors_come_back(out_type):
    def round_trip(*parts):
        packed = tf.io.serialize_many_sparse(tf.SparseTensor(*parts), out_type)
        return tf.raw_ops.DeserializeSparse(serialized_sparse=tf.reshape(packed, [2, 2, 3]), dtype=tf.string)

    assert_matches_tensorflow(round_trip, *WORDS, shapes="fixed")


@pytest.mark.parametrize("nested_splits", [[SPLITS, INNER_SPLITS], [INNER_SPLITS]], ids=len)
def test_a_function_is_mapped_over_ragged_rows(nested_splits):
    def doubled_and_gradient(values):
        ragged = tf.RaggedTensor.from_nested_row_splits(values, nested_splits)
        doubled = tf.map_fn(lambda row: row * 2, ragged, fn_output_signature=row_spec)
        return doubled, tf.gradients(doubled.flat_values, values)

    row_spec = tf.RaggedTensorSpec(None, tf.float32, ragged_rank=len(nested_splits) - 1)
    assert_matches_tensorflow(doubled_and_gradient, normal(4, 2))


def test_a_sparse_embedding_lookup_is_native():
    def embed(table, *parts):
        return tf.nn.safe_embedding_lookup_sparse(table, tf.SparseTensor(*parts), combiner="mean")

    assert_matches_tensorflow(
        embed,
        normal(8, 3),
        A[0],
        longs(7, -1, 3, 7),
        SHAPE,
        require_native=True,
        shapes=[(8, 3), (None, 2), (None,), (2,)],
    )


def test_row_splits_whose_differences_wrap_around_are_refused():
    with pytest.raises(errors.InvalidArgumentError, match="must ascend"):
        row_lengths(ints(0, 2**31 - 1, -2))
