"""Writes the code around the kernels.

`driver` writes a program's entry points, and `launcher` its kernels and their calls. `threads` and `python_entry` are
the same for every program. `farmhash` and `peaks` are small programs of their own, for hashing and for profiles.
"""
