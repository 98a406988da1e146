"""Ops on integer codes that stand for floats. They are definitions over primitives, and exact to the last code.

`fake` rounds floats to the levels of a type, and `conversions` turns floats into codes and back. TensorFlow 1's ops
pass a range along with each tensor of codes: `ranges` says what a code means there, for `arithmetic` and `layers`.
TensorFlow 2's take scales and zero points, and are in `uniform` and `uniform_products`.
"""
