"""Rewrites a model to int8, in ops that TensorFlow runs. `pipeline` has the steps in order."""
