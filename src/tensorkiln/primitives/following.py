"""When the elements of an integer tensor may be followed as sizes.

A tensor's integers wrap around, and the size algebra's do not. So there is one rule: the result of arithmetic enters
the algebra only if it is known not to overflow. Otherwise the arithmetic is compiled like any other, and a size that
depends on it is read from its result.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from tensorkiln.ir import dtypes, sizes
from tensorkiln.ir.dtypes import BOOL, I64, DType
from tensorkiln.ir.sizes import Atom, Claim, Condition, Dim, Size, Symbol
from tensorkiln.primitives.core import Application, Tensor

MOST_SIZES = 64  # elements of a tensor that is followed symbolically
_LIKELY_ELEMENTS = 4096  # what the open sizes of an ordinary call multiply to
_LARGEST_ASSUMED = 2**62  # so that the test of an int64 cannot itself overflow on a device that has nothing wider


def holds_sizes(tensor: Tensor) -> bool:
    """Whether a tensor is of the kind whose elements may be followed as sizes."""
    static_shape = all(isinstance(dim, int) for dim in tensor.shape)
    return tensor.dtype.kind == "i" and tensor.dtype.itemsize >= 4 and static_shape and bool(tensor.size <= MOST_SIZES)


def limits(dtype: DType) -> tuple[int, int]:
    """The bounds of an integer or boolean that is read as a size. Devices differ on a uint64 that int64 cannot hold."""
    low, high = dtypes.extremes(I64 if dtype.itemsize == 8 else dtype)
    return int(low), int(high)


def _assume_nothing(fact: Claim) -> bool:
    return False


def follow(
    source: Application, operands: Sequence[np.ndarray], dtype: DType, assume: Callable[[Claim], bool] = _assume_nothing
) -> np.ndarray:
    """A primitive's result as sizes, given its operands as sizes. An element that cannot be followed is None.

    `assume` is asked about what cannot be proved, and says whether it can be relied on all the same.
    """
    assert source.primitive.symbolic
    symbolic = source.primitive.symbolic(*operands, **source.params)
    result = np.array(symbolic, object)
    if symbolic is None or dtype == BOOL:
        return result
    pairs = zip(source.operands, operands, strict=True)
    unchanged = {dim for x, dims in pairs if x.dtype.itemsize <= dtype.itemsize for dim in dims.flat}
    computed = {atom for dims in operands for dim in dims.flat for atom in sizes.atoms_of(dim)}

    def is_exact(dim: Dim) -> bool:
        if dim in unchanged:
            return True
        steps = filter(sizes.is_wide, _steps(dim, computed))
        is_short = sizes.length_of(dim) <= sizes.LONGEST_KEPT
        return is_short and fits_dtype(dim, dtype, assume) and all(fits_dtype(step, I64, assume) for step in steps)

    for index in np.ndindex(result.shape):
        dim = result[index]
        if not isinstance(dim, Size):
            result[index] = _wrapped(int(dim), dtype)
        elif not is_exact(dim):
            result[index] = None
    return result


def fits_dtype(dim: Dim, dtype: DType, assume: Callable[[Claim], bool] = _assume_nothing) -> bool:
    """Whether `dtype` holds every value that `dim` can have."""
    low, high = limits(dtype)
    return (sizes.least(dim) >= low or assume(dim >= max(low, -_LARGEST_ASSUMED))) and (
        sizes.greatest(dim) <= high or assume(dim <= min(high, _LARGEST_ASSUMED))
    )


def is_likely(fact: Condition) -> bool:
    """Whether ordinary sizes meet a limit. They do for `batch * heads`, and not for a hash of the batch size."""
    unknowns = fact.expression.symbols
    ordinary = round(_LIKELY_ELEMENTS ** (1 / len(unknowns)))
    return sizes.substitute_claim(fact, dict.fromkeys(unknowns, ordinary)) is True


def _steps(dim: Dim, computed: Collection[Atom]) -> Iterator[Dim]:
    """The expressions that are divided or compared inside `dim`. One may overflow although `dim` does not."""
    for atom in sizes.atoms_of(dim):
        if not isinstance(atom, Symbol) and atom not in computed:
            for part in (part for part in atom.parts if isinstance(part, Size)):
                yield part
                yield from _steps(part, computed)


def _wrapped(number: int, dtype: DType) -> int:
    low, high = limits(dtype)
    return (number - low) % (high - low + 1) + low
