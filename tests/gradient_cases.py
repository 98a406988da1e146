"""Operands for the ops that have gradients. A case is an op, its inputs in order, and its attributes.

Every float array among the inputs is differentiated by.
"""

import numpy as np

_random = np.random.default_rng(7)
CASES = {}
SMOOTH = []


def normal(*shape, dtype=np.float32):
    if np.dtype(dtype).kind == "c":
        return (normal(*shape) + 1j * normal(*shape)).astype(dtype)
    return np.asarray(_random.normal(size=shape), dtype)


def uniform(low, high, *shape):
    return np.asarray(_random.uniform(low, high, shape), np.float32)


def tied(*shape):
    return _random.integers(-1, 2, shape).astype(np.float32)


def floats(*items):
    return np.array(items, np.float32)


def scalar(value):
    return np.array(value, np.float32)


def longs(items):
    return np.array(items, np.int64)


def case(names, *inputs, **attrs):
    for name in names.split():
        CASES[f"{name}-{sum(known == name for known, _, _ in CASES.values())}"] = name, inputs, attrs


def smooth_case(names, *inputs, **attrs):
    """For finite differences, where TensorFlow has no gradient, no kernel, or other results that are just as right."""
    before = set(CASES)
    case(names, *inputs, **attrs)
    SMOOTH.extend(key for key in CASES if key not in before)


EVERYWHERE = "Neg Square Exp Expm1 Sigmoid Tanh Sin Cos Tan Atan Sinh Cosh Asinh"
POSITIVE = "Sqrt Rsqrt Log Log1p Reciprocal Inv"
KINKS = floats(-90, -6, -1.5, -0.0, 0, 0.5, 1, 6, 7, 100)

case(f"{EVERYWHERE} Erf Erfc Dawsn FresnelCos FresnelSin BesselJ0 BesselJ1", floats(-2.5, -0.3, 0, 0.7, 1.2))
case("BesselI0 BesselI1 BesselI0e BesselI1e", floats(-9, -0.3, 0, 0.7, 12))
case(f"{POSITIVE} Lgamma Digamma Expint Spence", floats(0.2, 1, 2.5, 9))
case("BesselK0 BesselK1 BesselK0e BesselK1e BesselY0 BesselY1", floats(0.2, 1, 2.5, 9))
case("Sqrt Rsqrt Log Reciprocal", floats(0, 4))
case("Asin Acos Atanh Erfinv", floats(-0.8, 0, 0.4))
case("Acosh", floats(1.2, 3))
case("Ndtri", floats(0.01, 0.5, 0.7))
case(f"{EVERYWHERE} {POSITIVE} Asin Acos Atanh Acosh Conj Real Imag Angle ComplexAbs", normal(4, dtype=np.complex64))
case("Abs Sign Floor Ceil Round Rint Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh", KINKS)
case("StopGradient Identity ZerosLike OnesLike L2Loss Softmax LogSoftmax Diag MatrixDiag", normal(2, 3))
case("Softmax LogSoftmax", tied(2, 5))
case("Relu Tanh Softmax", normal(6, dtype=np.float16))
case("CheckNumerics CheckNumericsV2", normal(3), message="")
case("Cast", normal(3), DstT=np.float64)
case("Cast", normal(3, dtype=np.float64), DstT=np.float32, Truncate=True)
case("Cast", normal(3), DstT=np.complex64)

