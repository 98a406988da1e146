"""Runs graph IR, and holds the state that it runs on.

A `Runner` takes a call. If the graph is one cluster with code in memory, it goes straight there. Otherwise it follows a
`Plan` (`executor`): a list of steps, each a host op, a branch, a loop or a `ClusterRunner`, which asks the JIT for
code. A `Session` joins a model's source to its variables and resources. `devices/` finds the places where code can run,
and `queues` and `team` run work later, or on several of them at once.
"""
