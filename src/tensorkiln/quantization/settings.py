"""What the user asks for: the mode and method of the whole model, and overrides for some layers."""

from __future__ import annotations

import json
import math
import numbers
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from tensorkiln import errors
from tensorkiln.credentials import redact
from tensorkiln.model.inputs import parse_names
from tensorkiln.quantization.layers import Layer, LayerMode
from tensorkiln.quantization.ranges import RangeMethod
from tensorkiln.storage.sources import local_copy

CONFIG_VERSION = 1
DEFAULT_METHOD, _DEFAULT_PERCENTILE = "mse", 99.99
_SELECTORS = ("op", "node", "function")
_MOST_NODES_SHOWN = 5


class Override(NamedTuple):
    """For the layers that all its `selectors` match or, if `is_guessed`, the first selector that matches any."""

    source: str
    selectors: dict[str, str]
    mode: LayerMode | None
    method: RangeMethod | None = None
    is_guessed: bool = False

    def select(self, layers: Sequence[Layer]) -> list[Layer]:
        tests = self.selectors.items()
        if not self.is_guessed:
            return [layer for layer in layers if all(_matches(layer, *test) for test in tests)]
        return next(filter(None, ([layer for layer in layers if _matches(layer, *test)] for test in tests)), [])


class QuantizeSettings(NamedTuple):
    mode: LayerMode
    method: RangeMethod
    percentile: float
    overrides: list[Override]
    max_error: float | None
    measures: bool

    @classmethod
    def parse(
        cls,
        has_data: bool,
        mode: Any,
        method: Any,
        percentile: Any,
        exclude: Any,
        config: Any,
        max_error: Any,
        measure: bool,
    ) -> QuantizeSettings:
        mode = _choice("the mode", mode, ("static", "dynamic", "weights")) or ("static" if has_data else "dynamic")
        method = _choice("the method", method, get_args(RangeMethod)) or (
            DEFAULT_METHOD if percentile is None else "percentile"
        )
        if percentile is not None and not (isinstance(percentile, numbers.Real) and 50 < float(percentile) <= 100):
            raise errors.InvalidArgumentError(f"the percentile is {percentile!r}; give a number over 50, up to 100")
        if max_error is not None:
            if not (isinstance(max_error, numbers.Real) and 0 <= float(max_error) < math.inf):
                raise errors.InvalidArgumentError(f"the maximum error is {max_error!r}; give a fraction, such as 0.01")
            if not has_data or not measure:
                raise errors.InvalidArgumentError("a maximum error needs calibration data, and measuring switched on")
        overrides = [*map(_exclusion, as_names("exclude", exclude)), *([] if config is None else _read_config(config))]
        return cls(mode, method, float(percentile or _DEFAULT_PERCENTILE), overrides, max_error, bool(measure))

    def assign(self, layers: Sequence[Layer]) -> dict[Layer, Override]:
        """The first override that matches each layer."""
        assigned: dict[Layer, Override] = {}
        for override in self.overrides:
            if not (chosen := override.select(layers)):
                nodes = [f"'{layer.location.node}'" for layer in layers[:_MOST_NODES_SHOWN]]
                types = sorted({layer.op for layer in layers})
                raise errors.InvalidArgumentError(
                    f"{override.source} matches no layer; the op types are {', '.join(types)}, "
                    f"and the nodes {', '.join(nodes)}{', ...' * (len(layers) > len(nodes))}"
                )
            assigned = dict.fromkeys(chosen, override) | assigned
        return assigned


def as_names(option: str, given: Any) -> list[str]:
    return [] if given is None else parse_names(option, given)


def _matches(layer: Layer, selector: str, pattern: str) -> bool:
    if selector == "op":
        return layer.op == pattern
    names = [layer.location.node] if selector == "node" else [layer.function, layer.location.function]
    return any(re.search(pattern, name) for name in names if name)


def _choice(subject: str, given: Any, choices: Sequence[str]) -> Any:
    if given is not None and given not in choices:
        raise errors.InvalidArgumentError(f"{subject} is {given!r}; choose from {', '.join(choices)}")
    return given


def _check_pattern(source: str, pattern: Any) -> None:
    if not isinstance(pattern, str) or not pattern:
        raise errors.InvalidArgumentError(f"{source} has {pattern!r} where a name must be")
    try:
        re.compile(pattern)
    except re.error as problem:
        raise errors.InvalidArgumentError(f"{source}: {pattern!r} is no regular expression: {problem}") from None


def _exclusion(pattern: str) -> Override:
    source = f"the exclusion '{pattern}'"
    _check_pattern(source, pattern)
    return Override(source, dict.fromkeys(_SELECTORS, pattern), "float", is_guessed=True)


def _read_config(config: Any) -> list[Override]:
    place = "the config"
    if isinstance(config, str | os.PathLike):
        place = f"'{redact(os.fsdecode(config))}'"
        try:
            with local_copy(config) as path:
                config = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as problem:
            raise errors.InvalidArgumentError(f"{place} is not valid JSON: {problem}") from None
    _check_keys(place, config, ("version", "overrides"))
    if config.get("version", CONFIG_VERSION) != CONFIG_VERSION:
        raise errors.UnimplementedError(
            f"{place} has version {config['version']!r}; this release reads {CONFIG_VERSION}"
        )
    if not isinstance(config.get("overrides"), list | tuple):
        raise errors.InvalidArgumentError(f'{place} must have a list of "overrides"')
    return [_override(f"override {at} of {place}", entry) for at, entry in enumerate(config["overrides"], 1)]


def _override(source: str, entry: Any) -> Override:
    _check_keys(source, entry, (*_SELECTORS, "mode", "method"))
    selectors = {name: entry[name] for name in _SELECTORS if name in entry}
    for pattern in selectors.values():
        _check_pattern(source, pattern)
    mode = _choice(f"in {source}, the mode", entry.get("mode"), get_args(LayerMode))
    method = _choice(f"in {source}, the method", entry.get("method"), get_args(RangeMethod))
    if not selectors or not (mode or method):
        raise errors.InvalidArgumentError(f"{source} needs an op, a node or a function, and a mode or a method")
    return Override(f"{source}, {json.dumps(selectors)},", selectors, mode, method)


def _check_keys(source: str, entry: Any, keys: Sequence[str]) -> None:
    if not isinstance(entry, Mapping):
        raise errors.InvalidArgumentError(f"{source} must be an object with the keys {', '.join(keys)}")
    for key in entry:
        if key not in keys:
            raise errors.InvalidArgumentError(f"{source} has the unknown key {key!r}; the keys are {', '.join(keys)}")