ARITHMETIC = "Add AddV2 Sub Mul Div RealDiv DivNoNan"
case(f"{ARITHMETIC} MulNoNan SquaredDifference Atan2 Maximum Minimum FloorMod FloorDiv", normal(2, 1, 3), normal(4, 1))
case(f"{ARITHMETIC} Pow", normal(2, 3, dtype=np.complex64), normal(3, dtype=np.complex64))
case("Complex NextAfter TruncateDiv", normal(3), normal(3))
case("Maximum Minimum DivNoNan MulNoNan", tied(12), tied(12))
case("Xlogy Xlog1py Xdivy", floats(0, 0, 2, -1), floats(0, 2, 3, 0.5))
case("Pow", floats(0, 0, 0, 0, -2, 1.5), floats(0, 0.5, 1, 2, 3, -1.5))
case("Pow", floats(0, -2, 1.5), 2.0)
case("Pow", floats(0, 2), 0.5)
case("Igamma Igammac", uniform(0.5, 4, 5), uniform(0.2, 6, 5))
case("Betainc", uniform(0.5, 4, 5), uniform(0.5, 4, 5), uniform(0.1, 0.9, 5))
case("RandomGamma", longs([3]), floats(0.4, 6), seed=1, seed2=2)
case("StatelessRandomGammaV2", longs([3, 2]), longs([1, 2]), floats(0.4, 6))
case("StatelessRandomGammaV3", longs([3, 2]), *(np.array(x, np.uint64) for x in ([1], [2, 3])), 1, floats(0.4, 6))
BOUNDS = floats(-1, 0.5), scalar(2)
case("StatelessParameterizedTruncatedNormal", longs([3, 2]), longs([1, 2]), floats(0, 1), floats(1.5), *BOUNDS)
case("Zeta Polygamma", floats(2, 3), uniform(0.5, 3, 2))
case("SqrtGrad RsqrtGrad ReciprocalGrad InvGrad SigmoidGrad TanhGrad", uniform(0.2, 1, 4), floats(0, 1, -2, 3))
case("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad", normal(5), normal(5))
case("ClipByValue", floats(-2, -1, 0, 1, 2), scalar(-1), scalar(1))
case("Select SelectV2", tied(6) > 0, normal(6), floats(np.nan, 1, np.inf, 2, np.nan, 3))
case("SelectV2", tied(2, 1) > 0, normal(3), normal())
case("AddN", [normal(3), normal(3), normal(3)])
case("Cross", normal(2, 3), normal(2, 3))

case("Sum Mean Prod Max Min EuclideanNorm", normal(2, 3, 4), [0, -1])
case("Prod Max Min", tied(6, 3), [1], keep_dims=True)
case("Sum Prod", normal(2, 3, dtype=np.complex64), [1])
case("Cumsum Cumprod CumulativeLogsumexp", normal(3, 4), 1)
case("Cumsum Cumprod CumulativeLogsumexp", tied(5, 4), 0, exclusive=True, reverse=True)
case("TopKV2", tied(3, 5), 2)
case("NthElement", tied(3, 5), 1)
case("MatMul SparseMatMul", normal(2, 3), normal(3, 4))
case("MatMul", normal(3, 2, dtype=np.complex64), normal(4, 3, dtype=np.complex64), transpose_a=True, transpose_b=True)
case("BatchMatMul", normal(2, 3, 4), normal(2, 5, 4), adj_y=True)
case("BatchMatMulV2", normal(2, 1, 3, 4), normal(3, 4, 2))
case("BatchMatMulV3", normal(2, 3, 4), normal(4, 2), Tout=np.float32)
case("Einsum", [normal(2, 3, 4), normal(4, 2, 5)], equation="abc,cad->db")
case("Einsum", [normal(3, 3, 2)], equation="iij->j")

