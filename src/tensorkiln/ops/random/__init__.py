"""Random ops. All draw from Philox as TensorFlow does on a CPU, so the same seeds give the same values.

`generators` defines most ops, and finds each its stream. `distributions`, `rejection` and `bounded_normal` turn a
stream into samples. `candidates` and `crops` are the samplers of sampled losses and of image augmentation.
"""
