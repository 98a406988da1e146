"""Writes a `Call` of a model in a form that other programs run.

`saved_model.py` keeps TensorFlow's ops, for a SavedModel or a frozen graph. The other targets are compiled:
`requests.py` and `exported_call.py` make the call a pure function over primitives, which `c/`, `stablehlo.py` and
`tflite.py` trace and write. What they write cannot compile again later, so `guards.py` and `open_sizes.py` settle the
open sizes beforehand. `traced.py` lets a `tk.function` stand in for a model.
"""
