"""Old versions and rare relatives of the ops that models use every day."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from host_kernels import agree, run_kernel
from oracle import assert_fails_like_tensorflow, assert_matches_tensorflow, assert_same, build_graph
from single_ops import normal
from tensorflow.core.framework import tensor_pb2

import tensorkiln as tk

raw, v1 = tf.raw_ops, tf.compat.v1


def load_edited(built, edit, folder, **options):
    graph = built.graph.as_graph_def()
    for node in graph.node:
        edit(node)
    (folder / "graph.pb").write_bytes(graph.SerializeToString())
    return tk.load(folder / "graph.pb", cache=False, **options)


def test_the_first_tensor_arrays(tmp_path):
    """TensorFlow no longer builds them, so they are made from the third version."""

    def function(x):
        source, target = (raw.TensorArrayV3(size=3, dtype=x.dtype).handle for _ in range(2))
        flow = raw.TensorArrayScatterV3(handle=source, indices=[0, 1, 2], value=x, flow_in=0.0)
        for at in range(3):
            row = raw.TensorArrayReadV3(handle=source, index=2 - at, flow_in=flow, dtype=x.dtype)
            flow = raw.TensorArrayWriteV3(handle=target, index=at, value=row * at, flow_in=flow)
        rows = raw.TensorArrayGatherV3(handle=target, indices=[0, 1, 2], flow_in=flow, dtype=x.dtype)
        return rows, raw.TensorArraySizeV3(handle=target, flow_in=flow)

    def to_first_version(node):
        node.op = node.op.removesuffix("V3").replace("Scatter", "Unpack").replace("Gather", "Pack")
        if node.op in ("TensorArrayUnpack", "TensorArrayPack"):
            del node.input[1]

    built = build_graph(function, normal(3, 2))
    model = load_edited(built, to_first_version, tmp_path, require_native=True)
    for got, want in zip(model.run(built.fetches, built.feeds), built.run_in_tensorflow(), strict=True):
        assert_same(got, want)


def test_the_first_stacks():
    def function(x):
        stack = raw.Stack(elem_type=x.dtype)
        with tf.control_dependencies([raw.StackPush(handle=stack, elem=x)]):
            pushed = raw.StackPush(handle=stack, elem=x * 2)
        with tf.control_dependencies([pushed]):
            top = raw.StackPop(handle=stack, elem_type=x.dtype)
        with tf.control_dependencies([top]):
            return top, raw.StackPop(handle=stack, elem_type=x.dtype)

    assert_matches_tensorflow(function, normal(3), require_native=True)


def test_a_list_that_was_folded_into_a_constant(tmp_path):
    def start():
        items = raw.TensorListReserve(element_shape=[-1], num_elements=3, element_dtype=tf.float32)
        return raw.TensorListSetItem(input_handle=items, index=1, item=[5.0, 6.0], name="start")

    def function(x):
        items = raw.TensorListSetItem(input_handle=start(), index=2, item=x)
        return raw.TensorListStack(input_handle=items, element_shape=[2], element_dtype=tf.float32)

    def run_with(**tensor):
        def fold(node):
            if node.name == "start":
                attrs = {"dtype": {"type": "DT_VARIANT"}, "value": {"tensor": {"dtype": "DT_VARIANT", **tensor}}}
                node.CopyFrom(v1.NodeDef(name="start", op="Const", attr=attrs))

        return load_edited(built, fold, tmp_path, require_native=True).run(built.fetches, built.feeds)

    built = build_graph(function, normal(2))
    content = tensor_pb2.TensorProto.FromString(tf.io.serialize_tensor(start()).numpy()).tensor_content
    variant = tensor_pb2.VariantTensorDataProto.FromString(content[1:])
    for tensor in ({"tensor_content": content}, {"variant_val": [variant]}):
        assert_same(*run_with(**tensor), *built.run_in_tensorflow())
    with pytest.raises(tk.errors.InvalidArgumentError, match=r"'start'.*damaged"):
        run_with(tensor_content=content[:-3])
    with pytest.raises(tk.errors.UnimplementedError, match="'start'"):
        run_with(variant_val=[{"type_name": "other"}])


@pytest.mark.parametrize("pool", [raw.FractionalMaxPool, raw.FractionalAvgPool], ids=["max", "average"])
def test_fractional_pools(pool):
    def function(x):
        options = itertools.product([[1, 1.44, 2.6, 1], [1, 2, 1.2, 1]], [False, True], [False, True])
        return [
            pool(value=x, pooling_ratio=ratio, pseudo_random=a, overlapping=b, deterministic=True, seed=7, seed2=-at)
            for at, (ratio, a, b) in enumerate(options)
        ]

    assert_matches_tensorflow(function, normal(2, 14, 19, 3), symbolic=True, require_native=True)
    built = build_graph(function, normal(1, 9, 8, 2, dtype=np.int32))
    for got, want in zip(built.run_in_tensorkiln(evaluated=True), built.run_in_tensorflow(), strict=True):
        assert_same(got, want)
    for ratio in ([1, 3, 1, 1], [2, 1, 1, 1]):
        assert_fails_like_tensorflow(
            lambda x, r=ratio: pool(value=x, pooling_ratio=r), normal(2, 2, 2, 1), symbolic=False
        )


def test_ctc_loss_with_the_blank_first():
    logits, labels, lengths = normal(6, 2, 4), np.int32([[1, 3, 3], [2, 1, 0]]), np.int32([6, 4])
    case = {"labels_indices": np.argwhere(labels), "labels_values": labels[labels > 0], "sequence_length": lengths}
    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(logits))
        losses = tf.nn.ctc_loss(labels, watched, [3, 2], lengths, blank_index=0)
    expected = losses, tape.gradient(losses, watched)
    for got, want in zip(run_kernel("CTCLossV2", inputs=logits, **case), expected, strict=True):
        assert_same(got, want.numpy(), 1e-4, 1e-5)


def test_summaries_as_values():
    assert agree("ScalarSummary", tags=["a", "b"], values=[0, 2])
    assert not agree("ScalarSummary", tags=["a"], values=1.0)
    for values in (np.float32([0, 0, -2.5, 1, 1, 1024]), np.float32([]), np.int32([[3]]), np.float32([np.nan])):
        agree("HistogramSummary", tag="h", values=values)
    metadata = v1.SummaryMetadata(display_name="name").SerializeToString()
    assert agree("TensorSummaryV2", tag="t", tensor=normal(2, 2), serialized_summary_metadata=metadata)
    parts = [
        raw.ScalarSummary(tags="a", values=1.0),
        raw.AudioSummaryV2(tag="b", tensor=tf.zeros([1, 2]), sample_rate=8.0),
    ]
    assert agree("MergeSummary", inputs=parts)
    assert not agree("MergeSummary", inputs=parts * 2)
    assert not agree("MergeSummary", inputs=[b"\xff"])


def test_a_model_that_logs_runs_and_writes_nothing(tmp_path):
    def function(x):
        writer = raw.SummaryWriter(shared_name="log")
        settings = {"logdir": str(tmp_path / "log"), "max_queue": 1, "flush_millis": 1, "filename_suffix": ""}
        with tf.control_dependencies([raw.CreateSummaryFileWriter(writer=writer, **settings)]):
            written = raw.WriteScalarSummary(writer=writer, step=tf.constant(0, tf.int64), tag="x", value=x)
        with tf.control_dependencies([written]):
            return x + 1

    assert build_graph(function, 1.0).run_in_tensorkiln() == [2]
    assert not list(tmp_path.iterdir())
