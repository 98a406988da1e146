"""Remote tasks on a Ray cluster, as devices of this process.

`tasks` has `connect`, which joins Ray through `cluster` and starts a `worker` actor for each task. `device` compiles
here and runs there, over `channels`. `key_values` is the store that the processes share.
"""
