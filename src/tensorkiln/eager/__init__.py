"""Tensors and variables in Python. One interface runs TensorFlow's ops at once, or records them as graph IR."""
