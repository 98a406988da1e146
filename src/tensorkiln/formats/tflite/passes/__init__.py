"""The passes from TensorFlow's ops to TFLite's builtins. `pipeline` has their order."""
