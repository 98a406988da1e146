"""A package that adds a device. With this folder on the path, it is as good as installed."""

import collections
from typing import NamedTuple

import numpy as np

from tensorkiln import errors
from tensorkiln.primitives.core import GuardFailed
from tensorkiln.primitives.replay import evaluate
from tensorkiln.runtime.devices import Device, NotOnDevice


class Handle(NamedTuple):
    """Not an array, so that nothing but the device can read it."""

    dtype: np.dtype
    shape: tuple
    content: bytes


class ToyDevice(Device):
    """Interprets primitives, all but `argsort`, and counts what it is asked to do."""

    def __init__(self, index):
        super().__init__("TOY", index)
        self.counts = collections.Counter()

    def allocate(self, dtype, shape):
        return _pack(np.zeros(shape, dtype))

    def copy_in(self, array):
        self.counts["copy_in"] += 1
        return _pack(array)

    def copy_out(self, handle):
        self.counts["copy_out"] += 1
        return _unpack(handle).copy()

    def compile(self, function, settings):
        if any(op.name == "argsort" for op in function.body.ops):
            raise NotOnDevice("a toy cannot sort")
        self.counts["compile"] += 1
        return function

    def execute(self, program, handles):
        self.counts["execute"] += 1
        try:
            return list(map(_pack, evaluate(program, *map(_unpack, handles))))
        except GuardFailed:
            return None

    def synchronize(self):
        self.counts["synchronize"] += 1


def _pack(array):
    return Handle(array.dtype, array.shape, array.tobytes())


def _unpack(handle):
    return np.frombuffer(handle.content, handle.dtype).reshape(handle.shape)


def find():
    return [ToyDevice(0), ToyDevice(1)]


def find_none():
    raise errors.NotFoundError("it is not plugged in")
