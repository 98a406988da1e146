"""A small input, such as a file of values or a config, at a path or a URL."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from tensorkiln import errors
from tensorkiln.storage import destinations, failures, remote_files, urls
from tensorkiln.storage.allowance import Allowance
from tensorkiln.system.failures import reading


def file_name(text: str) -> str:
    """The last part of a path or a URL, whose suffix tells its format. A URL's query is no part of it."""
    return urls.Url.parse(text).name if urls.is_url(text) else os.path.basename(text)


@contextlib.contextmanager
def local_copy(given: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives the file itself, or a temporary download with the same suffix. The block's errors name what was given."""
    place = urls.url_or_path(given)
    if not isinstance(place, urls.Url):
        with reading(path := Path(os.path.expanduser(place))):
            yield path
        return
    (found,) = remote_files.look_up([str(place)], str(place))
    if isinstance(found, errors.Error):
        raise found
    with destinations.scratch_folder() as folder:
        allowance, name = Allowance(folder, str(place.redacted())), f"file{Path(place.name).suffix}"
        remote_files.download(found, name, allowance)
        (now,) = remote_files.look_up([found.url], found.url)
        if isinstance(now, errors.Error) or (found.has_validator and now.version != found.version):
            raise failures.changed_error(found.url)
        try:
            yield (copy := allowance.path(name))
        except errors.Error as problem:
            raise type(problem)(str(problem).replace(str(copy), allowance.shown)) from None