case("Reshape", normal(2, 6), [3, -1])
case("EnsureShape PlaceholderWithDefault", normal(2), shape=[2])
case("IdentityN", [normal(2), normal(3)])
case("ExpandDims", normal(2, 3), 1)
case("Squeeze", normal(2, 1))
case("Transpose ConjugateTranspose", normal(2, 3, 4, dtype=np.complex64), [2, 0, 1])
case("BroadcastTo", normal(3, 1), [2, 3, 4])
case("Tile", normal(2, 3), [2, 3])
case("Fill", [2, 3], normal())
case("Pack", [normal(2, 3), normal(2, 3)], axis=1)
case("Unpack", normal(2, 3), num=3, axis=1)
case("ConcatV2", [normal(2, 1), normal(2, 0), normal(2, 3)], -1)
case("Concat", 0, [normal(1, 2), normal(3, 2)])
case("Split", 1, normal(2, 6), num_split=3)
case("SplitV", normal(5, 2), [1, 0, -1], 0, num_split=3)
case("Slice", normal(4, 5), [1, 2], [2, -1])
case("StridedSlice", normal(5, 7), [4, 1], [0, 7], [-2, 3])
case("StridedSlice", normal(5, 7), [9, 1], [2, 2], [1, 1], shrink_axis_mask=2)
case("StridedSliceGrad", [5, 7], [4, 1], [0, 7], [-2, 3], normal(2, 2))
case("TensorStridedSliceUpdate", normal(5, 7), [4, 1], [0, 7], [-2, 3], normal(2, 2))
case("Pad", normal(2, 3), [[1, 0], [2, 3]])
case("PadV2", normal(2, 3), [[1, 0], [2, 3]], 1.5)
case("MirrorPad", normal(3, 4), [[1, 2], [2, 3]], mode="REFLECT")
case("MirrorPadGrad", normal(6, 9), [[1, 2], [2, 3]], mode="SYMMETRIC")
case("ReverseV2", normal(2, 3), [1])
case("Reverse", normal(2, 3), [True, False])
case("ReverseSequence", normal(2, 4), longs([2, 4]), seq_dim=1)
case("Roll", normal(3, 4), [1, -2], [0, 1])
case("SpaceToDepth", normal(1, 4, 4, 2), block_size=2)
case("DepthToSpace", normal(1, 2, 2, 4), block_size=2)
case("SpaceToBatch", normal(1, 3, 4, 1), [[1, 0], [0, 2]], block_size=2)
case("BatchToSpace", normal(4, 2, 2, 1), [[1, 0], [0, 2]], block_size=2)
case("SpaceToBatchND", normal(1, 5, 2), [3], [[1, 0]])
case("BatchToSpaceND", normal(3, 2, 2), [3], [[1, 0]])
case("DiagPart MatrixDiagPart", normal(3, 3))
case("MatrixDiagV2 MatrixDiagV3", normal(2, 3), 1, -1, -1, 0.0)
case("MatrixDiagPartV2 MatrixDiagPartV3", normal(3, 4), [-1, 1], 0.0)
case("MatrixSetDiag", normal(3, 4), normal(3))
case("MatrixSetDiagV2 MatrixSetDiagV3", normal(3, 4), normal(2), -1)
case("MatrixBandPart", normal(4, 4), 1, 0)

ROWS, SORTED = [[2], [0], [2], [1]], [0, 0, 0, 2, 2, 3]
case("Gather", normal(4, 2), [[3, 0], [3, 3]])
case("GatherV2", normal(2, 4, 3), [[3, 0], [3, 3]], 1)
case("GatherV2", normal(2, 3, 4), [[3, 0], [3, 3]], 2, batch_dims=1)
case("GatherNd", normal(3, 4, 2), [[0, 1], [2, 3], [0, 1]])
case("ScatterNd", ROWS, normal(4, 2), [3, 2])
case("TensorScatterAdd TensorScatterSub TensorScatterUpdate ScatterNdNonAliasingAdd", normal(4, 2), ROWS, normal(4, 2))
case("TensorScatterMax TensorScatterMin", tied(4, 3), ROWS, tied(4, 3))
case("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd", tied(6, 4), SORTED)
case("UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin", tied(6, 4), [2, 0, -1, 2, 2, 0], 4)
case("UnsortedSegmentProd", tied(6, 4), [2, 0, 1, 2, 2, 0], 4)
for _kind in ("Sum", "Mean", "SqrtN"):
    case(f"SparseSegment{_kind}", normal(4, 2), [3, 1, 3, 0, 2, 2], SORTED)
    case(f"SparseSegment{_kind}WithNumSegments", normal(4, 2), [3, 1, 3, 0, 2, 2], SORTED, 5)
case("DynamicPartition", normal(5, 2), [1, 0, 2, 1, 1], num_partitions=3)
case("DynamicStitch ParallelDynamicStitch", [[2, 0], [1, 3]], [normal(2, 2), normal(2, 2)])

