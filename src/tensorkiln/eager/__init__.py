"""Tensors and variables in Python, and the functions, gradients and device blocks that work on them.

Every op goes through `operations.apply`. Outside a trace it runs at once, as a graph of that one op. Inside one, a
`Recorder` writes it down as graph IR, which `running` then hands to the executor and caches that run loaded models.
A `Placement` sends either kind of work to another device, a queue, or several devices at once.

Two things point back up, and are tied here: a tensor's operators are ops, and a loaded model takes tensors.
"""

from tensorkiln.eager import arithmetic, arrays, models, tensors
from tensorkiln.model import bridge

tensors.OPERATORS.update(arithmetic.OPERATORS, subscript=arrays.subscript)
bridge.eager = models.ModelCalls()
