"""Remove a model's entries from every store, and remember where that has not happened yet.

The record is written before anything is removed, and again after each store. It is erased only when all are COMPLETE.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from tensorkiln import errors
from tensorkiln.cache.identity import SEVERAL_MODELS, identity, owner_of
from tensorkiln.cache.keys import origin_key
from tensorkiln.cache.shared_store import SharedStore
from tensorkiln.cache.store import Store
from tensorkiln.formats.location import ModelFiles
from tensorkiln.storage.origins import Origin
from tensorkiln.system import atomic, failures, log

State = Literal["PENDING", "COMPLETE", "FAILED"]
LOCAL = "local"
_FORMAT = 1
_PAUSES = (0, 1)  # before each round of attempts


@dataclasses.dataclass
class StoreProgress:
    state: State = "PENDING"
    attempts: int = 0
    problem: str | None = None


@dataclasses.dataclass
class Purge:
    """The removal of one model, with its progress in each store, by name.

    `origin` is where the model was, without credentials, and `place` is the key of that.
    """

    model: str
    origin: str
    place: str
    stores: dict[str, StoreProgress] = dataclasses.field(default_factory=dict)

    @property
    def state(self) -> State:
        states = {progress.state for progress in self.stores.values()}
        return "FAILED" if "FAILED" in states else "PENDING" if "PENDING" in states else "COMPLETE"


def unfinished(local: Store) -> list[Purge]:
    records = Path(local.purge_record("*"))
    return list(filter(None, map(_read, sorted(records.parent.glob(records.name)))))


def purge(
    local: Store, addresses: Sequence[str], model: str | None, fetch: Callable[[Origin], ModelFiles]
) -> list[Purge]:
    """Purge a model, given as for `load` or by its identity; or with None, go on with the unfinished purges.

    `fetch` gives the files that are at a place now, from which their identity follows.
    """
    stores = {store.name: store for store in map(SharedStore, addresses)}
    asked = _purges_for(local, model, fetch) if model is not None else []
    with _locked(local):
        earlier = {each.model: each for each in unfinished(local)}
        purges = [earlier.get(each.model, each) for each in asked] or list(earlier.values())
        for each in purges:
            for name in (LOCAL, *stores) if asked else ():
                each.stores.setdefault(name, StoreProgress())
            _write(local, each)
        for each in purges:
            _carry_out(local, stores, each)
    return purges


def _purges_for(local: Store, model: str, fetch: Callable[[Origin], ModelFiles]) -> list[Purge]:
    """A purge for the model that is at a place now, and one for each that this machine knows to have been there."""
    if re.fullmatch("[0-9a-f]{32}", model) and not os.path.exists(model):
        return [Purge(model, model, model)]
    origin = Origin.of(model)
    key = origin_key(origin)
    models = {owner_of(entry.name) for entry in local.entries(key) if entry.name.endswith((".model", ".origin"))}
    models.update(each.model for each in unfinished(local) if each.place == key)
    try:
        models.add(identity(fetch(origin)))
    except errors.Error as problem:
        if not models:
            raise
        if not isinstance(problem, errors.MissingFileError):
            log.logger().warning("%s; purging the versions of it that were loaded here", problem)
    return [Purge(each, origin.shown, key) for each in sorted(models)]


def _carry_out(local: Store, stores: dict[str, SharedStore], purge: Purge) -> None:
    """Remove the model from each store, and try once more where that fails."""
    # Stores that are COMPLETE are cleared again, as the model may have been run since, but a failure there is ignored.
    waiting = list(purge.stores)
    for pause in _PAUSES:
        time.sleep(pause if waiting else 0)
        for name in waiting:
            progress = purge.stores[name]
            progress.attempts += 1
            try:
                if name == LOCAL:
                    _remove_locally(local, purge.model)
                else:
                    (stores.get(name) or SharedStore(name)).remove(purge.model)
                progress.state, progress.problem = "COMPLETE", None
            except errors.Error as problem:
                if progress.state != "COMPLETE":
                    progress.state, progress.problem = "FAILED", str(problem)
            _write(local, purge)
        waiting = [name for name in waiting if purge.stores[name].state == "FAILED"]
    if purge.state == "COMPLETE":
        os.unlink(local.purge_record(purge.model))


def _remove_locally(local: Store, model: str) -> None:
    with failures.writing(local.folder):
        for entry in local.entries():
            if owner_of(entry.name) in (model, SEVERAL_MODELS):
                local.remove(entry.name, even_if_in_use=True)
            elif ".model." in entry.name:  # an abandoned download, of a model that nobody can name
                local.remove(entry.name)


@contextlib.contextmanager
def _locked(local: Store) -> Iterator[None]:
    import filelock

    folder = os.path.dirname(local.purge_record(""))
    with failures.writing(folder):
        local.make_folder()
        os.makedirs(folder, 0o755, exist_ok=True)
        with filelock.FileLock(os.path.join(local.folder, "purges.lock"), mode=0o644):
            yield


def _read(path: Path) -> Purge | None:
    with contextlib.suppress(FileNotFoundError), failures.reading(path):
        try:
            record = json.loads(path.read_bytes())
            if record.pop("format") != _FORMAT:
                raise errors.UnimplementedError(f"'{path}' is a later release's record of a purge; finish it with that")
            stores = {name: StoreProgress(**each) for name, each in record.pop("stores").items()}
            return Purge(**record, stores=stores)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise errors.DataLossError(
                f"the record '{path}' is damaged; remove it, and run 'tensorkiln cache purge {path.stem}'"
            ) from None
    return None


def _write(local: Store, purge: Purge) -> None:
    """Record a purge's progress. A record cannot be made again, so it is on the disk before this returns."""
    with atomic.staged_file(local.purge_record(purge.model)) as draft:
        draft.write_text(json.dumps({"format": _FORMAT, **dataclasses.asdict(purge)}, indent=2))