IMAGE, VOLUME = normal(2, 6, 7, 4), normal(1, 4, 5, 4, 2)
ONES, TWOS, THREES = [1, 1, 1, 1], [1, 2, 2, 1], [1, 3, 3, 1]
case("BiasAdd BiasAddV1", IMAGE, normal(4))
case("BiasAddGrad", IMAGE)
for _padding in ("SAME", "VALID"):
    case("Conv2D DepthwiseConv2dNative", IMAGE, normal(3, 2, 4, 2), strides=TWOS, padding=_padding)
    case("MaxPool AvgPool", tied(2, 6, 7, 3), ksize=THREES, strides=TWOS, padding=_padding)
    case("MaxPool", tied(2, 7, 7, 3), ksize=[1, 2, 1, 1], strides=THREES, padding=_padding)
    case("MaxPool3D AvgPool3D", tied(1, 4, 5, 4, 2), ksize=[1, 2, 3, 2, 1], strides=[1, 2, 1, 2, 1], padding=_padding)
case("Conv2D", IMAGE, normal(2, 3, 4, 3), strides=ONES, padding="EXPLICIT", explicit_paddings=[0, 0, 1, 2, 3, 0, 0, 0])
case("Conv3D", VOLUME, normal(2, 3, 2, 2, 3), strides=[1, 2, 1, 2, 1], padding="SAME")
_SMALL = {"strides": TWOS, "padding": "SAME"}
case("Conv2DBackpropInput", IMAGE.shape, normal(3, 3, 4, 2), normal(2, 3, 4, 2), **_SMALL)
case("Conv2DBackpropFilter", IMAGE, [3, 3, 4, 2], normal(2, 3, 4, 2), **_SMALL)
case("DepthwiseConv2dNativeBackpropInput", IMAGE.shape, normal(3, 3, 4, 2), normal(2, 3, 4, 8), **_SMALL)
case("DepthwiseConv2dNativeBackpropFilter", IMAGE, [3, 3, 4, 2], normal(2, 3, 4, 8), **_SMALL)
_CUBIC = {"strides": [1, 2, 2, 2, 1], "padding": "SAME"}
case("Conv3DBackpropInputV2", VOLUME.shape, normal(2, 2, 2, 2, 3), normal(1, 2, 3, 2, 3), **_CUBIC)
case("Conv3DBackpropFilterV2", VOLUME, [2, 2, 2, 2, 3], normal(1, 2, 3, 2, 3), **_CUBIC)
case("MaxPool", tied(1, 8, 7, 2), ksize=[1, 6, 6, 1], strides=ONES, padding="VALID")
case("MaxPoolV2", tied(2, 6, 7, 3), TWOS, TWOS, padding="SAME")
case("MaxPoolWithArgmax", tied(2, 6, 7, 3), ksize=THREES, **_SMALL)
case("AvgPoolGrad", IMAGE.shape, normal(2, 3, 4, 4), ksize=THREES, **_SMALL)
case("AvgPool3DGrad", VOLUME.shape, normal(1, 2, 3, 2, 2), ksize=[1, 2, 2, 2, 1], **_CUBIC)
case("Dilation2D", tied(1, 5, 5, 2), tied(2, 2, 2), rates=ONES, **_SMALL)
case("ExtractImagePatches", IMAGE, ksizes=THREES, rates=ONES, **_SMALL)
case("ExtractVolumePatches", VOLUME, ksizes=[1, 2, 3, 2, 1], **_CUBIC)
case("LRN", IMAGE, depth_radius=1)
for _training in (False, True):
    _moments = ([], []) if _training else (normal(4), uniform(1, 2, 4))
    case(
        "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
        IMAGE,
        normal(4),
        normal(4),
        *_moments,
        is_training=_training,
    )
case("SoftmaxCrossEntropyWithLogits", normal(3, 4), uniform(0, 1, 3, 4))
case("SparseSoftmaxCrossEntropyWithLogits", normal(3, 4), [3, 0, 1])
case("CTCLoss", normal(5, 2, 4), longs([[0, 0], [0, 1], [1, 0]]), [0, 2, 1], [5, 4])

