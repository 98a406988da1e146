"""Reads and writes checkpoints, which hold tensors by key.

`reader` and `writer` are for the tensor bundle format, which TensorFlow has written since 0.12. `v1_reader` is for the
format before it, and its `open_checkpoint` opens either. Both formats keep their keys in a LevelDB `table`.
"""
