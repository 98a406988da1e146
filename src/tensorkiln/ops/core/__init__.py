"""What every op is defined with. Nothing here knows a family.

`signatures` has TensorFlow's inputs, outputs and attributes for each op, and `registry` the decorators that give an op
its definition. A definition takes and gives `values`, and reaches state through its `context`. `builder` writes ops
into graph IR. A warm start imports `extensions`, so this file imports nothing.
"""
