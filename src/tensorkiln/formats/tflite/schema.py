"""The facts of TFLite's FlatBuffers schema that we use. A test compares them with LiteRT's."""

from __future__ import annotations

IDENTIFIER, VERSION = b"TFL3", 3
LAST_SHORT_CODE = 127  # an operator's code once had to fit in a byte, and this stands for all that do not

SAME, VALID = 0, 1
FUSED_ACTIVATION = "fused_activation_function"  # the option that takes one of these:
ACTIVATIONS = {"RELU": 1, "RELU6": 3}
MIRROR_MODES = {"REFLECT": 0, "SYMMETRIC": 1}
TENSOR_TYPES = {
    "float32": 0,
    "float16": 1,
    "int32": 2,
    "uint8": 3,
    "int64": 4,
    "bool": 6,
    "int16": 7,
    "int8": 9,
    "float64": 10,
    "resource": 13,
    "uint32": 15,
    "uint16": 16,
    "bfloat16": 18,
}

# A table's fields in the order of their slots, as `name:type`. `_` is a slot that we leave empty.
_FUSED = f"{FUSED_ACTIVATION}:i8"
_STRIDED = "padding:i8 stride_w:i32 stride_h:i32"
_DILATED = "dilation_w_factor:i32 dilation_h_factor:i32"
TABLES = {
    "Model": "version:u32 operator_codes:[OperatorCode] subgraphs:[SubGraph] description:string buffers:[Buffer] _ _ "
    "signature_defs:[SignatureDef]",
    "OperatorCode": "deprecated_builtin_code:i8 _ version:i32 builtin_code:i32",
    "SubGraph": "tensors:[Tensor] inputs:[i32] outputs:[i32] operators:[Operator] name:string",
    "Tensor": "shape:[i32] type:i8 buffer:u32 name:string quantization:QuantizationParameters _ _ "
    "shape_signature:[i32] has_rank:bool",
    "QuantizationParameters": "_ _ scale:[f32] zero_point:[i64] _ _ quantized_dimension:i32",
    "Operator": "opcode_index:u32 inputs:[i32] outputs:[i32] builtin_options_type:u8 builtin_options:union",
    "Buffer": "data:bytes",
    "SignatureDef": "inputs:[TensorMap] outputs:[TensorMap] signature_key:string _ subgraph_index:u32",
    "TensorMap": "name:string tensor_index:u32",
}

# The tables of options, each with its number in their union.
OPTIONS = {
    "Add": (11, _FUSED),
    "ArgMax": (40, "output_type:i8"),
    "ArgMin": (57, "output_type:i8"),
    "BatchMatMul": (101, "adj_x:bool adj_y:bool"),
    "CallOnce": (103, "init_subgraph_index:i32"),
    "Concatenation": (10, "axis:i32"),
    "Conv2D": (1, f"{_STRIDED} {_FUSED} {_DILATED}"),
    "Conv3D": (106, f"padding:i8 stride_d:i32 stride_w:i32 stride_h:i32 {_FUSED} dilation_d_factor:i32 {_DILATED}"),
    "Cumsum": (102, ""),
    "DepthToSpace": (94, "block_size:i32"),
    "DepthwiseConv2D": (2, f"{_STRIDED} depth_multiplier:i32 {_FUSED} {_DILATED}"),
    "Div": (29, ""),
    "FullyConnected": (8, _FUSED),
    "Gather": (23, "axis:i32 batch_dims:i32"),
    "Gelu": (116, ""),
    "If": (92, "then_subgraph_index:i32 else_subgraph_index:i32"),
    "LeakyRelu": (75, "alpha:f32"),
    "LocalResponseNormalization": (13, "radius:i32 bias:f32 alpha:f32 beta:f32"),
    "MirrorPad": (77, "mode:i8"),
    "Mul": (21, _FUSED),
    "Pool2D": (5, f"{_STRIDED} filter_width:i32 filter_height:i32 {_FUSED}"),
    "Random": (114, "seed:i64 seed2:i64"),
    "Reducer": (27, "keep_dims:bool"),
    "ResizeBilinear": (15, "_ _ align_corners:bool half_pixel_centers:bool"),
    "ResizeNearestNeighbor": (74, "align_corners:bool half_pixel_centers:bool"),
    "Shape": (55, "out_type:i8"),
    "Softmax": (9, "beta:f32"),
    "SpaceToDepth": (19, "block_size:i32"),
    "StridedSlice": (32, "begin_mask:i32 end_mask:i32"),
    "Sub": (28, _FUSED),
    "TransposeConv": (49, f"{_STRIDED} {_FUSED}"),
    "Unique": (80, "idx_out_type:i8"),
    "VarHandle": (111, "container:string shared_name:string"),
    "While": (93, "cond_subgraph_index:i32 body_subgraph_index:i32"),
}

