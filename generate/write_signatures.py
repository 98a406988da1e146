"""Write ops/core/signatures.json from the op registry of the installed TensorFlow.

python generate/write_signatures.py
"""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any

from tensorkiln.ir.dtypes import BY_NUMBER, NAMES

TABLE = Path(__file__).parents[1] / "src" / "tensorkiln" / "ops" / "core" / "signatures.json"
# Ops of other hardware and of training infrastructure, which no served model holds.
LEFT_OUT = re.compile(r"TPU|^XlaSparse|BoostedTrees(?!Bucketize)|CollectivePermute|^Experimental|Nccl|Sdca")
# The table has the ops of `tf.raw_ops`, and these that graphs hold too. The rest of the registry serves its own tests.
UNLISTED = """
    AudioMicrofrontend CopyToMesh HostConst QuantizedConcatV2 Relayout RelayoutLike StochasticCastToInt
    ExperimentalDatasetCardinality ExperimentalMapAndBatchDataset ExperimentalMaxIntraOpParallelismDataset
    ExperimentalPrivateThreadPoolDataset ExperimentalScanDataset ExperimentalTakeWhileDataset ExperimentalUnbatchDataset
    XlaAllReduce XlaBroadcastHelper XlaCallModule XlaConv XlaConvV2 XlaCustomCall XlaCustomCallV2 XlaDequantize XlaDot
    XlaDotV2 XlaDynamicSlice XlaDynamicUpdateSlice XlaEinsum XlaGather XlaIf XlaKeyValueSort XlaOptimizationBarrier
    XlaPad XlaRecv XlaReduce XlaReducePrecision XlaReduceScatter XlaReduceWindow XlaRemoveDynamicDimensionSize
    XlaReplicaId XlaRngBitGenerator XlaScatter XlaSelectAndScatter XlaSelfAdjointEig XlaSend XlaSetBound
    XlaSetDynamicDimensionSize XlaSharding XlaSort XlaSpmdFullToShardShape XlaSpmdShardToFullShape XlaSvd
    XlaVariadicReduce XlaVariadicReduceV2 XlaVariadicSort XlaWhile
    _FusedBatchNormEx _FusedConv2D _FusedConv3D _FusedDepthwiseConv2dNative _FusedMatMul _UnaryOpsComposition
""".split()  # noqa: SIM905


def type_name(number: int) -> str:
    return NAMES[BY_NUMBER[number]] if number in BY_NUMBER else "unsupported"


def argument(arg: Any) -> str:
    """`name: T`, `name: N*T` for N of one type, `name: *Ts` for a list of types, and `&` before a reference's type."""
    kind = f"*{arg.type_list_attr}" if arg.type_list_attr else arg.type_attr or type_name(arg.type)
    return f"{arg.name}: {arg.number_attr + '*' if arg.number_attr else ''}{'&' * arg.is_ref}{kind}"


def default(kind: str, value: Any) -> Any:
    import tensorflow as tf

    readers: dict[str, tuple[str, Any]] = {
        "string": ("s", bytes.decode),
        "int": ("i", int),
        "float": ("f", lambda number: number if math.isfinite(number) else str(number)),
        "bool": ("b", bool),
        "type": ("type", type_name),
        "shape": ("shape", lambda shape: None if shape.unknown_rank else [dim.size for dim in shape.dim]),
        "func": ("func", lambda function: function.name),
        "tensor": ("tensor", lambda tensor: [type_name(tensor.dtype), tf.make_ndarray(tensor).tolist()]),
    }
    field, read = readers[kind.removeprefix("list(").removesuffix(")")]
    return list(map(read, getattr(value.list, field))) if kind.startswith("list") else read(getattr(value, field))


def excludes_bool(attr: Any) -> bool:
    allowed = list(map(type_name, attr.allowed_values.list.type))
    return bool(allowed) and "bool" not in allowed


def describe(op: Any) -> dict[str, Any]:
    entry = {
        "inputs": list(map(argument, op.input_arg)),
        "outputs": list(map(argument, op.output_arg)),
        "attrs": {attr.name: attr.type for attr in op.attr},
        "defaults": {a.name: default(a.type, a.default_value) for a in op.attr if a.HasField("default_value")},
        "stateful": op.is_stateful,
        "numeric": [attr.name for attr in op.attr if attr.type == "type" and excludes_bool(attr)],
    }
    return {key: value for key, value in entry.items() if value}


def table() -> str:
    import tensorflow as tf
    from tensorflow.python.framework.op_def_registry import get

    listed = [name for name in dir(tf.raw_ops) if name[0].isupper() and not LEFT_OUT.search(name)]
    rows = [f"{json.dumps(name)}: {json.dumps(describe(get(name)))}" for name in sorted([*listed, *UNLISTED])]
    return "{\n" + ",\n".join(rows) + "\n}\n"


if __name__ == "__main__":
    TABLE.write_text(table())
