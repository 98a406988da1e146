"""Ops that steer a graph or report on it, rather than compute.

`flow` has branches and loops, and `basics` constants and identities. `reports` asserts and prints, and `summaries`
stands in for TensorBoard's ops. Replicas meet in `collectives`; `lone_collectives` serves a group of one.
"""
