"""Rewrites a model to int8, in ops that TensorFlow runs. `pipeline` has the steps in order.

`layers` folds constants and finds the layers, and `plan` gives each a mode, with ranges from `calibration`. `placement`
chooses the int8 activations, `rewriting` and `lifting` write the result, and `measuring` says what it has cost.
"""
