"""`tensorkiln tfcompile` and `tensorkiln aot_compile_cpu`, with the flags and the files of TensorFlow's tools."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tensorkiln import errors
from tensorkiln.cli.options import AllowRead
from tensorkiln.cli.terminal import progress
from tensorkiln.model.call import Call, Choice
from tensorkiln.storage.destinations import Destination, LocalDestination, outputs_at, write_outputs
from tensorkiln.storage.sources import local_copy
from tensorkiln.system.log import logger

_SWITCHES = re.compile(r"--(dump_fetch_nodes|gen_name_to_index|multithreading)")
_IDLE_SWITCHES = re.compile(
    r"--(gen_program_shape|experimental_quantize|sanitize_dataflow|use_xla_nanort_runtime|xla_\w+)"
)
_IDLE_OPTIONS = re.compile(
    r"--(entry_point|target_features|out_session_module|mlir_components|sanitize_abilists_dataflow|debug_info\w*)"
)
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class DropInCommand(TyperCommand):
    """A switch may have a value or none, and flags that mean nothing here are dropped with a warning."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        kept, remaining = [], args[::-1]
        while remaining:
            flag, equals, value = remaining.pop().partition("=")
            is_idle = _IDLE_SWITCHES.fullmatch(flag) or _IDLE_OPTIONS.fullmatch(flag)
            if not equals and (is_idle or _SWITCHES.fullmatch(flag)):
                equals, value = "=", remaining.pop() if remaining and not remaining[-1].startswith("--") else "true"
            if is_idle:
                logger().warning("%s means nothing to tensorkiln, and is ignored", flag)
            else:
                kept.append(flag + equals + value)
        return super().parse_args(ctx, kept)


def _flag(name: str, metavar: str, help: str) -> object:
    return typer.Option(f"--{name}", metavar=metavar, help=help)


def _is_on(name: str, value: str) -> bool:
    if value.lower() not in _TRUTHS:
        raise errors.InvalidArgumentError(f"--{name} is '{value}'; give true or false")
    return _TRUTHS[value.lower()]


_CLASS = _flag("cpp_class", "NS::NAME", "The class to generate.")
_TRIPLE = _flag("target_triple", "TRIPLE", "Linux on x86-64 or AArch64; by default, this machine's.")
_CPU = _flag("target_cpu", "CPU", "Hold code for this CPU only, rather than choose at run time.")


def tfcompile(
    config: Annotated[str, _flag("config", "FILE", "A tf2xla.Config, as text or binary.")],
    graph: Annotated[str, _flag("graph", "FILE", "A GraphDef, as text or binary.")] = "",
    cpp_class: Annotated[str, _CLASS] = "",
    target_triple: Annotated[str, _TRIPLE] = "",
    target_cpu: Annotated[str, _CPU] = "",
    out_header: Annotated[str, _flag("out_header", "FILE", "The header.")] = "out.h",
    out_function_object: Annotated[str, _flag("out_function_object", "FILE", "The code and weights.")] = "out_model.o",
    out_metadata_object: Annotated[str, _flag("out_metadata_object", "FILE", "An empty object.")] = "out_helper.o",
    out_constant_buffers_object: Annotated[str, _flag("out_constant_buffers_object", "FILE", "An empty object.")] = "",
    gen_name_to_index: Annotated[str, _flag("gen_name_to_index", "BOOL", "Look-ups by name always work.")] = "true",
    dump_fetch_nodes: Annotated[str, _flag("dump_fetch_nodes", "BOOL", "Only print the fetched nodes.")] = "false",
    allow_read: AllowRead = None,
) -> None:
    """Compile a graph as TensorFlow's tfcompile does. Its other flags are accepted with a warning."""
    from tensorkiln.codegen.objects.joining import ObjectFile
    from tensorkiln.export.c.config import compile_config, read_config
    from tensorkiln.export.c.library import BuildSettings
    from tensorkiln.export.requests import load_for_export

    _is_on("gen_name_to_index", gen_name_to_index)
    with local_copy(config) as path:
        message = read_config(path)
    if _is_on("dump_fetch_nodes", dump_fetch_nodes):
        print(",".join(sorted({fetch.id.node_name for fetch in message.fetch})), end="")
        return
    for name, value in (("graph", graph), ("cpp_class", cpp_class)):
        if not value:
            raise errors.InvalidArgumentError(f"--{name} is needed")
    settings = BuildSettings.parse(cpp_class, target_triple, target_cpu, threads=1)
    spare = filter(None, (out_metadata_object, out_constant_buffers_object))
    header, code, *empty = outputs_at([out_header, out_function_object, *spare])
    with progress("Compiling"):
        library = compile_config(message, load_for_export(graph, None, allow_read), settings)
    files = {header: library.header, code: library.object}
    write_outputs(files | dict.fromkeys(empty, ObjectFile(settings.triple).chunks()))


def aot_compile_cpu(
    folder: Annotated[str, _flag("dir", "DIR", "The SavedModel.")],
    output_prefix: Annotated[str, _flag("output_prefix", "DIR/NAME", "The start of each file's name.")],
    cpp_class: Annotated[str, _CLASS],
    tag_set: Annotated[str, _flag("tag_set", "A,B", "The MetaGraph: by default the only one, or 'serve'.")] = "",
    signature_def_key: Annotated[str, _flag("signature_def_key", "NAME", "The signature.")] = "serving_default",
    checkpoint_path: Annotated[str, _flag("checkpoint_path", "PREFIX", "Take the variables from here.")] = "",
    variables_to_feed: Annotated[str, _flag("variables_to_feed", "A,B", "Not to be frozen: names, or 'all'.")] = "",
    target_triple: Annotated[str, _TRIPLE] = "",
    target_cpu: Annotated[str, _CPU] = "",
    multithreading: Annotated[str, _flag("multithreading", "BOOL", "Run on all the process's cores.")] = "false",
    allow_read: AllowRead = None,
) -> None:
    """Compile a SavedModel as `saved_model_cli aot_compile_cpu` does."""
    from tensorkiln.codegen.objects.joining import ObjectFile
    from tensorkiln.export.c.api import compile_with_prefixes, with_endings
    from tensorkiln.export.c.library import BuildSettings
    from tensorkiln.export.requests import load_for_export

    threads = None if _is_on("multithreading", multithreading) else 1
    settings = BuildSettings.parse(cpp_class, target_triple, target_cpu, threads)
    endings = (".h", ".o", "_makefile.inc", "_metadata.o", "_constants.o")
    header, code, makefile, *empty = with_endings(output_prefix, endings)
    with progress("Compiling"):
        model = load_for_export(folder, tag_set or None, allow_read, checkpoint_path)
        library = compile_with_prefixes(Call(model, Choice(signature_def_key)), settings, variables_to_feed)
    files = {header: library.header, code: library.object, makefile: _makefile(header)}
    write_outputs(files | dict.fromkeys(empty, ObjectFile(settings.triple).chunks()))


def _makefile(header: Destination) -> list[bytes | memoryview]:
    folder = header.path.parent if isinstance(header, LocalDestination) else Path()  # wherever they are fetched to
    if "\n" in str(folder):
        raise errors.InvalidArgumentError(f"a makefile cannot name the folder {str(folder)!r}")
    quoted = shlex.quote(str(folder)).replace("$", "$$").replace("#", "\\#")
    return [os.fsencode(f"INC = -I{quoted}\nLIB = -L{quoted}\nCXXFLAGS = -pthread\n")]
