"""Files that lie elsewhere: behind a URL, or inside an archive.

`urls` and `origins` say where something is, as plain data. `filesystems` opens a store through fsspec, with the waits
and retries of `requests` and `retries`, and `failures` turns what goes wrong into our errors. On those stand the
readers (`remote_files`, `pinned`, `sources`), which tell files apart by their `versions`, and the writers
(`destinations`, `uploads`). `archives` and `links` unpack what a stranger sent, within an `allowance`.

A warm start passes through this package, so fsspec is imported only for a URL.
"""
