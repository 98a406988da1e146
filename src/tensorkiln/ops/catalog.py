"""Finds an op's definition, among the built-in families or the ops that users have added."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from tensorkiln.ops.core.registry import DEFINITIONS, Definition, Trait, find_custom_op


@functools.cache
def definitions() -> Mapping[str, Definition]:
    """Every built-in definition. The families are slow to import, so that waits until one is asked for."""
    import tensorkiln.ops.families  # noqa: F401

    return DEFINITIONS


def has_trait(name: str, trait: Trait) -> bool:
    definition = definitions().get(name)
    return definition is not None and definition.trait is trait


def find_definition(name: str) -> Definition | None:
    definition = definitions().get(name)
    custom = None if definition else find_custom_op(name)
    return custom.definition if custom else definition
