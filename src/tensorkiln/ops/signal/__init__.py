"""Fourier transforms and audio features, as definitions over primitives.

`fourier` has the algorithm, `transforms` makes TensorFlow's FFT ops of it, and `audio` spectrograms and cepstra.
"""
