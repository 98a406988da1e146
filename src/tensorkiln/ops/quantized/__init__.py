"""TensorFlow 1's eight-bit ops, whose tensors are integer codes that travel with the range that they stand for."""
