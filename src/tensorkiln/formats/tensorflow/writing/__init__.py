"""From graph IR to the files that TensorFlow loads."""
