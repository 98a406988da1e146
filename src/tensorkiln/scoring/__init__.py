"""Scores whole data sets: every row of some files goes through a model, and the results go to one file.

`job` runs the steps. `datasets`, `places` and `formats` find the files, and `readers` cut them into chunks. `binding`
matches columns to the model's inputs. A `scorer` turns a chunk into bytes: `cells` makes tensors, `calling` runs the
model, and `outputs` encodes the results. That happens in this process or `on_ray`. A `journal` keeps the bytes until
the job is complete.

Where a chunk begins depends only on the inputs and the options. So one machine, a cluster and a resumed job all make
the same calls, and write the same bytes.
"""
