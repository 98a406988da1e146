"""Loading a model, and calling it with arrays.

`opening.py` has `load`, and the one function that builds a model from its files and its `LoadOptions`. Behind a `Model`
is a `Loader`, which reads the files only when the cache cannot answer, from a `Snapshot` of them. A `Signature` and
`Model.run` both turn a call into a `GraphEntry`, which converts the inputs (`inputs.py`) and runs the code.

Commands, exports and batch jobs start from a `Call`: the signature, feeds, fetches, constants and shapes that a user
chose, resolved once. Tensors and traces live in `eager`, which this package reaches only through `bridge.py`.
"""
