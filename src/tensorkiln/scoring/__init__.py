"""Scoring whole data sets: `readers` cut files into chunks, a `Scorer` turns each into bytes, a `Journal` keeps those.

Where a chunk begins depends only on the inputs and the options. So one machine, a cluster and a resumed job all make
the same calls, and write the same bytes.
"""
