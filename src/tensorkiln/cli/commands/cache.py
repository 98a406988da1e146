"""`tensorkiln cache`."""

from __future__ import annotations

import dataclasses
import datetime
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from tensorkiln import errors
from tensorkiln.cache.disk_cache import DiskCache
from tensorkiln.cache.identity import NO_MODEL, SEVERAL_MODELS, owner_of
from tensorkiln.cache.store import CacheEntry, Store, configured_store, shared_addresses
from tensorkiln.cli.calls import open_call, open_calls
from tensorkiln.cli.inputs import gather_inputs
from tensorkiln.cli.options import CacheStores, InputOptions, Json, ModelOptions, RunOptions, with_groups
from tensorkiln.cli.terminal import counted, progress, say, show_bytes, show_json, show_table, show_type
from tensorkiln.codegen.targets import named_target
from tensorkiln.system.log import logger

if TYPE_CHECKING:
    from tensorkiln.cache.purge import Purge


class _Listed(NamedTuple):
    """A program or a download. A program's size includes its weights, which the model's other programs may share."""

    kind: str
    model: str | None
    name: str | None
    cpu: str | None
    arguments: list[str]
    bytes: int
    last_used: str


app = typer.Typer(help="Fill, list, clear and purge the cache of compiled code and downloaded models.")


@app.command()
@with_groups
def warm(
    options: ModelOptions,
    given: InputOptions,
    target_cpu: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CPU", help="native (the default), or a name such as znver4, haswell or aarch64. Repeatable."
        ),
    ] = None,
    cache_stores: CacheStores = None,
) -> None:
    """Compile a model into the cache and the shared ones: every signature, for all sizes, unless the options choose."""
    from tensorkiln.cache.shared_cache import NO_KEY, signing_key

    addresses = cache_stores or shared_addresses()
    if addresses and not signing_key():
        raise errors.FailedPreconditionError(NO_KEY)
    for name in target_cpu or ():
        named_target(name)  # refuses an unknown CPU before the work
    with progress("Loading"):
        running = RunOptions(cache_stores=addresses)
        calls = [open_call(options, running)] if given.input else open_calls(options, running)
    jit = calls[0].loader.jit
    if jit.disk is None:
        raise errors.PermissionDeniedError("nothing was compiled, because the cache folder is not trusted")
    if addresses and not jit.disk.shared:
        raise errors.FailedPreconditionError("a purge of this model is unfinished; run 'tensorkiln cache purge' first")
    failures = []
    for call in calls:
        inputs = gather_inputs(call, given)
        try:
            with progress(f"Compiling {call.name or 'the graph'}"):
                call.warm_up(inputs, target_cpu or ())
        except errors.Error as problem:
            failures.append(problem)
            if len(failures) == len(calls):
                raise
            logger().warning("'%s' was not compiled: %s", call.name, problem)
    if jit.disk.store.has_dropped_writes:
        raise errors.FailedPreconditionError(f"the model is not in the cache at '{jit.disk.store.folder}'")
    compiled = counted(jit.stats.compilations, "program")
    say(f"Compiled {compiled} into {jit.disk.store.folder}; {jit.stats.disk_hits} there already.")
    with progress("Uploading"):
        shared = jit.disk.share_all()
    for name in filter(shared.get, shared):
        say(f"Shared in {name}.")
    if failed := [f"'{name}'" for name, has_all in shared.items() if not has_all]:
        raise errors.UnavailableError(f"the model is not in the shared cache {', '.join(failed)}")


@app.command()
def info(as_json: Json = False) -> None:
    """Show where the cache is, how full, and which purges are unfinished."""
    from tensorkiln.cache.purge import unfinished
    from tensorkiln.cache.shared_store import SharedStore

    store = configured_store()
    entries, purges = store.entries(), unfinished(store)
    facts = {
        "folder": store.folder,
        "trusted": store.is_trusted(),
        "programs": sum(map(_is_program, entries)),
        "downloads": sum(entry.is_download for entry in entries),
        "bytes": (used := sum(entry.size for entry in entries)),
        "limit_bytes": store.limit,
        "stores": (names := [SharedStore(address).name for address in shared_addresses()]),
        "purges": list(map(_describe_purge, purges)),
    }
    if as_json:
        show_json(facts)
        return
    rows = [(name, facts[name]) for name in ("folder", "programs", "downloads")]
    rows.append(("size", f"{show_bytes(used)} of at most {show_bytes(store.limit)}"))
    show_table([*rows, *(("shared", name) for name in names)])
    _show_purges(purges)


