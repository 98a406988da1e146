"""Resampling, colour and bounding boxes, as definitions over primitives. Images are `[batch, height, width, channels]`.

`sampling` has what `resizing`, `scaling`, `crops` and `projective` share. Coordinates are float32 and are rounded at
the same steps as in TensorFlow, because their last bit can decide which pixel is read. Decoding is in `ops.media`.
"""
