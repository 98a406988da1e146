"""Ops on variables: `variables` reads and updates them, `optimizers` trains them, and `restoring` reads checkpoints."""
