"""An installed TensorFlow as the reference for `verify`.

`process.py` starts `script.py` in another Python and talks to it. `bisection.py` finds the node where two runs part.
"""
