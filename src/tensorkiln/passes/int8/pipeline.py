"""The passes that make a quantised function compute on integers, in order."""

from tensorkiln.ir.debug import Pass, with_options
from tensorkiln.ir.dtypes import DType
from tensorkiln.passes.dead_code import remove_dead_code
from tensorkiln.passes.int8.divert_nan import divert_nan
from tensorkiln.passes.int8.finish_codes import finish_codes
from tensorkiln.passes.int8.use_integers import use_integers


def int8_passes(codes: DType) -> list[Pass]:
    """The list for a target whose products take the codes of activations as `codes`."""
    return [
        divert_nan,  # first, while the tensors that hold a NaN are still floats
        remove_dead_code,  # before use_integers, which counts uses
        with_options(use_integers, storage=codes),
        remove_dead_code,  # before finish_codes, which would turn unused weights into floats
        finish_codes,  # last: it removes what the others look for
    ]
