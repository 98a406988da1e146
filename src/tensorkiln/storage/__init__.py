"""Files that lie elsewhere: behind a URL, or inside an archive. fsspec is imported only when a URL is used."""

from tensorkiln.storage.failures import reporting
from tensorkiln.storage.filesystems import locate
from tensorkiln.storage.urls import is_url, redact

__all__ = ["is_url", "locate", "redact", "reporting"]
