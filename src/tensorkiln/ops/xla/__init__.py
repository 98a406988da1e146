"""The ops that stand for single operations of XLA. TensorFlow compiles them wherever it meets them."""
