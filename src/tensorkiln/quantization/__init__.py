"""Rewrites a model to int8, in ops that TensorFlow runs. `pipeline` has the steps in order.

`layers` finds the layers, once `constants` and `affine` have folded their weights. `plan` gives each layer a mode, with
ranges from `calibration`, and `placement` chooses the int8 activations. `rewriting` and `lifting` write the result.
`measuring` fills in the `report`, and uses `switches` to try layers one by one without compiling again.
"""
