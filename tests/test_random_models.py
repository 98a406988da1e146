"""The first seeds of `random_models.py`, which also runs as a script for as long as one likes."""

import random_models


def test_random_graphs_give_tensorflows_answer():
    assert {seed: problem for seed, problem in random_models.search(range(6)) if problem} == {}
