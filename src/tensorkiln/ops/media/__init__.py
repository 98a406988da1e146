"""Host kernels that decode images and sound, to the very samples that TensorFlow gives, and that encode them.

`images` has the decoding ops, and picks a format by the file's content. Each format has a file of its own, which leaves
decompression to a library and does what TensorFlow does differently. Sizes are checked before memory is set aside.
"""
