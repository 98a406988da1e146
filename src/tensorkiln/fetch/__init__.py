"""Turns a model's `Origin` into local files.

`local.py` is the way in, and all that a plain path needs. For a URL or an archive it turns to `downloads.py`, which
keeps an unpacked copy in the cache and checks that it is current.
"""
