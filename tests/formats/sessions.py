"""Run a model through the importer, the graph passes and the NumPy evaluator, as a TensorFlow 1 session would."""

from pathlib import Path

import numpy as np

from tensorkiln import errors
from tensorkiln.formats.detect import ReadOptions, locate, read_model
from tensorkiln.ir.verifier import verify
from tensorkiln.ops.lowering import evaluate
from tensorkiln.passes.graph.pipeline import prepare_graph
from tensorkiln.primitives import constant


class Session:
    """It is also the variables and the host of what it runs."""

    def __init__(self, path, **options):
        self.source = read_model(locate(path), ReadOptions(**options))
        self._written, self._resources = {}, {}
        if initializer := self.source.import_initializer():
            evaluate(prepare_graph(initializer), [], self, self)

    def prepare(self, feeds, fetches, targets=()):
        imported = self.source.import_graph(list(feeds), fetches, targets)
        verify(imported)
        prepared = prepare_graph(imported)
        verify(prepared)
        return prepared

    def run(self, fetches, feeds=None, targets=()):
        feeds = feeds or {}
        function = self.prepare(feeds, fetches, targets)
        pairs = zip(feeds.values(), function.body.arguments, strict=True)
        return evaluate(function, [np.asarray(feed, argument.type.dtype) for feed, argument in pairs], self, self)

    def call(self, key, **inputs):
        signature = self.source.signatures[key]
        feeds = {signature.inputs[name].tensors[0]: value for name, value in inputs.items()}
        results = self.run([output.tensors[0] for output in signature.outputs.values()], feeds)
        return {name: result.tolist() for name, result in zip(signature.outputs, results, strict=True)}

    def is_initialized(self, name):
        return name in self._written or self.source.saved_value(name) is not None

    def read(self, name):
        if not self.is_initialized(name):
            raise errors.FailedPreconditionError(name)
        return self._written[name] if name in self._written else constant(self.source.saved_value(name))

    def write(self, name, value):
        self._written[name] = value

    def resource(self, key, create):
        if key not in self._resources:
            self._resources[key] = create()
        return self._resources[key]

    def read_file(self, path):
        return Path(path.decode()).read_bytes()


def open_graph(graph, folder):
    """`graph` is a TensorFlow graph or the text of a GraphDef."""
    path = folder / "graph.pb"
    path.write_bytes(graph.encode() if isinstance(graph, str) else graph.as_graph_def().SerializeToString())
    return Session(path)
