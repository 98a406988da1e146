"""A program as a sequence of steps over buffers: what is left of the IR once kernels are formed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tensorkiln.codegen.formula.buffers import Address, Buffer
from tensorkiln.codegen.formula.kernel import Kernel
from tensorkiln.codegen.program import Failure
from tensorkiln.ir.dtypes import DType
from tensorkiln.ir.graph import Location, TensorType
from tensorkiln.ir.sizes import Claim, Dim, Symbol


class Launch(NamedTuple):
    kernel: Kernel
    pointers: tuple[Address, ...]
    sizes: dict[Symbol, Dim]
    kind: str
    origins: tuple[Location, ...]
    flops: Dim
    bytes_moved: Dim
    overwrites: bool = False  # what an earlier launch has put in the same buffer


class Wave(NamedTuple):
    """Launches that may run at the same time."""

    launches: list[Launch]


class Reserve(NamedTuple):
    """Grow a block, keeping its content, so that it holds a tensor of this type."""

    buffer: Buffer
    type: TensorType


class Copy(NamedTuple):
    """From the start of one buffer to the start of another. It vanishes if the two can be merged."""

    source: Buffer
    destination: Buffer
    bytes: Dim


class WriteSizes(NamedTuple):
    address: Address
    dims: tuple[Dim, ...]
    dtype: DType


class ReadSize(NamedTuple):
    address: Address
    dtype: DType
    symbol: Symbol


class Check(NamedTuple):
    """A requirement, or without a failure, a guard."""

    fact: Claim
    failure: Failure | None = None
    values: tuple[Dim, ...] = ()


class SetSizes(NamedTuple):
    """Assign, all at once, the sizes that a loop or a branch changes. Each is known by its result's symbol."""

    values: tuple[tuple[Symbol, Dim], ...]


class GetSizes(NamedTuple):
    """Let each first symbol be the present value of the changing size that the second one names."""

    names: tuple[tuple[Symbol, Symbol], ...]


@dataclass
class Loop:
    """Runs `head`, and while `verdict` is then not zero, `body` and `head` again. `carried` buffers are its own."""

    head: list[Step]
    verdict: Symbol
    body: list[Step]
    carried: list[Buffer] = field(default_factory=list)


@dataclass
class Branch:
    index: Symbol
    blocks: list[list[Step]]
    carried: list[Buffer] = field(default_factory=list)  # these hold a value before it, and each block refills them


Step: TypeAlias = Launch | Wave | Reserve | Copy | WriteSizes | ReadSize | Check | SetSizes | GetSizes | Loop | Branch


def blocks_of(step: Step) -> list[list[Step]]:
    return [step.head, step.body] if isinstance(step, Loop) else step.blocks if isinstance(step, Branch) else []


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for block in blocks_of(step):
            yield from all_steps(block)


def buffers_of(step: Step) -> list[Buffer]:
    """Those whose content the step itself reads or writes."""
    match step:
        case Launch():
            return [pointer.buffer.merged for pointer in step.pointers]
        case Wave():
            return [buffer for launch in step.launches for buffer in buffers_of(launch)]
        case Copy():
            return [step.source.merged, step.destination.merged]
        case WriteSizes() | ReadSize():
            return [step.address.buffer.merged]
    return []


def print_steps(steps: Sequence[Step]) -> str:
    names: dict[Buffer, str] = {}

    def name(buffer: Buffer) -> str:
        return names.setdefault(buffer, f"{buffer.kind}{len(names)}")

    def lines(block: Sequence[Step]) -> Iterator[str]:
        for step in block:
            if isinstance(step, Launch):
                pointers = ", ".join(f"{name(pointer.buffer.merged)}+{pointer.byte}" for pointer in step.pointers)
                yield f"{step.kind}({pointers}) {step.sizes or ''} # {' '.join(origin.node for origin in step.origins)}"
                yield from (f"  {line}" for line in step.kernel.lines())
            elif isinstance(step, Wave):
                yield from (f"{'| ' * (len(step.launches) > 1)}{line}" for line in lines(step.launches))
            elif inner := blocks_of(step):
                for part in inner:
                    yield f"{type(step).__name__.lower()}:"
                    yield from (f"  {line}" for line in lines(part))
            else:
                assert isinstance(step, tuple)
                parts = (part.buffer if isinstance(part, Address) else part for part in step)
                shown = (name(part.merged) if isinstance(part, Buffer) else str(part) for part in parts)
                yield f"{type(step).__name__.lower()} {' '.join(shown)}"

    return "\n".join(lines(steps)) + "\n"
