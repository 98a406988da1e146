"""Primitives as StableHLO text."""

from tensorkiln.formats.stablehlo.module import StablehloModule, write_module

__all__ = ["StablehloModule", "write_module"]
