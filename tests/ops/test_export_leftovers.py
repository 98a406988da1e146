"""Ops that exports keep from TPUs, estimators and distribution strategies."""

import numpy as np
import pytest
import tensorflow as tf
from oracle import assert_matches_tensorflow, build_graph
from single_ops import normal

import tensorkiln as tk

raw, X = tf.raw_ops, normal(4, 3)


@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ((3, 40), {"k": 5}),
        ((40, 3), {"k": 2, "reduction_dimension": 0, "is_max_k": False}),
        ((2, 1500), {"k": 10, "aggregate_to_topk": False}),
        ((2, 300), {"k": 1, "aggregate_to_topk": False}),
        ((5000,), {"k": 3, "aggregate_to_topk": False, "reduction_input_size_override": 9000}),
    ],
    ids=str,
)
def test_approx_top_k(shape, attrs):
    function = tf.function(lambda x: raw.ApproxTopK(input=x, **attrs), jit_compile=True)
    assert_matches_tensorflow(function, normal(*shape), require_native=True, shapes="fixed", symbolic=True)


def test_boosted_trees_bucketize():
    """TensorFlow no longer has the kernel that its estimators used."""
    values, edges = np.float32([-5, 1, 1.5, 2, 4, 99]), np.float32([1, 2, 4])
    built = build_graph(
        lambda x, e: raw.BoostedTreesBucketize(float_values=[x, x], bucket_boundaries=[e, e[:0]]), values, edges
    )
    for way in ({"evaluated": True}, {"symbolic": True, "require_native": True}):
        assert [x.tolist() for x in built.run_in_tensorkiln(**way)] == [[0, 0, 1, 1, 2, 2], [0] * 6]


def group(instance, size=1):
    return {"group_size": size, "group_key": 7, "instance_key": instance}


def test_collectives_in_a_group_of_one():
    def function(x):
        token = tf.compat.v1.Variable(0.0, use_resource=True).handle
        communicator = raw.CollectiveInitializeCommunicator(group_key=8, rank=0, group_size=1)
        return [
            raw.CollectiveReduce(input=x, **group(1), merge_op="Add", final_op="Div", subdiv_offsets=[0]),
            raw.CollectiveGather(input=x, **group(2), shape=[4, 3]),
            raw.CollectiveBcastSend(input=x, **group(3), shape=[4, 3]),
            raw.CollectiveReduceV2(input=x, **group(4), ordering_token=[token], merge_op="Max", final_op="Id"),
            raw.CollectiveGatherV2(input=x, **group(5), ordering_token=[]),
            raw.CollectiveBcastSendV2(input=x, **group(6)),
            raw.CollectiveAllToAllV2(input=x[:1], **group(7), ordering_token=[]),
            raw.CollectiveReduceV3(
                input=x, communicator=communicator, group_assignment=tf.zeros([0], "int32"), reduction="Add"
            ),
            raw.CollectiveAssignGroupV2(group_assignment=[[1], [0]], device_index=0, base_key=10),
        ]

    assert_matches_tensorflow(function, X, require_native=True)


def test_a_larger_group_is_refused():
    built = build_graph(lambda x: raw.CollectiveGatherV2(input=x, **group(1, size=2), ordering_token=[]), X)
    with pytest.raises(tk.errors.UnimplementedError, match="its group has 2 members"):
        built.run_in_tensorkiln()