@app.command("list")
def list_entries(as_json: Json = False) -> None:
    """List the compiled programs and the downloaded models, the last used first."""
    store = configured_store()
    entries = [entry for entry in reversed(store.entries()) if _is_program(entry) or entry.is_download]
    described = [_describe(store, entry) for entry in entries]
    if as_json:
        show_json(described)
        return
    rows = [
        (x.last_used, x.model or "", x.name or "(damaged)", x.cpu or "", show_bytes(x.bytes), " ".join(x.arguments))
        for x in described
    ]
    show_table(rows, ("last used", "model", "name", "CPU", "size", "arguments"), right=[4])


@app.command()
def clear() -> None:
    """Empty the local cache, but for the downloads that running processes use."""
    store = configured_store()
    used = sum(entry.size for entry in store.entries())
    store.clear()
    left = sum(entry.size for entry in store.entries())
    remark = f"; {show_bytes(left)} are in use" if left else ""
    say(f"Removed {show_bytes(max(used - left, 0))} from {store.folder}{remark}.")


@app.command()
def purge(
    model: Annotated[
        str | None,
        typer.Argument(
            metavar="MODEL",
            help="A path, a URL, or an identity from 'list'. Without it, unfinished purges are retried.",
        ),
    ] = None,
    cache_stores: CacheStores = None,
    as_json: Json = False,
) -> None:
    """Remove a model's code, weights and downloads from the local cache and every shared one."""
    from tensorkiln.cache import purge as purging
    from tensorkiln.fetch.local import local_files

    with progress("Purging"):
        purges = purging.purge(configured_store(), cache_stores or shared_addresses(), model, local_files)
    if as_json:
        show_json(list(map(_describe_purge, purges)))
    elif purges:
        _show_purges(purges)
    else:
        say("No purge is unfinished.")
    if any(each.state != "COMPLETE" for each in purges):
        raise errors.UnavailableError("the purge FAILED, and is on record; run 'tensorkiln cache purge' to retry it")


def _is_program(entry: CacheEntry) -> bool:
    return entry.name.endswith(".code")


def _describe(store: Store, entry: CacheEntry) -> _Listed:
    owner, time = owner_of(entry.name), datetime.datetime.fromtimestamp(entry.last_used).isoformat(" ", "seconds")
    listed = _Listed(
        "program", None if owner in (NO_MODEL, SEVERAL_MODELS) else owner, None, None, [], entry.size, time
    )
    if entry.is_download:
        from tensorkiln.fetch.downloads import shown_origin

        return listed._replace(kind="download", name=shown_origin(store, entry.name))
    stored = DiskCache(store).read_program(entry.name)
    if stored is None:
        return listed
    arguments = [
        show_type(dtype, [size if isinstance(size, int) else None for size in shape])
        for dtype, shape, _ in stored.fields["arguments"]
    ]
    size = len(stored.parts[0]) + sum(stored.fields["weights"])
    return listed._replace(name=stored.subject, cpu=stored.fields["cpu"], arguments=arguments, bytes=size)


def _describe_purge(purge: Purge) -> dict[str, object]:
    stores = [{"store": name, **dataclasses.asdict(progress)} for name, progress in purge.stores.items()]
    return {"model": purge.model, "origin": purge.origin, "state": purge.state, "stores": stores}


def _show_purges(purges: list[Purge]) -> None:
    for each in purges:
        say(f"Purge of {each.origin} (model {each.model}): {each.state}")
        show_table((progress.state, name, progress.problem or "") for name, progress in each.stores.items())
