"""Turns the part of a GraphDef that a call needs into graph IR.

`linking` follows names from the fetches, and gives a block of `nodes`. TensorFlow 1's control flow is rebuilt among
those: loops by `frames`, and conditionals by `conditionals` with the help of `liveness`. Their vocabulary is in
`control_ops`. `importer` then checks each node and makes an op of it, leaving two rare kinds to `list_constants` and
`saved_gradients`.

Two files serve loading: `restore` finds which key of the checkpoint belongs to each variable and table, and
`anonymous_tables` names the tables that must outlast a call.
"""
