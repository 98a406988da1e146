"""`compile_aot`."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorkiln import errors
from tensorkiln.eager.functions import TracedFunction
from tensorkiln.export.c import outputs
from tensorkiln.export.c.library import BuildSettings, CompiledLibrary, build_library
from tensorkiln.export.exported_call import refuse_repeats
from tensorkiln.export.requests import make_request, open_model, with_variables
from tensorkiln.export.traced import TracedSession
from tensorkiln.formats.read_access import Places
from tensorkiln.formats.source import full_name
from tensorkiln.model.loader import Port
from tensorkiln.model.variables import UnknownNameError
from tensorkiln.storage.destinations import LocalDestination, write_outputs
from tensorkiln.system.failures import reporting_shortages


@reporting_shortages()
def compile_aot(
    path: str | os.PathLike[str] | TracedFunction,
    cpp_class: str,
    output_prefix: str | os.PathLike[str],
    *,
    tags: str | Iterable[str] | None = None,
    signature: str | None = None,
    feeds: Sequence[str] | None = None,
    fetches: Sequence[str] | None = None,
    constants: Mapping[str, Any] | None = None,
    input_shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    variables: str | Collection[str] = (),
    target_triple: str | None = None,
    target_cpu: str | None = None,
    threads: int | None = 1,
    shared: bool = False,
    allow_read: Places = None,
) -> list[Path | str]:
    """Compile a model to `output_prefix` + `.h` and `.o`, for C and C++ programs. Returns the files that it wrote.

    The prefix may be a URL. The files are then returned as strings, without credentials.

    Args:
        path: A model, as for `load`; or a `tk.function` with an input signature.
        cpp_class: The class to generate, such as `ns::Name`. The C functions then start with `ns_Name_`.
        tags: The MetaGraph to use.
        signature: By default `serving_default`, or the only one.
        feeds: All the inputs, in order, as the signature's names or as tensors. By default, the signature's.
        fetches: The results, likewise.
        constants: Values that inputs or tensors are to have for good.
        input_shapes: Shapes that replace the declared ones. None is an open size; a name is one that inputs share.
        variables: Those that the caller can set, or `"all"`. The others are frozen, unless the model writes them.
        target_triple: Linux on x86-64 or AArch64; by default, this machine's.
        target_cpu: The one CPU to compile for. By default there is code for each kind, and it is chosen at run time.
        threads: The threads that a run may use. None stands for the cores of the process that runs it.
        shared: Also link `output_prefix` + `.so`, with the system's C compiler.
        allow_read: As for `load`, since the model's init op runs first.
    """
    settings = BuildSettings.parse(cpp_class, target_triple, target_cpu, threads)

    def build() -> CompiledLibrary:
        if isinstance(path, TracedFunction):
            traced, names = TracedSession(path), [each and _names(each) for each in (feeds, fetches)]
            request = traced.request(names[0], names[1], constants or {}, input_shapes or {}, variables)
            return build_library(traced, request, settings)
        model, fixed = open_model(path, tags, allow_read), dict(constants or {})
        has_signature = signature is not None or model._default or not fetches
        if has_signature and not model.signatures:
            raise errors.InvalidArgumentError("the model has no signature; give feeds and fetches by tensor name")
        name = model._signature(signature).name if has_signature else None
        inputs, results = model._loader.signatures[name] if name else ([], [])
        refuse_repeats("fetch", map(full_name, _names(fetches or ())))
        fed = inputs if feeds is None else [_port(inputs, each) for each in _names(feeds)]
        fed = [*fed, *(port for each in fixed if (port := _port([*fed, *inputs], each)) not in fed)]

        def by_key(given: Mapping[str, Any]) -> dict[str, Any]:
            if unknown := [each for each in given if _port(fed, each) not in fed]:
                raise UnknownNameError.among("input", unknown[0], {port.key: port for port in fed})
            return {_port(fed, each).key: value for each, value in given.items() if value is not None}

        session = model._loader.session()
        fetched = [_port(results, each) for each in _names(fetches)] if fetches else results
        request = make_request(session.source, name, fed, fetched, by_key(fixed), by_key(input_shapes or {}))
        return build_library(session, with_variables(request, session.source, variables), settings)

    return write_library(build, output_prefix, settings.triple, shared)


def write_library(
    build: Callable[[], CompiledLibrary], prefix: str | os.PathLike[str], triple: str, shared: bool
) -> list[Path | str]:
    """What can be refused about the outputs is refused before `build` is called."""
    places = outputs.with_endings(prefix, [".h", ".o", ".so"] if shared else [".h", ".o"])
    linker = outputs.find_linker(triple) if shared else None
    library = build()
    files = {places[0]: library.header, places[1]: library.object}
    if linker:
        files[places[2]] = [outputs.link_shared(linker, places[2].file_name, library.object)]
    write_outputs(files)
    return [place.path if isinstance(place, LocalDestination) else place.name for place in places]


def _names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _is_tensor(port: Port, name: str) -> bool:
    return list(map(full_name, port.tensors)) == [full_name(name)]


def _port(ports: Sequence[Port], name: str) -> Port:
    """The port with that key or that tensor, or else a new one for the tensor."""
    known = [port for port in ports if port.key == name] or [x for x in ports if _is_tensor(x, name)]
    return known[0] if known else Port(name, (name,), None, None, "dense", False)
