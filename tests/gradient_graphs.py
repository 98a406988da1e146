"""TensorFlow graphs for the differentiable ops that make sense only beside others. Each is a function of one tensor."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from gradient_cases import normal, tied
from tensorflow.compiler.tf2xla.ops import gen_xla_ops as xla_ops

raw = tf.raw_ops
GRAPHS = {}
ROWS = normal(4, 3)
FORM = {"element_shape": [3], "element_dtype": tf.float32}


class Graph(NamedTuple):
    """`ops` are those that it is the case for. Some exist only in graphs of an old `producer` version.

    A `twin` computes the same with other ops, where TensorFlow cannot run the gradient of these.
    """

    ops: set
    function: Callable
    x: np.ndarray
    producer: int | None
    twin: Callable | None


def graph(ops, x=ROWS, producer=None, twin=None):
    def register(function):
        GRAPHS[ops.split()[0]] = Graph(set(ops.split()), function, x, producer, twin)
        return function

    return register


def flow(x, effect):
    """An effect chooses the stateful ops."""

    def wave(y):
        with tf.control_dependencies(effect()):
            return tf.sin(y * x)

    y = tf.cond(x[0, 0] < 9, lambda: wave(x), lambda: -x)
    y = tf.switch_case(tf.cast(x[0, 0] < 9, tf.int32), [lambda: y, lambda: wave(y)])
    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, wave(y)), (0, y))[1]


graph("StatelessIf StatelessCase StatelessWhile")(lambda x: flow(x, list))
graph("If Case While")(lambda x: flow(x, lambda: [raw.Assert(condition=True, data=[0])]))
graph("RefIdentity")(lambda x: x * raw.RefIdentity(input=tf.compat.v1.Variable(2.0, use_resource=False)._variable))
graph("QuantizeAndDequantize", producer=21)(lambda x: raw.QuantizeAndDequantize(input=x))


@graph("XlaEinsum XlaSharding XlaSpmdFullToShardShape XlaSpmdShardToFullShape", twin=lambda x: x @ tf.transpose(x))
def xla_product(x):
    shard = xla_ops.xla_spmd_full_to_shard_shape(xla_ops.xla_sharding(x), "")
    return xla_ops.xla_einsum(xla_ops.xla_spmd_shard_to_full_shape(shard, "", [4, 3]), x, "ab,cb->ac")


@graph("OptionalFromValue OptionalGetValue")
def optionals(x):
    optional = raw.OptionalFromValue(components=[x * x, x[0]])
    return raw.OptionalGetValue(optional=optional, output_types=[tf.float32] * 2, output_shapes=[[4, 3], [3]])


@graph("TensorListFromTensor TensorListGetItem TensorListSetItem TensorListPushBack TensorListPopBack TensorListStack")
def list_items(x):
    items = raw.TensorListFromTensor(tensor=x, element_shape=[3])
    items, last = raw.TensorListPopBack(input_handle=items, **FORM)
    first = raw.TensorListGetItem(input_handle=items, index=0, **FORM)
    items = raw.TensorListSetItem(input_handle=items, index=1, item=first * last)
    return raw.TensorListStack(input_handle=raw.TensorListPushBack(input_handle=items, tensor=last * last), **FORM)


@graph("TensorListScatter TensorListScatterV2 TensorListScatterIntoExistingList TensorListGather TensorListResize")
def list_scatters(x):
    whole = raw.TensorListScatter(tensor=x, indices=[2, 0, 3, 1], element_shape=[3])
    some = raw.TensorListScatterV2(tensor=x[:2] * x[2:], indices=[3, 1], element_shape=[3], num_elements=4)
    some = raw.TensorListScatterIntoExistingList(input_handle=some, tensor=x[2:], indices=[0, 1])
    cut = raw.TensorListStack(input_handle=raw.TensorListResize(input_handle=whole, size=3), **FORM)
    return cut, raw.TensorListGather(input_handle=some, indices=[3, 1, 0], **FORM)


@graph("TensorListSplit TensorListConcat TensorListConcatV2")
def list_pieces(x):
    first, second = (raw.TensorListSplit(tensor=y, element_shape=[-1, 3], lengths=[1, 3]) for y in (x, x * x))
    form = {"element_dtype": tf.float32, "element_shape": [-1, 3], "leading_dims": []}
    joined = raw.TensorListConcat(input_handle=first, element_dtype=tf.float32, element_shape=[None, 3])
    return joined.tensor, raw.TensorListConcatV2(input_handle=second, **form).tensor


def tensor_arrays(version, x):
    def op(name, **arguments):
        return getattr(raw, f"TensorArray{name}{version}")(**arguments)

    def new(size):
        made = op("", size=size, dtype=tf.float32, clear_after_read=False)
        return made if version == "V3" else (made, 0.0)

    rows, flow = new(5)
    flow = op("Scatter", handle=rows, indices=[2, 0, 3, 1], value=x, flow_in=flow)
    row = op("Read", handle=rows, index=2, flow_in=flow, dtype=tf.float32)
    flow = op("Write", handle=rows, index=4, value=row * row, flow_in=flow)
    gathered = op("Gather", handle=rows, indices=[4, 1, 0], flow_in=flow, dtype=tf.float32)
    pieces, flow = new(2)
    flow = op("Split", handle=pieces, value=x * x, lengths=[1, 3], flow_in=flow)
    return gathered, op("Concat", handle=pieces, flow_in=flow, dtype=tf.float32).value


for _version, _producer in (("V3", None), ("V2", 15), ("", 15)):
    _ops = " ".join(
        f"TensorArray{name}{_version}" for name in ("Read", "Write", "Gather", "Scatter", "Split", "Concat")
    )
    graph(_ops, producer=_producer, twin=functools.partial(tensor_arrays, "V3"))(
        functools.partial(tensor_arrays, _version)
    )


@graph("TensorMapInsert TensorMapLookup TensorMapErase")
def maps(x):
    entries = raw.EmptyTensorMap()
    for key, value in ((1, x), (2, x * x), (3, x[0]), (1, tf.sin(x))):
        entries = raw.TensorMapInsert(input_handle=entries, key=key, value=value)
    entries = raw.TensorMapErase(input_handle=entries, key=3, value_dtype=tf.float32)
    return [raw.TensorMapLookup(input_handle=entries, key=key, value_dtype=tf.float32) for key in (1, 2)]


@graph("RaggedTensorToVariant RaggedTensorFromVariant")
def ragged_variants(x):
    ragged = tf.RaggedTensor.from_row_lengths(x, [1, 0, 3])
    mapped = tf.map_fn(lambda row: row * tf.reduce_sum(row), ragged)
    whole = tf.RaggedTensor._from_variant(ragged._to_variant(), tf.float32, 1)
    return mapped.flat_values, whole.flat_values


def ctc_loss(op, labels, logits):
    places = [[0, 0], [0, 1], [1, 0]]
    return op(inputs=logits, labels_indices=places, labels_values=labels, sequence_length=[5, 4]).loss


# The second version has the blank first, and a kernel only for GPUs.
graph("CTCLossV2", normal(5, 2, 4), twin=lambda x: ctc_loss(raw.CTCLoss, [2, 1, 0], tf.roll(x, -1, 2)))(
    functools.partial(ctc_loss, raw.CTCLossV2, [3, 2, 1])
)


def pooling(ops, x):
    forward, backward, *twice = (getattr(raw, name) for name in ops.split())
    window = {"ksize": [1, *[2] * (x.shape.rank - 2), 1], "strides": [1, *[2] * (x.shape.rank - 2), 1]}
    y = forward(input=x, padding="SAME", **window)
    given = {"orig_input": x, "orig_output": y, "padding": "SAME", **window}
    return backward(grad=y * y + y, **given), [op(grad=tf.exp(x), **given) for op in twice]


for _names, _x in (
    ("MaxPool MaxPoolGrad MaxPoolGradGrad", tied(1, 4, 5, 2)),
    ("MaxPoolV2 MaxPoolGradV2", tied(1, 4, 5, 2)),
    ("MaxPool3D MaxPool3DGrad MaxPool3DGradGrad", tied(1, 2, 4, 3, 2)),
):
    graph(_names, _x)(functools.partial(pooling, _names))


def batch_norm(version, x):
    def gradients(is_training):
        scale, moments = x[0, 0, 0], ([], []) if is_training else ([0.5, 0.0], [1.0, 2.0])
        given = {"x": x, "scale": scale, "is_training": is_training}
        forward = getattr(raw, f"FusedBatchNorm{version}")
        y, _, _, *kept = forward(offset=scale * scale, mean=moments[0], variance=moments[1], **given)
        kept = kept if is_training else [*moments, *kept[2:]]
        reserved = {f"reserve_space_{at + 1}": each for at, each in enumerate(kept)}
        return getattr(raw, f"FusedBatchNormGrad{version}")(y_backprop=tf.sin(y), **reserved, **given)[:3]

    return gradients(True), gradients(False)


for _version in ("", "V2", "V3"):
    graph(f"FusedBatchNormGrad{_version}", normal(2, 2, 3, 2))(functools.partial(batch_norm, _version))


@graph("ApproxTopK", twin=lambda x: tf.math.top_k(x, 2).values)  # TensorFlow has a kernel only for XLA
def approximate_top(x):
    return raw.ApproxTopK(input=x, k=2)[0]
