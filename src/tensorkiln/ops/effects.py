"""What running an op of each type does, beyond giving its results."""

from __future__ import annotations

import enum
import functools
import re

from tensorkiln.ops.core.registry import find_signature


class Effect(enum.Enum):
    NONE = enum.auto()
    NAMES = enum.auto()  # gives the handle of the resource with its shared name, the same at every run
    CREATES = enum.auto()  # gives the handle of a new resource
    READS = enum.auto()  # the resources among its operands
    WRITES = enum.auto()
    DRAWS = enum.auto()  # random numbers
    REPORTS = enum.auto()  # prints, or stops the run
    UNKNOWN = enum.auto()


FRACTIONAL_POOLS = ("FractionalAvgPool", "FractionalMaxPool")
# The first match wins. These are the ops that TensorFlow marks as stateful, and those that use a handle in disguise.
_PATTERNS = (
    (Effect.NONE, r"Empty|GuaranteeConst|DeepCopy|DeviceIndex|StatelessRandomGet\w+|(Range|Tensor|TensorSlice)Dataset"),
    (Effect.NONE, r"Collective\w+|Dummy(MemoryCache|SeedGenerator)|(Cache|List|TextLine)Dataset(V2)?"),
    (Effect.NONE, r"Iterator(To|From)StringHandle(V2)?"),
    (Effect.NAMES, r"Iterator(V2)?|OneShotIterator"),
    (Effect.CREATES, r"AnonymousIterator(V\d)?"),
    (Effect.UNKNOWN, r"MakeIterator|IteratorGetNext\w*"),  # they stand for whatever the dataset's functions do
    (Effect.NAMES, r"VarHandleOp|Variable(V2)?|(Mutable)?(Dense)?HashTable(OfTensors)?(V2)?"),
    (Effect.CREATES, r"(TensorArray|Stack)(V\d)?"),
    (Effect.READS, r"ReadVariableOp|VarIsInitializedOp|IsVariableInitialized|VariableShape|ResourceGather(Nd)?"),
    (Effect.READS, r"LookupTable(Find|Size|Export)(V2)?|TensorArraySize(V\d)?"),
    (Effect.WRITES, r"TensorArray\w+|Stack(Push|Pop|Close)(V2)?"),  # reading an element can clear it
    (Effect.DRAWS, r"Random\w+|(Parameterized)?TruncatedNormal|Multinomial|NonDeterministicInts"),
    (Effect.DRAWS, r"(All|Uniform|LogUniform)CandidateSampler|SampleDistortedBoundingBox(V2)?"),
    (Effect.REPORTS, r"Assert|Print(V2)?|CheckNumerics(V2)?"),
)


@functools.lru_cache(maxsize=2048)
def effect_of(name: str) -> Effect:
    """For an op without regions. One with regions has the effects of the ops in them."""
    signature = find_signature(name)
    if signature is None or name == "XlaAllReduce":  # TensorFlow calls it pure, but every replica must reach it
        return Effect.UNKNOWN
    if name in (*FRACTIONAL_POOLS, "ShuffleDataset", "ShuffleDatasetV3"):
        # TensorFlow calls most of them pure, but unseeded ones draw.
        return Effect.DRAWS
    takes_handle = any(port.is_ref or port.type == "resource" for port in signature.inputs)
    if not (signature.stateful or takes_handle or name.startswith("TensorArray")):
        return Effect.NONE
    for effect, pattern in _PATTERNS:
        if re.fullmatch(pattern, name):
            return effect
    return Effect.WRITES if takes_handle else Effect.UNKNOWN


def is_repeatable(name: str) -> bool:
    """Whether running the op twice in a row is the same as running it once."""
    return effect_of(name) in (Effect.NONE, Effect.NAMES, Effect.READS)
