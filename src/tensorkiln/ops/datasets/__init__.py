"""The ops of `tf.data` that a signature can hold: datasets, and the iterators and reductions that consume them."""
