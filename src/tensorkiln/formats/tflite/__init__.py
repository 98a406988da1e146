"""TFLite files, from functions that `passes.tflite` has left in builtins and views."""
