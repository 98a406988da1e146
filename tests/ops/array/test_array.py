"""The array ops against TensorFlow. Arrays are fed; lists and scalars are constants."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from oracle import build_graph
from single_ops import ints, normal, phasors, words
from single_ops import literal_call as call

from tensorkiln import errors

NAN, INF = np.nan, np.inf
X, MATRIX, NONE = normal(2, 3, 4), normal(3, 4), normal(0)
BF16 = ml_dtypes.bfloat16

SHAPES = [
    call("ShapeN", [X, MATRIX], out_type=np.int64),
    call("Size", normal(0, 3)),
    call("Reshape", X, ints(4, -1)),
    call("Reshape", normal(0, 3, 4), [0, -1]),
    call("Reshape", normal(0, 3, 4), ints(2, -1, 0)),
    call("Reshape", words(2, 3), [-1]),
    call("ExpandDims", MATRIX, ints(-1)),
    call("Squeeze", normal(1, 3, 1)),
    call("Squeeze", normal(1, 3, 1), axis=[-1]),
    call("BroadcastTo", normal(3, 1), ints(2, 3, 0)),
    call("BroadcastArgs", ints(2, 1, 0), ints(5, 1)),
    call("BroadcastGradientArgs", ints(2, 1, 1), ints(5, 1)),
    call("BroadcastGradientArgs", ints(2, 1), ints(2, 1)),
    call("BroadcastGradientArgs", ints(1, 2), ints(2)),
    call("Fill", ints(2, 3), np.array(2 - 1j)),
    call("ZerosLike", words(2)),
    call("OnesLike", np.zeros(3, bool)),
    call("Range", *map(np.array, (10, -3, -4))),
    call("Range", *map(np.array, (0.3, 2.0, 0.1))),
    call("Range", *(np.array(x, np.float32) for x in (0, 1000, 0.1))),
    call("Range", *(np.array(x, np.int32) for x in (-(2**31), 2**31 - 1, 2**30))),
    call("LinSpace", np.array(1.0), np.array(-2.0), 7),
    call("LinSpace", np.array(1.0), np.array(-2.0), np.array(1)),
    call("OneHot", np.array([[0, 200], [2, 1]], np.uint8), 300, 1.5, -1.0, axis=1),
    call("OneHot", ints(-1, 2, 3), np.array(3, np.int32), b"on", b"off"),
    *(
        call("Bitcast", np.asarray(normal(*shape, dtype=source)), type=target)
        for shape, source, target in [
            ((3,), np.float32, np.uint8),
            ((2, 4), np.int16, np.int64),
            ((3,), np.complex64, np.float64),
            ((3,), np.float64, np.complex64),
            ((2,), np.complex128, np.complex64),
            ((3, 4), np.float32, np.complex128),
            ((), BF16, np.int8),
        ]
    ),
]

CUTS = [
    call("ConcatV2", [MATRIX, normal(3, 0), normal(3, 2)], -1),
    call("ConcatOffset", 1, [ints(2, 3), ints(2, 5), ints(2, 1)]),
    call("Pack", [words(2), words(2)], axis=-1),
    call("Unpack", X, num=3, axis=-2),
    call("Split", -1, X, num_split=2),
    call("SplitV", X, ints(1, -1, 0), 2, num_split=3),
    call("Tile", MATRIX, ints(2, 3)),
    call("Tile", MATRIX, [0, 1]),
    call("Slice", X, ints(1, 0, 4), ints(-1, 2, -1)),
    call("Slice", X, ints(1, 1, 1), ints(1, -1, 2)),
    call("PadV2", words(2, 2), [[1, 0], [0, 2]], b"-"),
    call("Pad", MATRIX, ints([1, 0], [2, 3])),
    call("MirrorPad", MATRIX, ints([2, 0], [1, 3]), mode="REFLECT"),
    call("MirrorPad", MATRIX, [[3, 1], [0, 4]], mode="SYMMETRIC"),
    call("MirrorPadGrad", normal(7, 8), ints([2, 2], [1, 3]), mode="REFLECT"),
    call("StridedSlice", X, [0, 0, 1], [0, 0, 2], [1, 1, 1], new_axis_mask=1, ellipsis_mask=2, shrink_axis_mask=4),
    call("StridedSlice", X, ints(-1, 0), ints(0, 0), [1, -2], shrink_axis_mask=1, begin_mask=2, end_mask=2),
    call("StridedSlice", np.array(1.5), [0], [0], [1], new_axis_mask=1),
    call("StridedSlice", X, np.array([-(2**63)]), np.array([2**63 - 1]), np.array([1])),
    call("StridedSlice", X, np.array([2**63 - 1]), np.array([-(2**63)]), np.array([-1])),
    call("StridedSliceGrad", ints(7, 2), ints(5), ints(0), [-2], normal(3, 2)),
    call("StridedSliceGrad", ints(7, 2), ints(6), ints(6), [-2], normal(0, 2)),
    call("TensorStridedSliceUpdate", normal(7, 2), ints(5), ints(0), [-2], normal(3, 2) + 9),
    call("TensorStridedSliceUpdate", X, ints(1, 2), ints(2, 0), [1, -1], normal(4), shrink_axis_mask=1),
]

MOVES = [
    call("ConjugateTranspose", phasors(2, 3), ints(1, 0)),
    call("Transpose", X, [-1, 0, 1]),
    call("InvertPermutation", ints(2, 0, 3, 1)),
    call("Reverse", X, [True, False, True]),
    call("ReverseV2", words(2, 3), ints(-1)),
    call("ReverseSequence", X, ints(0, 2, 1, 2), seq_dim=0, batch_dim=2),
    call("Roll", X, ints(5, -1, 2), [2, 1, -1]),
    call("Roll", words(3), ints(1), [0]),
    call("Roll", normal(0, 3), ints(1), [0]),
    call("DataFormatDimMap", ints(-4, -1, 0, 1, 3), src_format="NHWC", dst_format="CWNH"),
    call("DataFormatVecPermute", ints(7, 9), src_format="NHWC", dst_format="CWNH"),
    call("DataFormatVecPermute", normal(5, 2, dtype=np.int64), src_format="NDHWC", dst_format="NCDHW"),
    call("SpaceToBatchND", normal(2, 3, 4, 2), [2, 3], ints([1, 0], [0, 2])),
    call("BatchToSpaceND", normal(12, 2, 2, 2), [2, 3], ints([1, 0], [0, 2])),
    call("SpaceToDepth", normal(2, 4, 6, 3), block_size=2),
    call("DepthToSpace", normal(2, 1, 2, 18), block_size=3),
    call("Diag", normal(2, 2)),
    call("DiagPart", normal(2, 3, 2, 3)),
    call("MatrixBandPart", X, np.array(-1), np.array(1)),
    call("MatrixDiagPart", X),
    call("MatrixDiagV2", normal(2, 3), [-1, 0], -1, 5, 9.0),
    call("MatrixDiagV3", normal(2, 0), 1, -1, -1, 9.0),
    *(
        case
        for align in map("_".join, itertools.product(["LEFT", "RIGHT"], repeat=2))
        for case in (
            call("MatrixDiagPartV3", X, [-2, 2], 9.0, align=align),
            call("MatrixSetDiagV3", X, normal(2, 5, 3) + 9, [-2, 2], align=align),
        )
    ),
]

INDEXING = [
    call("GatherV2", X, np.array(2), -2),
    call("GatherV2", X, ints([3, 0], [1, 1]), 2, batch_dims=1),
    call("GatherV2", X, ints([2, 0], [1, 1]), 1, batch_dims=-1),
    call("GatherV2", X, np.zeros((0, 2), np.int64), 0),
    call("GatherV2", words(3), np.array([2, 0], np.int16), 0),
    call("GatherNd", X, np.zeros((2, 0), np.int32)),
    call("GatherNd", X, ints([1, 2], [2, 0], [0, -1]), bad_indices_policy="IGNORE"),
    call("GatherNd", words(3), ints([1], [3]), bad_indices_policy="IGNORE"),
    call("ScatterNd", ints([1], [1]), np.array([True, False]), [3]),
    call("ScatterNd", ints([1], [5]), phasors(2, 2), [3, 2], bad_indices_policy="IGNORE"),
    call("TensorScatterSub", normal(4, dtype=np.uint8), ints([1], [1]), np.array([200, 100], np.uint8)),
    call("TensorScatterMin", MATRIX, ints([1, 2], [0, 0]), normal(2)),
    call("TensorScatterMax", np.array([NAN, 1, -INF]), ints([0], [1], [2]), np.array([1, NAN, NAN])),
    call("TensorScatterUpdate", words(3), ints([2]), words(1)),
    call("InplaceUpdate", normal(3, 4).tolist(), ints(-1, 4), normal(2, 4)),
    call("InplaceSub", normal(3, 4).tolist(), ints(1, 1), normal(2, 4)),
    call("UnravelIndex", ints(22, 41, 0), ints(7, 3, 2)),
    call("Where", np.array([[NAN, 0], [-0.0, 2]])),
    call("Where", np.zeros((0, 2), bool)),
    call("DynamicPartition", X, ints([2, 0, 2], [0, 0, 2]), num_partitions=3),
    call("DynamicStitch", [np.array(2, np.int32), ints(1, 0, 2)], [normal(4), MATRIX]),
    call("UniqueWithCounts", np.array([2, NAN, 0, 2, NAN, -0.0], np.float32)),
    call("UniqueWithCounts", np.array([b"b", b"", b"b\0", b"b"], object), out_idx=np.int64),
    call("Unique", np.zeros(0, np.int64)),
    call("Unique", normal(500, dtype=np.int64) << 56),
    call("UniqueWithCounts", normal(300, dtype=np.int8)),
    call("Unique", np.array([True, True, False])),
    call("UniqueWithCountsV2", ints([1, 0, 1, 1], [2, 0, 2, 3]), [-1]),
    call("ListDiff", ints(5, 1, 5, 3), ints(3, 9)),
    call("ListDiff", words(4), words(2)),
]

IDS, ROWS = ints(0, 0, 3), ints(2, 0, 2)
EXTREMES = np.array([[NAN, 1, -INF, INF], [1, NAN, -INF, INF], [1, 2, -INF, INF]], np.float32)
REDUCTIONS = [
    *(call(f"Segment{kind}", MATRIX, IDS) for kind in ("Sum", "Prod", "Max", "Min", "Mean")),
    call("SegmentMean", normal(3, 4, dtype=np.int32), IDS),
    call("SegmentMax", EXTREMES, IDS),
    call("SegmentSum", normal(0, 2), np.zeros(0, np.int64)),
    call("UnsortedSegmentMax", normal(2, 2, 3, dtype=BF16), ints([2, -1], [0, 2]), 4),
    call("UnsortedSegmentMin", EXTREMES[2:], ints(1), 2),
    call("UnsortedSegmentProd", phasors(3), ROWS, np.array(4)),
    call("UnsortedSegmentSum", normal(3), np.array(1), 2),
    call("SparseSegmentSqrtN", normal(3, 4, dtype=np.float16), ROWS, IDS),
    call("SparseSegmentMeanWithNumSegments", MATRIX, ROWS, IDS, 6),
    call("SparseSegmentSumWithNumSegments", MATRIX, ROWS[:0], IDS[:0], 2),
    call("SparseSegmentMeanGrad", normal(4, 2), ROWS, IDS, 5),
    call("SparseSegmentSqrtNGradV2", normal(4, 2), ROWS, IDS, 5),
    call("Bincount", ints([1, 1], [7, 0]), 3, NONE),
    call("DenseBincount", ints([1, 1], [7, 0]), 3, normal(2, 2)),
    call("DenseBincount", ints(1, 1, 2), 3, NONE, binary_output=True),
    call("HistogramFixedWidth", np.array([-INF, 0, 1.5, 2, 5, INF]), np.array([0.0, 5.0]), 5),
    call("TopKV2", ints([1, 3, 3, 2], [0, 0, 0, 0]), np.array(3, np.int32), index_type=np.int64),
    call("TopKV2", MATRIX, 0),
    call("NthElement", MATRIX, 1, reverse=True),
    call("InTopKV2", np.array([[1, 1, 0], [1, NAN, 2], [3, 2, 1], [3, 2, 1]], np.float32), ints(1, 2, 1, 3), 1),
    call("Bucketize", np.array([NAN, -INF, 0.1, 1, 7]), boundaries=[0.1, 1, 1, 5]),
    call("Bucketize", ints(-3, 0, 50, 999), boundaries=list(range(100))),
    call("LowerBound", np.array([[1.0, 3, 3, 9]]), np.array([[0, 3, NAN, 10]])),
    call("UpperBound", np.array([[1.0, 3, 3, 9], [4, 1, 8, 2]]), np.array([[0, 3, NAN], [1, 4, 9]])),
    call("UpperBound", normal(2, 0), normal(2, 3)),
]

INVALID = [
    call("Reshape", X, ints(5, -1)),
    call("Reshape", X, ints(-1, -1)),
    call("Reshape", X, ints(-2, -12)),
    call("Squeeze", MATRIX, axis=[0]),
    call("EnsureShape", MATRIX, shape=[None, 5]),
    call("BroadcastTo", MATRIX, ints(3, 5)),
    call("Fill", ints(2, -1), 1.0),
    call("Range", *map(np.array, (0, 5, 0))),
    call("Range", *map(np.array, (0, 5, -1))),
    call("Range", *map(np.array, (0.0, INF, 1.0))),
    call("OneHot", IDS, np.array(-1, np.int32), 1, 0),
    call("ConcatV2", [MATRIX, normal(2, 2)], 0),
    call("Split", 0, MATRIX, num_split=2),
    call("SplitV", MATRIX, ints(5, -1), 1, num_split=2),
    call("SplitV", MATRIX, ints(1, 2), ints(), num_split=2),
    call("Tile", MATRIX, ints(1, -1)),
    call("Slice", MATRIX, ints(2, 0), ints(2, 1)),
    call("Slice", MATRIX, np.array([2**62, 0]), np.array([2**62, 1])),
    call("StridedSlice", MATRIX, ints(3), ints(4), [1], shrink_axis_mask=1),
    call("StridedSliceGrad", ints(7), ints(5), ints(0), [-2], normal(4)),
    call("Pad", MATRIX, ints([0, -1], [0, 0])),
    call("MirrorPad", MATRIX, ints([3, 0], [0, 0]), mode="REFLECT"),
    call("Transpose", MATRIX, ints(1, 1)),
    call("InvertPermutation", ints(1, 1)),
    call("ReverseSequence", MATRIX, ints(1, 5, 1), seq_dim=1),
    call("BatchToSpaceND", normal(4, 2), [2], ints([3, 2])),
    call("DepthToSpace", normal(1, 1, 1, 6), block_size=2),
    call("MatrixDiagPartV3", MATRIX, ints(4), 0.0),
    call("GatherV2", MATRIX, ints(0, 3), 0),
    call("GatherV2", MATRIX, np.array(-1), 0),
    call("GatherNd", MATRIX, ints([0, 4])),
    call("ScatterNd", ints([3]), normal(1), [3]),
    call("TensorScatterAdd", MATRIX, ints([0]), normal(1, 3)),
    call("UnravelIndex", ints(6), ints(2, 3)),
    call("UnravelIndex", ints(-1), ints(2, 3)),
    call("Where", np.array(True)),
    call("DynamicPartition", MATRIX, IDS, num_partitions=3),
    call("DynamicStitch", [ints(-1)], [normal(1)]),
    call("SegmentSum", MATRIX, ROWS),
    call("UnsortedSegmentSum", MATRIX, IDS, 3),
    call("SparseSegmentSum", MATRIX, IDS, IDS),
    call("Bincount", ints(-1), 3, NONE),
    call("TopKV2", MATRIX, np.array(5, np.int32)),
]


@pytest.mark.parametrize("case", SHAPES + CUTS + MOVES + INDEXING + REDUCTIONS, ids=str)
def test_gives_tensorflows_result(case):
    case.check(shapes="unknown", symbolic=True)


@pytest.mark.parametrize("case", INVALID, ids=str)
def test_refuses_what_tensorflow_refuses(case):
    case.check_refused()


@pytest.mark.parametrize("evaluated", [True, False])
def test_a_shape_whose_size_overflows_is_refused(evaluated):
    case = call("Fill", np.array([2**40, 2**40]), 1.0)
    with pytest.raises((errors.InvalidArgumentError, errors.ResourceExhaustedError), match="node 'Fill'"):
        build_graph(case.apply, *case.feeds).run_in_tensorkiln(evaluated)


@pytest.mark.parametrize("way", [{"evaluated": True}, {"symbolic": True, "require_native": True}], ids=str)
def test_long_segments_are_summed_accurately(way):
    """Segments start inside blocks and at their edges, and one is empty."""
    lengths = np.array([3, 1021, 1024, 0, 1_000_000, 1500, 1])
    ids = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    table, picks = np.float32([[0.1, -0.7]]), np.zeros_like(ids)

    def function(table, picks, ids):
        return [
            tf.sparse.segment_sum(table, picks, ids),
            tf.math.segment_sum(tf.gather(table, picks), ids),
            tf.sparse.segment_mean(table, picks, ids),
            tf.sparse.segment_sqrt_n(table, picks, ids, num_segments=len(lengths)),
        ]

    results = build_graph(function, table, picks, ids).run_in_tensorkiln(**way)
    for got, weights in zip(results, [lengths, lengths, np.sign(lengths), np.sqrt(lengths)], strict=True):
        np.testing.assert_allclose(got, weights[:, None] * table, rtol=5e-5)