LEVELS = floats(-3, -1, -0.4, 0, 0.3, 2, 2.5)
case("FakeQuantWithMinMaxArgs", LEVELS, min=-1.0, max=2.0)
case("FakeQuantWithMinMaxVars", LEVELS, scalar(-1), scalar(2))
case("FakeQuantWithMinMaxVarsPerChannel", 2 * normal(8, 2), floats(-1, -2), floats(2, 1))
case("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", LEVELS, scalar(-1), scalar(2), range_given=True)
case("QuantizeAndDequantizeV3", LEVELS, scalar(-1), scalar(2), 8)

PICTURE = uniform(0, 1, 2, 4, 5, 3)
case("ResizeBilinear ResizeNearestNeighbor ResizeBicubic", PICTURE, [7, 3], half_pixel_centers=True)
case("ScaleAndTranslate", PICTURE, [6, 4], [1.5, 0.8], [0.5, 0.0])
case("CropAndResize", PICTURE, floats([0.1, 0.2, 0.8, 0.9], [-0.2, 0.3, 0.7, 0.6]), [1, 0], [3, 2])
case("RGBToHSV", PICTURE)
case("AdjustContrastv2", PICTURE, scalar(1.5))
case("ImageProjectiveTransformV2", PICTURE, [[1.0, 0, 1, 0, 1, -1, 0, 0]], [4, 5], interpolation="BILINEAR")
case("ImageProjectiveTransformV3", PICTURE, [[1.0, 0, 1, 0, 1, -1, 0, 0]], [4, 5], 0.0, interpolation="NEAREST")
case("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", normal(2, 3, 4, dtype=np.complex64))
case("RFFT", normal(2, 6), [6])
case("RFFT2D", normal(4, 5), [4, 5])
case("IRFFT", normal(2, 4, dtype=np.complex64), [6])

SQUARE = np.tanh(normal(2, 3, 3)) + 4 * np.eye(3, dtype=np.float32)  # a dominant diagonal keeps it well conditioned
DEFINITE = SQUARE @ SQUARE.mT
case("MatrixInverse MatrixDeterminant LogMatrixDeterminant Qr", SQUARE)
case("MatrixInverse", SQUARE, adjoint=True)
case("Cholesky SelfAdjointEigV2", DEFINITE)
case("MatrixSolve MatrixTriangularSolve", SQUARE, normal(2, 3, 2))
case("MatrixSolve", SQUARE, normal(2, 3, 2), adjoint=True)
case("MatrixTriangularSolve", SQUARE, normal(3, 2), lower=False, adjoint=True)
case("BandedTriangularSolve", uniform(1, 2, 2, 4), normal(4, 2))
case("TridiagonalSolve", uniform(0, 1, 3, 4) + floats([0], [3], [0]), normal(4, 2))
case("TridiagonalMatMul", normal(1, 4), normal(1, 4), normal(1, 4), normal(4, 2))
for _shape in ((4, 3), (3, 4)):
    case("Qr Svd", normal(*_shape))
    case("Svd", normal(*_shape), compute_uv=False)
    case("MatrixSolveLs", normal(*_shape), normal(_shape[0], 2), np.float64(0.5))

PLACES, DENSE_SHAPE = longs([[0, 1], [0, 3], [2, 0]]), longs([3, 4])
SPARSE = PLACES, normal(3), DENSE_SHAPE
OTHER = longs([[0, 3], [1, 1]]), normal(2), DENSE_SHAPE
case("SparseToDense", PLACES, DENSE_SHAPE, normal(3), normal())
case("SparseTensorDenseAdd SparseDenseCwiseMul SparseDenseCwiseDiv", *SPARSE, normal(3, 4))
case("SparseTensorDenseMatMul", *SPARSE, normal(4, 2))
case("SparseFillEmptyRows", *SPARSE, normal())
case("SparseReorder", PLACES[::-1], normal(3), DENSE_SHAPE)
case("SparseSlice", *SPARSE, longs([0, 1]), longs([3, 3]))
case("SparseReduceSum", *SPARSE, [1])
case("SparseAdd", *SPARSE, *OTHER, 0.0)
case("RaggedFillEmptyRows", longs([0, 0, 2]), normal(3), np.int64(4), normal())
case("RaggedTensorToSparse", [longs([0, 2, 2, 3])], normal(3, 2))
case("RaggedGather", [longs([0, 2, 2, 3])], normal(3, 2), [2, 0, 0], OUTPUT_RAGGED_RANK=1)
case("RaggedTensorToTensor", longs(-1), normal(3), normal(), [longs([0, 2, 2, 3])], row_partition_types=["ROW_SPLITS"])

