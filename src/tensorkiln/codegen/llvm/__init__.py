"""Writes LLVM's text, and has LLVM compile it.

`builder` has the values, loops and branches, and `backend` makes an object file of them. On the builder stand
`arithmetic` and `transcendental` (elementwise primitives), `indices` (size expressions) and `system` (system calls).
"""