# Each builtin as `NAME=code`, and `/Options` if it has any.
_BUILTINS = """
    ABS=101 ADD=0/Add ARG_MAX=56/ArgMax ARG_MIN=79/ArgMin ASSIGN_VARIABLE=144 ATAN2=156 AVERAGE_POOL_2D=1/Pool2D
    BATCH_MATMUL=126/BatchMatMul BATCH_TO_SPACE_ND=37 BITCAST=159 BITWISE_XOR=160 BROADCAST_TO=130
    CALL_ONCE=129/CallOnce CAST=53 CEIL=104 CONCATENATION=2/Concatenation CONV_2D=3/Conv2D CONV_3D=132/Conv3D COS=108
    CUMSUM=128/Cumsum DEPTH_TO_SPACE=5/DepthToSpace DEPTHWISE_CONV_2D=4/DepthwiseConv2D DEQUANTIZE=6 DIV=42/Div
    DYNAMIC_UPDATE_SLICE=151 ELU=111 EQUAL=71 EXP=47 FLOOR=8 FLOOR_DIV=90 FLOOR_MOD=95 FULLY_CONNECTED=9/FullyConnected
    GATHER=36/Gather GELU=150/Gelu IF=118/If LEAKY_RELU=98/LeakyRelu LESS=58 LESS_EQUAL=63
    LOCAL_RESPONSE_NORMALIZATION=13/LocalResponseNormalization LOG=73 LOG_SOFTMAX=50 LOGICAL_AND=86 LOGICAL_NOT=87
    LOGICAL_OR=84 LOGISTIC=14 MAX_POOL_2D=17/Pool2D MAXIMUM=55 MEAN=40/Reducer MINIMUM=57 MIRROR_PAD=100/MirrorPad
    MUL=18/Mul NEG=59 NOT_EQUAL=72 PAD=34 PADV2=60 POW=78 QUANTIZE=114 RANGE=96 READ_VARIABLE=143
    RANDOM_STANDARD_NORMAL=146/Random RANDOM_UNIFORM=148/Random
    REDUCE_ALL=140/Reducer REDUCE_ANY=91/Reducer REDUCE_MAX=82/Reducer REDUCE_MIN=89/Reducer REDUCE_PROD=81/Reducer
    RELU=19 RELU6=21 RESHAPE=22 RESIZE_BILINEAR=23/ResizeBilinear
    RESIZE_NEAREST_NEIGHBOR=97/ResizeNearestNeighbor ROUND=116 RSQRT=76 SCATTER_ND=122 SELECT_V2=123 SHAPE=77/Shape
    SIN=66 SLICE=65 SOFTMAX=25/Softmax SPACE_TO_BATCH_ND=38 SPACE_TO_DEPTH=26/SpaceToDepth SQRT=75
    SQUARED_DIFFERENCE=99 STRIDED_SLICE=45/StridedSlice SUB=41/Sub SUM=74/Reducer TANH=28 TOPK_V2=48 TRANSPOSE=39
    TRANSPOSE_CONV=67/TransposeConv UNSORTED_SEGMENT_MAX=154 UNSORTED_SEGMENT_MIN=157 UNSORTED_SEGMENT_PROD=153
    UNIQUE=103/Unique VAR_HANDLE=142/VarHandle WHERE=109 WHILE=119/While
"""
_ENTRIES = [entry.replace("=", "/").split("/") for entry in _BUILTINS.split()]
CODES = {name: int(code) for name, code, *_ in _ENTRIES}
OPTIONS_OF = {name: options[0] for name, _, *options in _ENTRIES if options}


def fields(table: str) -> dict[str, tuple[int, str]]:
    """The slot and the type of each field of a table, or of a table of options."""
    entries = (TABLES[table] if table in TABLES else OPTIONS[table][1]).split()
    return {entry.split(":")[0]: (slot, entry.split(":")[1]) for slot, entry in enumerate(entries) if entry != "_"}