case("ArgMax ArgMin", normal(2, 3), 1)
case("Print", normal(2), [[1]], first_n=0)
case("IRFFT2D", normal(4, 3, dtype=np.complex64), [4, 4])
case("IsotonicRegression", normal(3, 7))
case("IsotonicRegression", normal(2, 5, dtype=np.float64), output_dtype=np.float64)
case("ReadVariableOp", normal(3), dtype=np.float32)
case("ResourceGather", normal(4, 2), [[3, 0], [3, 3]], dtype=np.float32)
case("ResourceGatherNd", normal(3, 4), [[0, 1], [2, 3], [0, 1]], dtype=np.float32)
case("SparseSoftmax", *SPARSE)
for _overlapping in (False, True):
    _regions = {"pooling_ratio": [1, 1.5, 2.3, 1], "deterministic": True, "seed": 3, "overlapping": _overlapping}
    case("FractionalMaxPool FractionalAvgPool", tied(2, 7, 8, 2), **_regions)
case("MatrixSquareRoot", SQUARE)
for _peephole in (False, True):
    _weights = normal(5, 8), normal(2), normal(2), normal(2), normal(8)
    _states = np.int64(3), normal(3, 2, 3), normal(2, 2), normal(2, 2)
    case("BlockLSTM", *_states, *_weights, use_peephole=_peephole, cell_clip=-1.0)
    # TensorFlow's gradient of this version takes the gates in the other one's order.
    smooth_case("BlockLSTMV2", _states[0], *map(np.float64, (*_states[1:], *_weights)), use_peephole=_peephole)

WIDE_SQUARE, COMPLEX = SQUARE.astype(np.float64), normal(3, 3, dtype=np.complex128) + 4 * np.eye(3)
WIDE_SPARSE, WIDE_OTHER = (
    (places, normal(len(places), dtype=np.float64), shape) for places, _, shape in (SPARSE, OTHER)
)
for _matrices in (WIDE_SQUARE, COMPLEX):
    smooth_case("Eig", _matrices, Tout=np.complex128)
    smooth_case("MatrixSquareRoot MatrixLogarithm", _matrices)
smooth_case("Eig", WIDE_SQUARE, Tout=np.complex128, compute_v=False)
smooth_case("MatrixSquareRoot MatrixLogarithm", np.eye(3))
smooth_case("MatrixExponential", WIDE_SQUARE / 4)
smooth_case("SparseSparseMaximum SparseSparseMinimum", *WIDE_SPARSE, *WIDE_OTHER)
smooth_case("SparseSparseMaximum SparseSparseMinimum", *WIDE_OTHER, *WIDE_SPARSE)
smooth_case("SparseSoftmax", PLACES[[2, 0, 1]], *WIDE_SPARSE[1:])
smooth_case("SparseDenseCwiseAdd", *WIDE_SPARSE, normal(4, dtype=np.float64))
smooth_case("AccumulateNV2", list(normal(2, 3, dtype=np.float64)), shape=[3])
smooth_case("QuantizeAndDequantizeV4Grad", *normal(2, 9, dtype=np.float64), -1.0, 0.5)
smooth_case("TopK", normal(2, 5, dtype=np.float64), k=2)
smooth_case("CrossReplicaSum", normal(3, dtype=np.float64), [[0]])
smooth_case(
    "BatchNormWithGlobalNormalization",
    normal(1, 2, 2, 3, dtype=np.float64),
    *np.exp(normal(4, 3, dtype=np.float64)),
    variance_epsilon=0.1,
    scale_after_normalization=True,
)
