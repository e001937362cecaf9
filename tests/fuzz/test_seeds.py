"""The fuzzing is run by hand. This only keeps its targets in step with the code."""

import importlib

import pytest

from tests.fuzz.__main__ import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_target_passes_its_own_seeds(name):
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
    assert target.SEEDS
    for seed in target.SEEDS:
        target.check(seed)
