"""The layers of neural networks, and their gradient ops.

`windows` says where the windows of a convolution or a pool lie, whatever the data format. `convolving` has the
mathematics over those, channels last, and `convolutions` maps TensorFlow's ops onto it. `ctc`, `beam_search` and
`ranking` are host kernels; everything else is a definition over primitives.
"""
