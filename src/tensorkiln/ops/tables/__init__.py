"""Lookup tables: `stores` has the tables, `lookup` their ops, and `files` the ops that read a model's assets."""
