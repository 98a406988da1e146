"""Writes graph IR as the files that TensorFlow loads.

An export is described by `contents`, and written by `saved_model` or by `frozen`. Before that, `expand_gradients`
replaces our gradient ops, with `raising` to get from primitives back to TensorFlow's ops. Both writers replace retired
ops (`spelling`), turn regions into functions (`outlining`), and write the nodes (`graph_def`, `names`). A SavedModel
also holds its variables, tables and assets once (`state`), and describes them in an `object_graph`.
"""
