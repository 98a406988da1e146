"""Ops on integer codes: TensorFlow 1's, which pass ranges along, and TensorFlow 2's, which take scales."""
