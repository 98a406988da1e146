"""`tensorkiln compile`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from tensorkiln.cli.calls import Call, loader_of
from tensorkiln.cli.options import ModelOptions, with_groups
from tensorkiln.cli.terminal import note, progress
from tensorkiln.formats.source import full_name

if TYPE_CHECKING:
    from tensorkiln.export.c.library import CompiledLibrary


@with_groups
def compile(
    options: ModelOptions,
    cpp_class: Annotated[str, typer.Option(metavar="NS::NAME", help="The class. C functions start with NS_NAME_.")],
    output_prefix: Annotated[str, typer.Option(metavar="DIR/NAME", help="Write DIR/NAME.h and DIR/NAME.o.")],
    shared: Annotated[bool, typer.Option("--shared", help="Also link DIR/NAME.so, with the system's linker.")] = False,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Let the caller set a variable, or 'all'. Repeatable.")
    ] = None,
    target_triple: Annotated[
        str | None, typer.Option(metavar="TRIPLE", help="x86_64-linux-gnu or aarch64-linux-gnu; by default, this one.")
    ] = None,
    target_cpu: Annotated[
        str | None, typer.Option(metavar="CPU", help="Hold code for this CPU only, rather than choose at run time.")
    ] = None,
    threads: Annotated[int, typer.Option(metavar="N", help="The threads that a run may use.")] = 1,
) -> None:
    """Compile a model to a header and an object file, for C and C++ programs."""
    from tensorkiln.export.c.api import write_library
    from tensorkiln.export.c.library import BuildSettings, build_library
    from tensorkiln.export.exported_call import refuse_repeats
    from tensorkiln.export.requests import make_request, open_model, with_variables

    settings = BuildSettings.parse(cpp_class, target_triple, target_cpu, threads)
    refuse_repeats("feed", map(full_name, options.feed or ()))
    refuse_repeats("fetch", map(full_name, options.fetch or ()))

    def build() -> CompiledLibrary:
        call = Call(open_model(options.model, options.tags, options.allow_read), options)
        session = loader_of(call.model).session()
        if call.are_outputs_guessed:
            note(f"No --fetch is given, so the results are: {', '.join(call.outputs)}")
        # Arguments are numbered as --feed lists them, and the inputs that it leaves out follow.
        inputs = [call.inputs[key] for key in dict.fromkeys([*map(call.key, options.feed or ()), *call.inputs])]
        request = make_request(session.source, call.name, inputs, call.outputs.values(), call.constants, call.shapes)
        return build_library(session, with_variables(request, session.source, variable or ()), settings)

    with progress("Compiling"):
        write_library(build, output_prefix, settings.triple, shared)
